/* What /proc says of one thread. */
#pragma once

#include "sampler/target/live/process.h"

/* By /proc/PID/task/TID/stack, which only root may read, and which means something only for a
 * thread that is off its CPU. */
enum kernel_position {
    KERNEL_POSITION_UNKNOWN,
    KERNEL_POSITION_IN_CALL,
    KERNEL_POSITION_OUTSIDE_CALLS, /* interrupted in its own code, or on its way back to it */
};

enum { CALL_NAME_SIZE = 32 };

bool thread_position_parse(const char *text, struct thread_position *position);
bool thread_stat_parse(const char *text, struct thread_stat *stat);
bool thread_status_parse(const char *text, struct thread_status *status);
bool run_mark_parse(const char *text, struct run_mark *mark);
/* `call` is "" unless the stack names it. */
enum kernel_position kernel_position_parse(const char *text, char call[CALL_NAME_SIZE]);
/* From /proc/PID/task/TID/sched: when the scheduler last charged the thread, by its CPU's own
 * clock. A thread that leaves a CPU and the one that takes over get the same time. */
bool charge_time_parse(const char *text, int64_t *time);

/* The live target's operations on threads. */
bool proc_read_position(const struct target *process, pid_t tid, struct thread_position *position);
bool proc_read_stat(const struct target *process, pid_t tid, struct thread_stat *stat);
bool proc_read_status(const struct target *process, pid_t tid, struct thread_status *status);
bool proc_read_run_mark(const struct target *process, pid_t tid, struct run_mark *mark);
bool proc_list_threads(const struct target *process, struct id_array *tids);
/* With no search for inner ids that the kernel does not give. */
bool proc_read_bare_status(const struct target *process, pid_t tid, struct thread_status *status);

enum kernel_position proc_read_kernel_position(const struct target *process, pid_t tid,
                                               char call[CALL_NAME_SIZE]);
/* Its reads and writes so far, sendfile and copy_file_range among them; 0 when unknown. */
uint64_t proc_count_transfers(const struct target *process, pid_t tid);

/* For a process that is not open, or may not be. */
bool proc_read_stat_of(pid_t pid, struct thread_stat *stat);
bool proc_read_status_of(pid_t pid, struct thread_status *status);

/* Each appends to the array. False when the process is gone. */
bool proc_list_children(const struct target *process, pid_t tid, struct id_array *pids);
/* Those of our main thread. */
void proc_list_own_children(struct id_array *pids);
bool proc_list_processes(struct id_array *pids);
/* The entries of a folder whose names are ids. */
bool proc_list_numbers(int parent, const char *path, struct id_array *ids);
