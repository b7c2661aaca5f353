#include "sampler/inspect/wait/sockets.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <netinet/tcp.h>

#define LONGEST_ACK_DELAY (500 * NS_PER_MS)

enum { PEERS_LISTED = 16 };

static void append_address(struct buffer *out, const struct in6_addr *address)
{
    char text[INET6_ADDRSTRLEN];
    if (IN6_IS_ADDR_V4MAPPED(address))
        buffer_append_string(out, inet_ntop(AF_INET, &address->s6_addr32[3], text, sizeof text));
    else
        buffer_printf(out, "[%s]", inet_ntop(AF_INET6, address, text, sizeof text));
}

void append_endpoint(struct buffer *out, const struct endpoint *endpoint)
{
    append_address(out, &endpoint->address);
    buffer_printf(out, ":%u", endpoint->port);
}

int64_t socket_silence(const struct inet_socket *socket)
{
    return socket->data_sent < socket->data_received ? socket->data_sent : socket->data_received;
}

/* The kernel's times are in ticks, and a tie is broken by a bare acknowledgement, which a peer
 * sends only when it has nothing to say. */
bool socket_spoke_last(const struct inet_socket *socket)
{
    if (!socket->has_sent || socket->state != TCP_ESTABLISHED || socket->receive_queue)
        return false;
    if (!socket->has_received || socket->data_sent != socket->data_received)
        return !socket->has_received || socket->data_sent < socket->data_received;
    int64_t delay = socket->data_sent - socket->ack_received;
    return delay > 0 && delay <= LONGEST_ACK_DELAY;
}

static bool has_unanswered_request(const struct inet_socket *socket)
{
    return !socket->incoming && socket_spoke_last(socket);
}

/* Until the other end is accepted, it is its listener's. */
static uint64_t find_other_end(struct finding *finding, const struct socket_table *table,
                               const struct inet_socket *socket)
{
    const struct inet_socket *peer = NULL;
    ARRAY_FOR_EACH(other, &table->sockets) {
        if (memcmp(&other->local, &socket->remote, sizeof other->local) == 0 &&
            memcmp(&other->remote, &socket->local, sizeof other->remote) == 0)
            peer = other;
    }
    if (!peer)
        return 0;
    finding->wait.unanswered |= !socket->incoming && peer->receive_queue;
    if (peer->inode || peer->state != TCP_ESTABLISHED)
        return peer->inode;
    finding->wait.unanswered = true;
    buffer_append_string(&finding->detail, "the server has not accepted this connection");
    uint64_t listener = 0;
    size_t listeners = 0;
    ARRAY_FOR_EACH(other, &table->sockets) {
        if (other->state == TCP_LISTEN && other->local.port == socket->remote.port) {
            listener = other->inode;
            listeners++;
        }
    }
    return listeners == 1 ? listener : 0;
}

/* The functions that describe a socket put its addresses in `object`, and return the inode of the
 * other end, if that is on this machine and was asked for. */
static uint64_t describe_inet(struct finding *finding, const struct socket_table *table,
                              uint64_t inode, bool find_peer)
{
    const struct inet_socket *socket = socket_table_find(table, inode);
    if (!socket)
        return 0;
    finding->wait.has_queues = true;
    if (socket->state == TCP_LISTEN)
        finding->wait.access = ACCESS_ACCEPT;
    finding->wait.receive_queue = socket->receive_queue;
    finding->wait.send_queue = socket->state == TCP_LISTEN ? 0 : socket->send_queue;
    append_endpoint(&finding->object, &socket->local);
    if (socket->state == TCP_LISTEN)
        buffer_append_string(&finding->object, " (listening)");
    if (!socket->remote.port)
        return 0;
    finding->wait.connected = true;
    buffer_append_string(&finding->object, " -> ");
    append_endpoint(&finding->object, &socket->remote);
    if (socket->state == TCP_CLOSE_WAIT)
        buffer_append_string(&finding->object, " (closed by the peer)");
    finding->wait.silent = socket->has_times ? socket_silence(socket) : 0;
    finding->wait.unanswered = has_unanswered_request(socket);
    return find_peer ? find_other_end(finding, table, socket) : 0;
}

static uint64_t describe_unix(struct finding *finding, const struct target *process, uint64_t inode)
{
    const struct host_view *host = process->ops->host;
    struct unix_socket socket, peer;
    if (!host->read_unix_socket(process, inode, &socket))
        return 0;
    finding->wait.has_queues = true;
    finding->wait.receive_queue = socket.receive_queue;
    finding->wait.send_queue = socket.listening ? 0 : socket.send_queue;
    finding->wait.unanswered = !socket.listening && socket.send_queue;
    if (socket.listening)
        finding->wait.access = ACCESS_ACCEPT;
    if (socket.name[0])
        buffer_printf(&finding->object, "%s%s", socket.name,
                      socket.listening ? " (listening)" : "");
    else if (socket.peer_inode && host->read_unix_socket(process, socket.peer_inode, &peer))
        buffer_append_string(&finding->object, peer.name);
    return socket.peer_inode;
}

