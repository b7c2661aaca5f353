/* A thread's files in /proc, kept open while descriptors last, since opening costs more than
 * reading. */
#pragma once

#include "sampler/target/live/thread.h"

enum kept_file {
    KEPT_SCHEDSTAT,
    KEPT_SYSCALL,
    KEPT_STAT,
    KEPT_SCHED,
    KEPT_CHILDREN,
    KEPT_FILE_COUNT
};

struct kept_files {
    const struct target *process;
    pid_t tid;
    int fds[KEPT_FILE_COUNT];
    size_t *spare; /* how many more may stay open, shared by all threads; NULL for none */
    bool keep_all; /* otherwise only schedstat, which is all that an idle thread needs */
};

/* Keeps nothing open until `spare` is set. */
struct kept_files kept_files_none(const struct target *process, pid_t tid);
void kept_files_close(struct kept_files *files);
void kept_files_keep_all(struct kept_files *files, bool keep_all);

/* Each is false, with errno set, when the thread is gone or may no longer be read. See
 * stand_ins.h for a kernel that lacks a file. */
bool kept_files_position(struct kept_files *files, struct thread_position *position);
bool kept_files_stat(struct kept_files *files, struct thread_stat *stat);
/* See charge_time_parse. Also false on a kernel that has no such file. */
bool kept_files_charge_time(struct kept_files *files, int64_t *time);
/* Appends, as proc_list_children does. */
void kept_files_children(struct kept_files *files, struct id_array *pids);
bool kept_files_run_mark(struct kept_files *files, struct run_mark *mark);

/* Raises the limit on open files as far as allowed, and returns how many may be kept. Call it
 * while there is one thread: growing the table later waits for an RCU grace period each time. */
size_t kept_files_prepare(size_t expected_threads);
