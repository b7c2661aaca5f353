#include "sampler/target/live/sock_diag.h"

#include "base/clock.h"
#include "sampler/target/live/process.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <linux/unix_diag.h>
#include <sys/socket.h>

/* netinet/tcp.h has the states, but an old tcp_info. */
enum { STATE_LISTEN = 10, REPLY_SIZE = 32 << 10 };

static int open_here(void *context)
{
    (void)context;
    return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

/* The kernel answers only for the network namespace in which the socket was made. */
int sock_diag_open(const struct target *process)
{
    return proc_call_in_namespace(process, "ns/net", open_here, NULL);
}

typedef void answer_taker(const struct nlmsghdr *answer, void *context);

static bool ask(int diagnostics, const void *body, size_t size, bool lists, answer_taker *take,
                void *context)
{
    struct nlmsghdr header = {.nlmsg_len = (uint32_t)NLMSG_LENGTH(size),
                              .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                              .nlmsg_flags = NLM_F_REQUEST | (lists ? NLM_F_DUMP : 0)};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)body, size}};
    if (sendmsg(diagnostics, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0) < 0)
        return false;
    CLEANUP_FREE struct nlmsghdr *reply = mem_alloc(REPLY_SIZE);
    for (ssize_t left; (left = recv(diagnostics, reply, REPLY_SIZE, MSG_DONTWAIT)) > 0;) {
        for (struct nlmsghdr *answer = reply; NLMSG_OK(answer, left);
             answer = NLMSG_NEXT(answer, left)) {
            if (answer->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return answer->nlmsg_type == NLMSG_DONE && *(const int *)NLMSG_DATA(answer) == 0;
            take(answer, context);
            if (!lists)
                return true;
        }
    }
    return false;
}

/* Copies as much of an attribute as there is, and returns its size. */
static size_t read_attribute(const struct nlmsghdr *answer, size_t body_size, unsigned type,
                             void *out, size_t size)
{
    ssize_t left = (ssize_t)NLMSG_PAYLOAD(answer, body_size);
    for (struct rtattr *attribute = (void *)((char *)NLMSG_DATA(answer) + NLMSG_ALIGN(body_size));
         RTA_OK(attribute, left); attribute = RTA_NEXT(attribute, left)) {
        if (attribute->rta_type != type)
            continue;
        size = RTA_PAYLOAD(attribute) < size ? RTA_PAYLOAD(attribute) : size;
        memcpy(out, RTA_DATA(attribute), size);
        return size;
    }
    return 0;
}

static struct endpoint to_endpoint(int family, const uint32_t *address, uint16_t port)
{
    struct endpoint endpoint = {.address.s6_addr32 = {0, 0, htonl(0xffff), address[0]},
                                .port = ntohs(port)};
    if (family == AF_INET6)
        memcpy(&endpoint.address, address, sizeof endpoint.address);
    return endpoint;
}

static void take_tcp(const struct nlmsghdr *answer, void *sockets)
{
    const struct inet_diag_msg *body = NLMSG_DATA(answer);
    struct tcp_info info = {0};
    size_t size = read_attribute(answer, sizeof *body, INET_DIAG_INFO, &info, sizeof info);
    ARRAY_PUSH(
        (inet_socket_array *)sockets,
        (struct inet_socket){
            .inode = body->idiag_inode,
            .local = to_endpoint(body->idiag_family, body->id.idiag_src, body->id.idiag_sport),
            .remote = to_endpoint(body->idiag_family, body->id.idiag_dst, body->id.idiag_dport),
            .state = body->idiag_state,
            .send_queue = body->idiag_wqueue,
            .receive_queue = body->idiag_rqueue,
            .has_times = size && (info.tcpi_bytes_acked || info.tcpi_segs_in),
            .has_sent = info.tcpi_data_segs_out,
            .has_received = info.tcpi_data_segs_in,
            .data_sent = info.tcpi_last_data_sent * NS_PER_MS,
            .data_received = info.tcpi_last_data_recv * NS_PER_MS,
            .ack_received = info.tcpi_last_ack_recv * NS_PER_MS,
        });
}

bool sock_diag_list_tcp(int diagnostics, uint32_t states, uint16_t port, inet_socket_array *out)
{
    struct inet_diag_req_v2 request = {.sdiag_family = AF_INET,
                                       .sdiag_protocol = IPPROTO_TCP,
                                       .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                                       .idiag_states = states,
                                       .id.idiag_sport = htons(port)};
    if (!ask(diagnostics, &request, sizeof request, true, take_tcp, out))
        return false;
    request.sdiag_family = AF_INET6;
    ask(diagnostics, &request, sizeof request, true, take_tcp, out);
    return true;
}

static void take_unix(const struct nlmsghdr *answer, void *out)
{
    const struct unix_diag_msg *body = NLMSG_DATA(answer);
    struct unix_socket *socket = out;
    struct unix_diag_rqlen queues = {0};
    read_attribute(answer, sizeof *body, UNIX_DIAG_RQLEN, &queues, sizeof queues);
    *socket = (struct unix_socket){.listening = body->udiag_state == STATE_LISTEN,
                                   .receive_queue = queues.udiag_rqueue,
                                   .send_queue = queues.udiag_wqueue};
    read_attribute(answer, sizeof *body, UNIX_DIAG_PEER, &socket->peer_inode,
                   sizeof socket->peer_inode);
    if (read_attribute(answer, sizeof *body, UNIX_DIAG_NAME, socket->name,
                       sizeof socket->name - 1) &&
        !socket->name[0])
        socket->name[0] = '@';
}

bool sock_diag_read_unix(int diagnostics, uint64_t inode, struct unix_socket *out)
{
    const struct unix_diag_req request = {.sdiag_family = AF_UNIX,
                                          .udiag_states = UINT32_MAX,
                                          .udiag_ino = (uint32_t)inode,
                                          .udiag_show =
                                              UDIAG_SHOW_NAME | UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN,
                                          .udiag_cookie = {UINT32_MAX, UINT32_MAX}};
    return ask(diagnostics, &request, sizeof request, false, take_unix, out);
}

static void take_unix_backlog(const struct nlmsghdr *answer, void *backlogs)
{
    const struct unix_diag_msg *body = NLMSG_DATA(answer);
    struct unix_socket socket;
    take_unix(answer, &socket);
    if (!socket.receive_queue)
        return;
    uint32_t first_client = 0;
    read_attribute(answer, sizeof *body, UNIX_DIAG_ICONS, &first_client, sizeof first_client);
    struct backlog backlog = {.inode = body->udiag_ino,
                              .queued = socket.receive_queue,
                              .limit = socket.send_queue,
                              .first_client = first_client};
    memcpy(backlog.path, socket.name, sizeof backlog.path);
    ARRAY_PUSH((backlog_array *)backlogs, backlog);
}

void sock_diag_list_unix_backlogs(int diagnostics, backlog_array *out)
{
    const struct unix_diag_req request = {.sdiag_family = AF_UNIX,
                                          .udiag_states = 1 << STATE_LISTEN,
                                          .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_RQLEN |
                                                        UDIAG_SHOW_ICONS};
    ask(diagnostics, &request, sizeof request, true, take_unix_backlog, out);
}
