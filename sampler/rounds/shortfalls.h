/* What the rounds could not do as asked, for the user and the recording. */
#pragma once

#include "sampler/rounds/targets.h"

/* A zeroed one is ready. */
struct rate_shortfalls {
    /* In this segment: intervals in all, those with no round of their own, and those with none. */
    uint64_t intervals, lowered, lost;
    int64_t own_run, own_wait; /* the capture thread's time on a CPU, and waiting for one */

    uint64_t opening_total; /* the count of intervals, and the time, after the opening rounds */
    int64_t opening_end;
    bool warned_lowered, warned_biased;
};

/* After each round, given how many there have been. `now` is monotonic. */
void shortfalls_warn(struct rate_shortfalls *shortfalls, struct targets *targets, uint64_t rounds,
                     int64_t now);
/* Posts the segment's notes, and starts counting again. */
void shortfalls_end_segment(struct rate_shortfalls *shortfalls, struct targets *targets);
