/* The figures of the summary. Every list is whole and has the heaviest first. */
#pragma once

#include "report/analysis/functions.h"

/* The selected threads with one name in processes with one name; or all of those processes. */
struct thread_group {
    uint32_t first_thread;
    uint32_t threads, processes;
    uint64_t running, blocked;
    const char *syscall; /* in which they were blocked the most, or NULL */
};

/* The samples with one path of functions, running or in one syscall. */
struct hot_stack {
    struct profile_activity activity; /* of its heaviest bucket */
    uint64_t count;
};

/* Something incomplete, and how to mend it. */
struct shortfall {
    const char *topic;
    uint64_t count;
    char *text;         /* a sentence; not yet safe for a terminal */
    const char *advice; /* may be NULL */
};

struct summary {
    uint64_t running, blocked, whole;
    uint64_t user, kernel, unknown; /* by where the innermost frame of a running sample lies */
    uint32_t thread_count, process_count; /* those selected */
    ARRAY(struct thread_group) thread_groups, process_groups;
    ARRAY(struct function_cost) by_self, by_total; /* no markers in by_total */
    ARRAY(struct hot_stack) stacks;
    ARRAY(struct shortfall) shortfalls;
};

void summary_init(struct summary *summary, const struct profile *profile);
void summary_deinit(struct summary *summary);
