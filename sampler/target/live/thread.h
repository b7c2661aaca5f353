/* What /proc says of one thread. */
#pragma once

#include "base/array.h"
#include "sampler/target/live/process.h"
#include "sampler/target/snapshot.h"

enum { THREAD_NAME_SIZE = 64 };

/* /proc/PID/task/TID/syscall */
struct thread_position {
    bool running;    /* then nothing else is known */
    int32_t syscall; /* NO_SYSCALL outside one */
    uint64_t arguments[SYSCALL_ARGUMENT_COUNT];
    uint64_t sp, pc;
};

/* /proc/PID/task/TID/stat */
struct thread_stat {
    char name[THREAD_NAME_SIZE];
    char state;
    pid_t parent;
    bool is_kernel_thread;
    bool forked_without_exec;
    size_t thread_count; /* in its process */
    uint64_t start_ticks;
    uint64_t main_stack_top; /* where the process's first stack begins */
    uint64_t user_ticks, system_ticks;
    int cpu; /* the one that it is on, waits for or last ran on; -1 when unknown */
    bool is_real_time;
    bool is_in_background; /* of its terminal */
};

/* /proc/PID/task/TID/status */
struct thread_status {
    pid_t pid, tracer;
    pid_t inner_pid, inner_tid; /* in the innermost pid namespace */
    uid_t uid;
    uint64_t capabilities; /* the effective ones */
    uint64_t voluntary_switches;
    bool filters_syscalls; /* by seccomp */
};

/* By /proc/PID/task/TID/stack, which only root may read, and which means something only for a
 * thread that is off its CPU. */
enum kernel_position {
    KERNEL_POSITION_UNKNOWN,
    KERNEL_POSITION_IN_CALL,
    KERNEL_POSITION_OUTSIDE_CALLS, /* interrupted in its own code, or on its way back to it */
};

bool thread_position_parse(const char *text, struct thread_position *position);
bool thread_stat_parse(const char *text, struct thread_stat *stat);
bool thread_status_parse(const char *text, struct thread_status *status);
bool run_mark_parse(const char *text, struct run_mark *mark);
enum kernel_position kernel_position_parse(const char *text);
/* From /proc/PID/task/TID/sched: when the scheduler last charged the thread, by its CPU's own
 * clock. A thread that leaves a CPU and the one that takes over get the same time. */
bool charge_time_parse(const char *text, int64_t *time);

/* Each is false when the thread is gone. */
bool proc_read_position(const struct proc_process *process, pid_t tid,
                        struct thread_position *position);
bool proc_read_stat(const struct proc_process *process, pid_t tid, struct thread_stat *stat);
bool proc_read_status(const struct proc_process *process, pid_t tid, struct thread_status *status);
bool proc_read_run_mark(const struct proc_process *process, pid_t tid, struct run_mark *mark);

enum kernel_position proc_read_kernel_position(const struct proc_process *process, pid_t tid);
/* Its reads and writes so far, sendfile and copy_file_range among them; 0 when unknown. */
uint64_t proc_count_transfers(const struct proc_process *process, pid_t tid);

/* The same for a process that is not open, or may not be. */
bool proc_read_stat_of(pid_t pid, struct thread_stat *stat);
bool proc_read_status_of(pid_t pid, struct thread_status *status);

static inline bool thread_state_is_dead(char state)
{
    return state == 'Z' || state == 'X';
}

/* Whether two readings prove that a blocked thread did not run between them. */
static inline bool run_mark_unchanged(const struct run_mark *before, const struct run_mark *after)
{
    return before->run_count && before->run_count == after->run_count &&
           before->run_time == after->run_time;
}

struct id_array {
    pid_t *items;
    size_t count, capacity;
};

/* Each appends to the array. False when the process is gone. */
bool proc_list_threads(const struct proc_process *process, struct id_array *tids);
bool proc_list_children(const struct proc_process *process, pid_t tid, struct id_array *pids);
bool proc_list_processes(struct id_array *pids);
