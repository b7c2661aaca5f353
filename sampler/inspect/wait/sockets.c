#include "sampler/inspect/wait/sockets.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/xattr.h>

void socket_facts_deinit(struct socket_facts *facts)
{
    buffer_deinit(&facts->addresses);
}

static const char *find_protocol(const struct inquiry *inquiry, int32_t fd)
{
    static const char *const protocols[] = {"tcp",    "udp", "unix", "netlink",
                                            "packet", "raw", "sctp", "mptcp"};
    char path[64], name[32] = "";
    snprintf(path, sizeof path, "/proc/%d/task/%d/fd/%d", inquiry->process->pid, inquiry->tid, fd);
    if (getxattr(path, "system.sockprotoname", name, sizeof name - 1) < 0)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(protocols); i++) {
        if (strncasecmp(name, protocols[i], strlen(protocols[i])) == 0)
            return protocols[i];
    }
    return NULL;
}

static void append_endpoint(struct buffer *out, const struct endpoint *endpoint)
{
    char text[INET6_ADDRSTRLEN];
    if (IN6_IS_ADDR_V4MAPPED(&endpoint->address))
        buffer_printf(out, "%s:%u",
                      inet_ntop(AF_INET, &endpoint->address.s6_addr32[3], text, sizeof text),
                      endpoint->port);
    else
        buffer_printf(out, "[%s]:%u", inet_ntop(AF_INET6, &endpoint->address, text, sizeof text),
                      endpoint->port);
}

static void describe_inet(struct socket_facts *facts, const struct socket_table *table,
                          uint64_t inode, bool find_peer)
{
    const struct inet_socket *socket = socket_table_find(table, inode);
    if (!socket)
        return;
    facts->has_queues = true;
    facts->listening = socket->state == TCP_LISTEN;
    facts->receive_queue = socket->receive_queue;
    facts->send_queue = socket->state == TCP_LISTEN ? 0 : socket->send_queue;
    append_endpoint(&facts->addresses, &socket->local);
    if (socket->state == TCP_LISTEN)
        buffer_append_string(&facts->addresses, " (listening)");
    if (!socket->remote.port)
        return;
    buffer_append_string(&facts->addresses, " -> ");
    append_endpoint(&facts->addresses, &socket->remote);
    if (socket->state == TCP_CLOSE_WAIT)
        buffer_append_string(&facts->addresses, " (closed by the peer)");
    if (!find_peer)
        return;
    ARRAY_FOR_EACH(other, &table->sockets) {
        if (memcmp(&other->local, &socket->remote, sizeof other->local) == 0 &&
            memcmp(&other->remote, &socket->local, sizeof other->remote) == 0)
            facts->peer_inode = other->inode;
    }
}

static int open_diagnostics_here(void)
{
    return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

static void *open_diagnostics_inside(void *descriptor)
{
    int *fd = descriptor;
    *fd = setns(*fd, CLONE_NEWNET) == 0 ? open_diagnostics_here() : -1;
    return NULL;
}

/* The kernel answers only for the asker's network namespace, so a passing thread enters the
 * target's. */
static int open_diagnostics_of(const struct target *process)
{
    CLEANUP_FD int network = proc_open(process, "ns/net", O_RDONLY);
    int fd = network;
    pthread_t thread;
    if (network < 0 || pthread_create(&thread, NULL, open_diagnostics_inside, &fd) != 0)
        return -1;
    pthread_join(thread, NULL);
    return fd;
}

struct unix_socket {
    char name[sizeof((struct sockaddr_storage){0})];
    bool listening;
    uint32_t peer;
    struct unix_diag_rqlen queues;
};

static void read_unix_attribute(const struct rtattr *attribute, struct unix_socket *socket)
{
    size_t size = RTA_PAYLOAD(attribute);
    if (attribute->rta_type == UNIX_DIAG_NAME && size && size < sizeof socket->name) {
        memcpy(socket->name, RTA_DATA(attribute), size);
        if (!socket->name[0])
            socket->name[0] = '@';
    } else if (attribute->rta_type == UNIX_DIAG_PEER && size == sizeof socket->peer) {
        memcpy(&socket->peer, RTA_DATA(attribute), size);
    } else if (attribute->rta_type == UNIX_DIAG_RQLEN && size == sizeof socket->queues) {
        memcpy(&socket->queues, RTA_DATA(attribute), size);
    }
}

static bool ask_about_unix(int diagnostics, uint64_t inode, struct unix_socket *socket)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {
        {.nlmsg_len = sizeof request,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_UNIX,
         .udiag_states = UINT32_MAX,
         .udiag_ino = (uint32_t)inode,
         .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN,
         .udiag_cookie = {UINT32_MAX, UINT32_MAX}},
    };
    struct {
        struct nlmsghdr header;
        struct unix_diag_msg body;
        char attributes[512];
    } reply;
    *socket = (struct unix_socket){0};
    if (send(diagnostics, &request, sizeof request, 0) < 0)
        return false;
    ssize_t left = recv(diagnostics, &reply, sizeof reply, MSG_DONTWAIT) -
                   (ssize_t)(sizeof reply - sizeof reply.attributes);
    if (left < 0 || reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return false;
    socket->listening = reply.body.udiag_state == TCP_LISTEN;
    for (struct rtattr *attribute = (void *)reply.attributes; RTA_OK(attribute, left);
         attribute = RTA_NEXT(attribute, left))
        read_unix_attribute(attribute, socket);
    return true;
}

static void describe_unix(struct socket_facts *facts, const struct target *process, uint64_t inode)
{
    struct unix_socket socket, peer;
    CLEANUP_FD int diagnostics = open_diagnostics_here();
    if (!ask_about_unix(diagnostics, inode, &socket)) {
        cleanup_fd(&diagnostics);
        diagnostics = open_diagnostics_of(process);
        if (!ask_about_unix(diagnostics, inode, &socket))
            return;
    }
    facts->has_queues = true;
    facts->receive_queue = socket.queues.udiag_rqueue;
    facts->send_queue = socket.listening ? 0 : socket.queues.udiag_wqueue;
    facts->listening = socket.listening;
    facts->peer_inode = socket.peer;
    if (socket.name[0])
        buffer_printf(&facts->addresses, "%s%s", socket.name,
                      socket.listening ? " (listening)" : "");
    else if (socket.peer && ask_about_unix(diagnostics, socket.peer, &peer))
        buffer_append_string(&facts->addresses, peer.name);
}

void socket_facts_init(struct socket_facts *facts, const struct inquiry *inquiry, int32_t fd,
                       uint64_t inode, bool find_peer)
{
    const struct target *process = inquiry->process->proc;
    *facts = (struct socket_facts){.protocol = find_protocol(inquiry, fd)};
    if (!facts->protocol)
        return;
    bool datagrams = strcmp(facts->protocol, "udp") == 0;
    if (datagrams || strcmp(facts->protocol, "tcp") == 0)
        describe_inet(facts, survey_sockets(inquiry->survey, process, datagrams), inode, find_peer);
    else if (strcmp(facts->protocol, "unix") == 0)
        describe_unix(facts, process, inode);
}
