/* When rounds happen, and how many intervals each stands for. Times are monotonic.
 *
 * Time is cut into intervals, and each gets one round at a random moment in it, so that periodic
 * work cannot stay in step. When rounds cost too much, one round stands for several intervals. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct schedule {
    int64_t interval;
    int64_t begin; /* of the intervals that the next round stands for */
    int64_t due;
    uint32_t stride; /* how many those are */
    int64_t typical_cost;
    uint64_t rounds;
    uint64_t random;
};

/* The first round is due at once. */
void schedule_init(struct schedule *schedule, int64_t interval, int64_t now, uint64_t seed);

/* For a round that begins now, at or after `due`: the intervals that it stands for. A round cannot
 * speak for a long gap, so the intervals of one are added to *lost instead. */
uint32_t schedule_claim(struct schedule *schedule, int64_t now, uint64_t *lost);
/* Plans the next round. cost is the CPU time that this one took. */
void schedule_plan(struct schedule *schedule, int64_t cost);
