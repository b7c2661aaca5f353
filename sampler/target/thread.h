/* What a target says of one thread. The comments name the files of a live one. */
#pragma once

#include "base/array.h"
#include "format/machine.h"

#include <sys/types.h>

/* The first proves that a thread has not run. The others stand in for it, and suggest that. */
enum __attribute__((packed)) run_mark_source {
    RUN_MARK_SCHEDSTAT,
    RUN_MARK_SWITCHES,
    RUN_MARK_SIGNS, /* its run_count counts nothing, and only changes */
};

/* /proc/PID/task/TID/schedstat. Two equal readings around a look that found the thread blocked
 * prove that it did not run between them. All zero proves nothing. */
struct run_mark {
    uint64_t run_time, wait_time, run_count;
    enum run_mark_source source;
    char state; /* for a stand-in, which need not change while the thread runs; otherwise 0 */
};

enum { THREAD_NAME_SIZE = 64 };

/* /proc/PID/task/TID/syscall */
struct thread_position {
    bool running;    /* then nothing else is known */
    bool is_unseen;  /* it is blocked, and only a stop could tell where */
    int32_t syscall; /* NO_SYSCALL outside one */
    uint64_t arguments[SYSCALL_ARGUMENT_COUNT];
    uint64_t sp, pc;
};

static inline struct thread_position
thread_position_of(enum machine machine, const struct registers *registers, int32_t syscall)
{
    const struct machine_info *info = machine_info(machine);
    const uint64_t *values = registers->value;
    struct thread_position position = {
        .syscall = syscall, .sp = values[info->sp], .pc = values[info->pc]};
    for (size_t i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
        position.arguments[i] = values[info->syscall_arguments[i]];
    return position;
}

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

enum { INNER_ID_UNKNOWN = -1 };

/* /proc/PID/task/TID/status */
struct thread_status {
    pid_t pid, tracer;
    pid_t inner_pid, inner_tid; /* in the innermost pid namespace; or INNER_ID_UNKNOWN */
    bool lacks_inner_ids;       /* the kernel does not give those, and they were searched for */
    uid_t uid;
    uint64_t capabilities; /* the effective ones */
    uint64_t voluntary_switches, switches;
    bool filters_syscalls; /* by seccomp */
};

static inline bool thread_state_is_dead(char state)
{
    return state == 'Z' || state == 'X';
}

/* Whether two readings prove that a blocked thread did not run between them. */
static inline bool run_mark_unchanged(const struct run_mark *before, const struct run_mark *after)
{
    return before->run_count && before->run_count == after->run_count &&
           before->run_time == after->run_time && before->state == after->state &&
           before->state != 'R';
}

struct id_array {
    pid_t *items;
    size_t count, capacity;
};
