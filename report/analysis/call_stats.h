/* Counts and times of traced functions. A zeroed one is empty. */
#pragma once

#include "report/analysis/durations.h"
#include "report/analysis/slowest.h"

enum { HISTOGRAM_BUCKETS = 64 };

struct function_row {
    const char *name;
    uint64_t count, unwound, unfinished;
    int64_t total; /* with the function on the stack: recursion counts once */
    int64_t self;
    struct durations durations; /* of the calls that ended */
    struct duration_summary times;
};

/* The time of one function within the calls at one depth whose caller has not ended yet. */
struct inner_time {
    uint32_t function;
    int64_t time;
};

struct call_level {
    uint32_t depth;
    ARRAY(struct inner_time) times; /* in order of function */
};

struct call_levels {
    ARRAY(struct call_level) levels; /* deepest last */
};

struct call_stats {
    struct interner names;
    ARRAY(struct function_row) rows;
    uint64_t count;
    struct slowest slowest;
    struct lifetimes lifetimes;        /* of the current recording */
    ARRAY(struct call_levels) threads; /* indexed like them */
};

void call_stats_deinit(struct call_stats *stats);
void call_stats_add(struct call_stats *stats, const struct profile *profile,
                    const struct call_record *call, uint32_t thread);
/* Between two recordings. */
void call_stats_forget_threads(struct call_stats *stats);
/* Fills in the times, and puts the rows in order of falling total. */
void call_stats_finish(struct call_stats *stats);

/* Bucket N counts the durations from histogram_bound(N) up to, not including, the next bound. */
void function_row_histogram(const struct function_row *row, uint64_t buckets[HISTOGRAM_BUCKETS]);
/* 0, then 1, 2, 5, 10, 20, 50, ... nanoseconds. */
int64_t histogram_bound(unsigned bucket);
