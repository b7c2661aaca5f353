/* Counts and times of syscalls, overall and by thread. A zeroed one is empty. */
#pragma once

#include "report/analysis/durations.h"
#include "report/analysis/slowest.h"

/* Its entry came before the trace, in a gap of it, or in the parent of a new thread. */
static inline bool syscall_is_lone_return(const struct syscall_record *syscall)
{
    return syscall->under_way && !syscall->unfinished && syscall->duration < 0;
}

struct syscall_total {
    const char *name;
    uint32_t thread; /* index of its lifetime; unused in the overall rows */
    uint64_t count, errors, unfinished;
    struct durations durations; /* of the calls that returned */
    struct duration_summary times;
};

struct syscall_error_count {
    const char *syscall, *error; /* interned like the names of rows */
    uint64_t count;
};

struct syscall_thread {
    const struct lifetime *lifetime;
    const struct syscall_total *rows;
    size_t row_count;
    uint64_t count;
    int64_t total;
};

struct syscall_stats {
    struct interner names, row_keys, error_keys;
    ARRAY(struct syscall_total) overall;
    ARRAY(struct syscall_error_count) errors;
    uint64_t count, lone_returns, untimed;
    struct slowest slowest;

    /* Of the current recording. */
    struct lifetimes lifetimes;
    ARRAY(struct syscall_total) rows;
    ARRAY(struct syscall_thread) threads;
};

void syscall_stats_deinit(struct syscall_stats *stats);
void syscall_stats_add(struct syscall_stats *stats, const struct profile *profile,
                       const struct syscall_record *syscall, uint32_t thread, uint32_t stack);

/* At the end of a recording: fills in `threads`. Rows and threads are in order of falling total. */
void syscall_stats_close_threads(struct syscall_stats *stats);
/* Must come between that and the next recording. */
void syscall_stats_forget_threads(struct syscall_stats *stats);
/* After the last close: puts `overall` in that order too, and `errors` in order of falling count.
 */
void syscall_stats_finish(struct syscall_stats *stats);
