/* Exact percentiles of durations. Equal ones are stored once. A zeroed one is empty. */
#pragma once

#include "base/array.h"

#include <stdint.h>

struct duration_run {
    int64_t duration;
    uint64_t count;
};

struct durations {
    ARRAY(struct duration_run) runs;
    size_t sorted; /* so many runs at the start are in order and distinct */
    uint64_t count;
    int64_t total;
};

/* All zero when there are no durations. A percentile is the nearest rank. */
struct duration_summary {
    uint64_t count;
    int64_t total, minimum, median, p99, maximum;
};

void durations_deinit(struct durations *durations);
/* The duration is not negative. */
void durations_add(struct durations *durations, int64_t duration, uint64_t count);
void durations_merge(struct durations *into, const struct durations *from);
/* Also puts all the runs in order. */
struct duration_summary durations_summarize(struct durations *durations);

/* Stops at the ends of the type, since a recording may hold any numbers. */
static inline int64_t time_sum(int64_t left, int64_t right)
{
    int64_t sum;
    return __builtin_add_overflow(left, right, &sum) ? (right < 0 ? INT64_MIN : INT64_MAX) : sum;
}
