/* Copies a running thread's heap frames at the instant of each tick of its clock, with no stop.
 *
 * A thread of ours sleeps on the clock's event, on the target's own CPU. The tick wakes it, and it
 * takes that CPU as the interrupt returns. To the target that is an ordinary preemption, which no
 * syscall can notice. The clock counts the target's running time, and so proves that it stood
 * still. */
#pragma once

#include "sampler/engine/perf/sample.h"

struct tick_follower;

/* The event must wake at each tick, and its samples have PERF_SAMPLE_CPU and PERF_SAMPLE_READ. It,
 * its ring and the process must outlive the follower. The period is 0 for an event that ticks only
 * once. NULL if no thread can be started. */
struct tick_follower *tick_follower_create(int event, const struct perf_ring *ring,
                                           uint64_t sample_type, int64_t period,
                                           const struct target *process,
                                           const struct heap_plan *plan);
/* Accepts NULL. */
void tick_follower_destroy(struct tick_follower *follower);

void tick_follower_set_plan(struct tick_follower *follower, const struct heap_plan *plan);
/* The follower lengthens the event's period where it would take more than about 4% of the target's
 * time. */
int64_t tick_follower_period(const struct tick_follower *follower);
/* The copy for the tick at this time. False while that is worth waiting for. */
bool tick_follower_read(struct tick_follower *follower, int64_t tick, struct heap_stack *out);
