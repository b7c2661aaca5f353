/* What is costly to learn about the machine, so is read once and shared among threads. */
#pragma once

#include "base/clock.h"
#include "sampler/target/host_view.h"

/* When a table was read, and what that cost. */
struct table_read {
    int64_t time, cost;
};

/* The TCP or the UDP sockets of one network namespace, by inode. */
struct socket_table {
    uint64_t network;
    bool datagrams;
    struct table_read reading;
    inet_socket_array sockets;
};

/* A zeroed one is empty. Times are Unix. */
struct host_cache {
    /* A table from before `needed` is read again whatever that costs. One from before `wanted` is,
     * if that keeps such reading to a small share of the time. */
    int64_t needed, wanted;
    bool stale; /* set when a table older than `wanted` was used */

    struct table_read files_reading, locks_reading;
    open_file_array files;         /* by name_hash */
    enum wait_unseen files_unseen; /* whose descriptors are not among them */
    file_lock_array locks;
    ARRAY(struct socket_table) socket_tables;
};

void host_cache_deinit(struct host_cache *cache);

/* Every descriptor in sight with this link, in order of pid. Valid until the next call. */
const struct open_file *host_cache_open_files(struct host_cache *cache,
                                              const struct host_view *host, const char *link,
                                              size_t *count);
void host_cache_read_locks(struct host_cache *cache, const struct host_view *host);
const struct socket_table *host_cache_sockets(struct host_cache *cache,
                                              const struct target *process, uint64_t network,
                                              bool datagrams);
/* NULL when there is none. */
const struct inet_socket *socket_table_find(const struct socket_table *table, uint64_t inode);
