#include "sampler/rounds/schedule.h"

#include "base/clock.h"
#include "base/random.h"

#define LONGEST_LATENESS NS_PER_SECOND
/* Rounds get at most one part in this many of a core. */
enum { TIME_PER_COST = 2, SMOOTHING = 8 };

void schedule_init(struct schedule *schedule, int64_t interval, int64_t now, uint64_t seed)
{
    *schedule = (struct schedule){
        .interval = interval, .begin = now, .due = now, .stride = 1, .random = seed};
}

uint32_t schedule_claim(struct schedule *schedule, int64_t now, uint64_t *lost)
{
    int64_t lateness = now - schedule->due;
    int64_t missed = lateness > 0 ? lateness / schedule->interval : 0;
    schedule->begin += (schedule->stride + missed) * schedule->interval;
    if (lateness <= LONGEST_LATENESS)
        return schedule->stride + (uint32_t)missed;
    *lost += (uint64_t)missed;
    return schedule->stride;
}

void schedule_plan(struct schedule *schedule, int64_t cost)
{
    /* The first round reads every thread, and says nothing of the rest. */
    if (schedule->rounds++ > 0)
        schedule->typical_cost += (cost - schedule->typical_cost) / SMOOTHING;
    schedule->stride = 1 + (uint32_t)(schedule->typical_cost * TIME_PER_COST / schedule->interval);
    uint64_t span = (uint64_t)(schedule->stride * schedule->interval);
    schedule->due = schedule->begin + (int64_t)random_below(&schedule->random, span);
}
