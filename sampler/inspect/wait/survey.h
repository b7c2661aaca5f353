/* What is costly to learn about the machine, so is read once and shared among threads. */
#pragma once

#include "base/clock.h"
#include "format/record_wait.h"
#include "sampler/inspect/wait/tables.h"
#include "sampler/target/live/thread.h"

/* When a table was read, and what that cost. */
struct reading {
    int64_t time, cost;
};

struct open_file {
    uint64_t name_hash; /* of its link in /proc/PID/fd */
    pid_t pid;
    int32_t fd;
};

/* The TCP or the UDP sockets of one network namespace, by inode. */
struct socket_table {
    uint64_t network;
    bool datagrams;
    struct reading reading;
    ARRAY(struct inet_socket) sockets;
};

/* A zeroed one is empty. Times are Unix. */
struct survey {
    /* A table from before `needed` is read again whatever that costs. One from before `wanted` is,
     * if that keeps such reading to a small share of the time. */
    int64_t needed, wanted;
    bool stale; /* set when a table older than `wanted` was used */

    struct reading files_reading, locks_reading;
    ARRAY(struct open_file) files; /* by name_hash */
    enum wait_unseen files_unseen; /* whose descriptors are not among them */
    ARRAY(struct file_lock) locks;
    ARRAY(struct socket_table) socket_tables;
};

void survey_deinit(struct survey *survey);

/* The processes that /proc does not list. */
enum wait_unseen survey_unlisted(void);
/* The listed processes. Returns which ones that leaves out. */
enum wait_unseen survey_list_processes(struct id_array *pids);

/* Every descriptor in sight with this link, in order of pid. Valid until the next call. */
const struct open_file *survey_open_files(struct survey *survey, const char *link, size_t *count);
void survey_read_locks(struct survey *survey);
const struct socket_table *survey_sockets(struct survey *survey, const struct target *process,
                                          bool datagrams);
/* NULL when there is none. */
const struct inet_socket *socket_table_find(const struct socket_table *table, uint64_t inode);
