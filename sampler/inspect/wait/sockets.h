/* What a socket is connected to. */
#pragma once

#include "sampler/inspect/wait/inquiry.h"

struct socket_facts {
    const char *protocol;    /* "tcp", "udp", "unix", "netlink"; NULL when unknown */
    struct buffer addresses; /* "10.0.0.1:41000 -> 10.0.0.2:5432"; may be empty */
    bool has_queues, listening;
    uint64_t receive_queue, send_queue;
    uint64_t peer_inode; /* of the other end, if that is on this machine and was asked for */
};

void socket_facts_init(struct socket_facts *facts, const struct inquiry *inquiry, int32_t fd,
                       uint64_t inode, bool find_peer);
void socket_facts_deinit(struct socket_facts *facts);
