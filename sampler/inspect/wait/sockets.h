/* What the kernel says of one socket, and of the TCP sockets in a set, summed up by peer. */
#pragma once

#include "base/intern.h"
#include "sampler/inspect/wait/inquiry.h"

void append_endpoint(struct buffer *out, const struct endpoint *endpoint);
/* How long no data has passed, for one that has times. */
int64_t socket_silence(const struct inet_socket *socket);
bool socket_spoke_last(const struct inet_socket *socket);
/* Returns the inode of the other end, if that is on this machine and was asked for. */
uint64_t describe_socket(struct finding *finding, const struct inquiry *inquiry, int32_t fd,
                         uint64_t inode, bool find_peer);

struct peer_sum {
    const char *name;
    bool listens;
    uint32_t count, unanswered, waiting_for_us, connecting, closed;
    int64_t silent; /* all of them, for at least this long; INT64_MAX when unknown */
};

/* A zeroed one is empty. */
struct peer_sums {
    uint64_t network;
    struct interner names;
    ARRAY(struct peer_sum) peers;
};

void peer_sums_deinit(struct peer_sums *sums);
void peer_sums_add(struct peer_sums *sums, const struct inquiry *inquiry, uint64_t inode);
void peer_sums_report(struct peer_sums *sums, struct finding *finding);