uint64_t describe_socket(struct finding *finding, const struct inquiry *inquiry, int32_t fd,
                         uint64_t inode, bool find_peer)
{
    const char *protocol = inquiry->host->socket_protocol(inquiry->target, inquiry->tid, fd);
    if (!protocol)
        return 0;
    buffer_append_string(&finding->type, protocol);
    bool datagrams = strcmp(protocol, "udp") == 0;
    if (datagrams || strcmp(protocol, "tcp") == 0)
        return describe_inet(finding,
                             host_cache_sockets(inquiry->host_cache, inquiry->target,
                                                inquiry->host->network_id(inquiry->target),
                                                datagrams),
                             inode, find_peer);
    return strcmp(protocol, "unix") == 0 ? describe_unix(finding, inquiry->target, inode) : 0;
}

void peer_sums_deinit(struct peer_sums *sums)
{
    interner_deinit(&sums->names);
    ARRAY_DEINIT(&sums->peers);
}

static void name_peer(const struct inet_socket *socket, struct buffer *name)
{
    if (socket->state == TCP_LISTEN) {
        buffer_append_string(name, "listening on ");
        append_endpoint(name, &socket->local);
    } else if (socket->incoming) {
        buffer_append_string(name, "from ");
        append_address(name, &socket->remote.address);
        buffer_printf(name, " to port %u", socket->local.port);
    } else {
        buffer_append_string(name, "to ");
        append_endpoint(name, &socket->remote);
    }
}

void peer_sums_add(struct peer_sums *sums, const struct inquiry *inquiry, uint64_t inode)
{
    if (!sums->network)
        sums->network = inquiry->host->network_id(inquiry->target);
    const struct inet_socket *socket = socket_table_find(
        host_cache_sockets(inquiry->host_cache, inquiry->target, sums->network, false), inode);
    if (!socket)
        return;
    CLEANUP(buffer_deinit) struct buffer name = {0};
    name_peer(socket, &name);
    bool added;
    uint32_t id = intern(&sums->names, name.data, name.length, &added);
    if (added)
        ARRAY_PUSH(&sums->peers, (struct peer_sum){.name = sums->names.entries.items[id].bytes,
                                                   .listens = socket->state == TCP_LISTEN,
                                                   .silent = INT64_MAX});
    struct peer_sum *peer = &sums->peers.items[id];
    peer->count++;
    peer->connecting += socket->state == TCP_SYN_SENT;
    peer->closed += socket->state == TCP_CLOSE_WAIT;
    peer->unanswered += has_unanswered_request(socket);
    peer->waiting_for_us += socket->incoming && socket->has_received &&
                            !socket_spoke_last(socket) &&
                            (!socket->has_sent || socket->data_received < socket->data_sent);
    if (socket->has_times && socket_silence(socket) < peer->silent)
        peer->silent = socket_silence(socket);
}

static int compare_peers(const void *left_pointer, const void *right_pointer)
{
    const struct peer_sum *left = left_pointer, *right = right_pointer;
    int order = COMPARE(right->unanswered, left->unanswered);
    order = order ? order : COMPARE(right->count, left->count);
    return order ? order : strcmp(left->name, right->name);
}

static void append_part(struct buffer *out, uint32_t count, uint32_t all, const char *what)
{
    if (count == all)
        buffer_printf(out, ", %s", what);
    else if (count)
        buffer_printf(out, ", %u %s", count, what);
}

static void describe_peer(const struct peer_sum *peer, struct buffer *out)
{
    if (peer->listens) {
        buffer_append_string(out, peer->name);
        return;
    }
    buffer_printf(out, "%u connection%s %s", peer->count, peer->count == 1 ? "" : "s", peer->name);
    if (peer->silent != INT64_MAX && peer->silent >= NS_PER_SECOND)
        buffer_printf(out, ", silent for %" PRId64 " s", peer->silent / NS_PER_SECOND);
    append_part(out, peer->unanswered, peer->count, "with no answer to what was sent");
    append_part(out, peer->waiting_for_us, peer->count, "not yet answered");
    append_part(out, peer->connecting, peer->count, "still connecting");
    append_part(out, peer->closed, peer->count, "closed by the peer");
}

/* A server may keep a request open for news. That is no symptom until its own clients wait too. */
void peer_sums_report(struct peer_sums *sums, struct finding *finding)
{
    ARRAY_SORT(&sums->peers, compare_peers);
    bool listens = false, has_waiting_clients = false;
    size_t connections = 0, listed = 0, unlisted = 0;
    ARRAY_FOR_EACH(peer, &sums->peers) {
        listens |= peer->listens;
        has_waiting_clients |= peer->waiting_for_us && peer->silent >= NS_PER_SECOND;
        connections += peer->listens ? 0 : peer->count;
    }
    if (!connections)
        return;
    ARRAY_FOR_EACH(peer, &sums->peers) {
        if (listed == PEERS_LISTED) {
            unlisted += peer->count;
            continue;
        }
        buffer_append_string(&finding->peers, listed++ ? "\n" : "");
        describe_peer(peer, &finding->peers);
    }
    if (unlisted)
        buffer_printf(&finding->peers, "\n%zu more sockets, with other peers", unlisted);
    const struct peer_sum *worst = &sums->peers.items[0];
    if (worst->unanswered && (!listens || has_waiting_clients)) {
        finding->wait.unanswered = true;
        finding->wait.silent = worst->silent;
    }
}
