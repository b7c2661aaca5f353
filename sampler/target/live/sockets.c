#include "sampler/target/live/sockets.h"

#include "base/hash.h"
#include "sampler/target/live/kernel_tables.h"
#include "sampler/target/live/process.h"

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

const char *proc_socket_protocol(const struct target *process, pid_t tid, int32_t fd)
{
    static const char *const protocols[] = {"tcp",    "udp", "unix", "netlink",
                                            "packet", "raw", "sctp", "mptcp"};
    char path[64], name[32] = "";
    snprintf(path, sizeof path, "/proc/%d/task/%d/fd/%d", process->pid, tid, fd);
    if (getxattr(path, "system.sockprotoname", name, sizeof name - 1) < 0)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(protocols); i++) {
        if (strncasecmp(name, protocols[i], strlen(protocols[i])) == 0)
            return protocols[i];
    }
    return NULL;
}

uint64_t proc_network_id(const struct target *process)
{
    CLEANUP(buffer_deinit) struct buffer link = {0};
    return proc_read_link(process, "ns/net", &link) ? hash_bytes(link.data, link.length) : 0;
}

static void read_inet_table(const struct target *process, const char *name, inet_socket_array *out)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (!proc_read_file(process, name, &text))
        return;
    for (const char *line = buffer_string(&text); line; line = table_next_line(line)) {
        struct inet_socket socket;
        if (inet_socket_parse(line, &socket) && socket.inode)
            ARRAY_PUSH(out, socket);
    }
}

void proc_list_inet_sockets(const struct target *process, bool datagrams, inet_socket_array *out)
{
    read_inet_table(process, datagrams ? "net/udp" : "net/tcp", out);
    read_inet_table(process, datagrams ? "net/udp6" : "net/tcp6", out);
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

static void read_unix_attribute(const struct rtattr *attribute, struct unix_socket *socket)
{
    size_t size = RTA_PAYLOAD(attribute);
    if (attribute->rta_type == UNIX_DIAG_NAME && size && size < sizeof socket->name) {
        memcpy(socket->name, RTA_DATA(attribute), size);
        if (!socket->name[0])
            socket->name[0] = '@';
    } else if (attribute->rta_type == UNIX_DIAG_PEER && size == sizeof socket->peer_inode) {
        memcpy(&socket->peer_inode, RTA_DATA(attribute), size);
    } else if (attribute->rta_type == UNIX_DIAG_RQLEN && size == sizeof(struct unix_diag_rqlen)) {
        const struct unix_diag_rqlen *queues = RTA_DATA(attribute);
        socket->receive_queue = queues->udiag_rqueue;
        socket->send_queue = queues->udiag_wqueue;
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

bool proc_read_unix_socket(const struct target *process, uint64_t inode, struct unix_socket *out)
{
    CLEANUP_FD int here = open_diagnostics_here();
    if (ask_about_unix(here, inode, out))
        return true;
    CLEANUP_FD int there = open_diagnostics_of(process);
    return ask_about_unix(there, inode, out);
}
