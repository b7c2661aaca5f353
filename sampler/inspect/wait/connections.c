#include "sampler/inspect/wait/connections.h"

#include "sampler/inspect/wait/sockets.h"

#include <netinet/tcp.h>

enum { DESCRIPTOR_LIMIT = 16384, CONNECTION_LIMIT = 4096, LISTENER_LIMIT = 16 };

struct own_socket {
    int32_t fd;
    uint64_t inode;
};

typedef ARRAY(struct own_socket) own_sockets;

void connection_survey_deinit(struct connection_survey *survey)
{
    host_cache_deinit(&survey->tables);
}

static bool is_fabric(const char *path)
{
    static const char *const devices[] = {"/dev/infiniband/", "/dev/hfi", "/dev/cxi",  "/dev/kgni",
                                          "/dev/nvidia",      "/dev/kfd", "/dev/accel"};
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        if (text_starts_with(path, devices[i]))
            return true;
    }
    return false;
}

/* Returns whether one of the other descriptors is a fabric's. */
static bool list_sockets(const struct target *process, own_sockets *sockets)
{
    const struct host_view *host = process->ops->host;
    CLEANUP_ARRAY struct id_array fds = {0};
    CLEANUP(buffer_deinit) struct buffer link = {0};
    bool has_fabric = false;
    host->list_descriptors(process, &fds);
    for (size_t i = 0; i < fds.count && i < DESCRIPTOR_LIMIT; i++) {
        struct own_socket socket = {.fd = fds.items[i]};
        if (!host->read_descriptor_name(process, socket.fd, &link))
            continue;
        if (socket_link_inode(buffer_string(&link), &socket.inode))
            ARRAY_PUSH(sockets, socket);
        has_fabric |= is_fabric(buffer_string(&link));
    }
    return has_fabric;
}

/* A connection between two different addresses of one namespace has to be bound to be so, which is
 * rare. The report finds both of its ends all the same, if both were dumped. */
static bool stays_within_network(const struct inet_socket *socket)
{
    enum { LOOPBACK_NET = 127, FIRST_IPV4_BYTE = 12 };
    const struct in6_addr *remote = &socket->remote.address;
    return IN6_IS_ADDR_LOOPBACK(remote) || IN6_ARE_ADDR_EQUAL(remote, &socket->local.address) ||
           (IN6_IS_ADDR_V4MAPPED(remote) && remote->s6_addr[FIRST_IPV4_BYTE] == LOOPBACK_NET);
}

static void send_connection(struct connection_record connection, const struct inet_socket *socket,
                            struct record_sink sink)
{
    CLEANUP(buffer_deinit) struct buffer local = {0};
    CLEANUP(buffer_deinit) struct buffer remote = {0};
    append_endpoint(&local, &socket->local);
    append_endpoint(&remote, &socket->remote);
    connection.local = buffer_string(&local);
    connection.remote = buffer_string(&remote);
    connection.within_network = stays_within_network(socket);
    connection.incoming = socket->incoming;
    connection.unaccepted = !socket->inode;
    connection.spoke_last = socket_spoke_last(socket);
    connection.has_silence = socket->has_times;
    connection.silent = socket->has_times ? socket_silence(socket) : 0;
    sink.accept(sink.context, &(struct record){RECORD_CONNECTION, .connection = connection});
}

static bool is_queued_on(const struct inet_socket *socket, const struct inet_socket *listener)
{
    const struct in6_addr *bound = &listener->local.address;
    bool takes_any =
        !bound->s6_addr32[3] && (IN6_IS_ADDR_V4MAPPED(bound) || IN6_IS_ADDR_UNSPECIFIED(bound));
    return socket->state == TCP_ESTABLISHED && socket->local.port == listener->local.port &&
           (takes_any || IN6_ARE_ADDR_EQUAL(bound, &socket->local.address));
}

bool connection_survey_run(struct connection_survey *survey, const struct target *process,
                           struct record_sink sink)
{
    CLEANUP_ARRAY own_sockets sockets = {0};
    struct connection_record common = {.pid = process->pid,
                                       .beside_fabric = list_sockets(process, &sockets)};
    if (!sockets.count)
        return common.beside_fabric;
    common.network = process->ops->host->network_id(process);
    const struct socket_table *table =
        host_cache_sockets(&survey->tables, process, common.network, false);
    size_t sent = 0, listeners = 0;
    ARRAY_FOR_EACH(own, &sockets) {
        const struct inet_socket *socket = socket_table_find(table, own->inode);
        common.fd = own->fd;
        if (socket && socket->state == TCP_ESTABLISHED && sent++ < CONNECTION_LIMIT)
            send_connection(common, socket, sink);
        if (!socket || socket->state != TCP_LISTEN || !socket->receive_queue ||
            listeners++ >= LISTENER_LIMIT)
            continue;
        /* Those with no inode come first. */
        for (size_t i = 0; i < table->sockets.count && !table->sockets.items[i].inode; i++) {
            if (is_queued_on(&table->sockets.items[i], socket) && sent++ < CONNECTION_LIMIT)
                send_connection(common, &table->sockets.items[i], sink);
        }
    }
    return common.beside_fabric;
}
