/* The figures of the summary. Every list is whole and has the heaviest first. */
#pragma once

#include "report/analysis/functions.h"
#include "report/analysis/shortfalls.h"

/* The selected threads with one name in processes with one name; or all of those processes. */
struct thread_group {
    uint32_t first_thread;
    uint32_t threads, processes;
    uint64_t running, blocked, on_cpu;
    const char *syscall; /* in which they were blocked the most, or NULL */
    bool is_idle;        /* its threads are, beside others of that name that work */
    uint64_t working;    /* the samples of threads that are not idle */
};

/* The samples with one path of functions, running or in one syscall. */
struct hot_stack {
    struct profile_activity activity; /* of its heaviest bucket */
    uint64_t count, on_cpu, working;
};

typedef ARRAY(struct thread_group) thread_group_list;
typedef ARRAY(struct function_cost) function_cost_list;

struct summary {
    int64_t duration; /* of the recordings, added up */
    uint64_t running, blocked;
    uint64_t whole, guessed;        /* a stack with a guessed frame is not whole */
    uint64_t on_cpu;                /* the other running samples waited for a CPU */
    uint64_t user, kernel, unknown; /* by where the innermost frame of a running sample lies */
    uint32_t thread_count, process_count; /* those selected */
    thread_group_list thread_groups, process_groups;
    function_cost_list by_self, by_total; /* no markers in by_total */
    struct function_cost *working;        /* by function, without idle threads; only as called */
    ARRAY(struct hot_stack) stacks;
    shortfall_list shortfalls;
};

void summary_init(struct summary *summary, const struct profile *profile);
/* For people: functions and stacks leave out the frames below blocking_call_depth, and stacks
 * that differ only in the depth of a direct recursion are one. */
void summary_init_as_called(struct summary *summary, const struct profile *profile);
void summary_deinit(struct summary *summary);
/* As in a summary. */
int64_t summary_duration(const struct profile *profile);
/* A thread that lived for no sample, as a launcher does before its exec, would only be noise. */
bool summary_shows_thread(const struct profile *profile, const struct profile_thread *thread);
