#include "sampler/target/live/sockets.h"

#include "base/hash.h"
#include "sampler/target/live/kernel_tables.h"
#include "sampler/target/live/process.h"
#include "sampler/target/live/sock_diag.h"

#include <netinet/tcp.h>
#include <sys/xattr.h>

const char *proc_socket_protocol(const struct target *process, pid_t tid, int32_t fd)
{
    static const char *const protocols[] = {"tcp",    "udp", "unix", "netlink",
                                            "packet", "raw", "sctp"};
    char path[64], name[32] = "";
    snprintf(path, sizeof path, "/proc/%d/task/%d/fd/%d", process->pid, tid, fd);
    if (getxattr(path, "system.sockprotoname", name, sizeof name - 1) < 0)
        return NULL;
    /* Its subflows are listed as TCP, under its inode. Go listens with it. */
    if (text_starts_with(name, "MPTCP"))
        return "tcp";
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
        struct inet_socket socket = {0};
        if (inet_socket_parse(line, &socket) && socket.inode)
            ARRAY_PUSH(out, socket);
    }
}

static void mark_incoming(inet_socket_array *sockets)
{
    CLEANUP_FREE bool *listened = mem_zalloc(UINT16_MAX + 1, sizeof *listened);
    ARRAY_FOR_EACH(socket, sockets)
        listened[(uint16_t)socket->local.port] |= socket->state == TCP_LISTEN;
    ARRAY_FOR_EACH(socket, sockets)
        socket->incoming = listened[(uint16_t)socket->local.port];
}

/* Only root may ask sock_diag of another network namespace, but anyone may read its tables. */
void proc_list_inet_sockets(const struct target *process, bool datagrams, inet_socket_array *out)
{
    CLEANUP_FD int diagnostics = datagrams ? -1 : sock_diag_open(process);
    if (!sock_diag_list_tcp(diagnostics, ~(1U << TCP_TIME_WAIT), 0, out)) {
        read_inet_table(process, datagrams ? "net/udp" : "net/tcp", out);
        read_inet_table(process, datagrams ? "net/udp6" : "net/tcp6", out);
    }
    mark_incoming(out);
}

bool proc_read_unix_socket(const struct target *process, uint64_t inode, struct unix_socket *out)
{
    CLEANUP_FD int diagnostics = sock_diag_open(process);
    return sock_diag_read_unix(diagnostics, inode, out);
}

/* Nothing has been sent on a connection before it is accepted, so that time is its age. */
void proc_list_queue_ages(const struct target *process, const struct backlog *backlog,
                          age_array *ages)
{
    CLEANUP_FD int diagnostics = sock_diag_open(process);
    CLEANUP_ARRAY inet_socket_array connections = {0};
    sock_diag_list_tcp(diagnostics, 1U << TCP_ESTABLISHED | 1U << TCP_CLOSE_WAIT,
                       (uint16_t)backlog->local.port, &connections);
    ARRAY_FOR_EACH(connection, &connections) {
        if (!connection->inode)
            ARRAY_PUSH(ages, connection->data_sent);
    }
}

void proc_list_backlogs(const struct target *process, backlog_array *out)
{
    CLEANUP_FD int diagnostics = sock_diag_open(process);
    CLEANUP_ARRAY inet_socket_array listeners = {0};
    sock_diag_list_tcp(diagnostics, 1U << TCP_LISTEN, 0, &listeners);
    ARRAY_FOR_EACH(listener, &listeners) {
        if (listener->receive_queue)
            ARRAY_PUSH(out, (struct backlog){.inode = listener->inode,
                                             .queued = (uint32_t)listener->receive_queue,
                                             .limit = (uint32_t)listener->send_queue,
                                             .local = listener->local});
    }
    sock_diag_list_unix_backlogs(diagnostics, out);
}
