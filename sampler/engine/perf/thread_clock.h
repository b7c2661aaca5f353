/* A clock that ticks with one thread's processor time, and keeps the sample of its latest tick.
 *
 * Each moment of the thread's running time is as likely to be a tick as any other, and each tick
 * stands for the running time until the next. So answering with the latest is unbiased, and costs
 * the thread no signal between processors. Only the first tick comes early, on demand. */
#pragma once

#include "sampler/engine/perf/tick_follower.h"

struct thread_clock {
    const struct target *process;
    pid_t tid;
    int64_t period;
    bool with_kernel, with_kernel_frames;
    bool wakes; /* at each tick, for one who polls the event */
    struct heap_plan heap_plan;

    int fd;
    struct perf_ring ring;
    uint64_t sample_type;
    bool awaits_first, awaits_heap, is_deep;
    struct buffer record;      /* the latest sample's; empty for none */
    struct perf_sample latest; /* in `record` */
    uint64_t counter_at_tick;
    struct tick_follower *follower; /* NULL without a heap plan */
    struct heap_stack heap;         /* of `latest` */
    int64_t rearmed;                /* earlier ticks are ignored */
};

/* Set the first group of fields, and zero the rest. False with errno set. */
bool thread_clock_start(struct thread_clock *clock);
void thread_clock_deinit(struct thread_clock *clock);
/* False with errno set. */
bool thread_clock_set_heap_plan(struct thread_clock *clock, const struct heap_plan *plan);

/* At least `period`. */
int64_t thread_clock_period(const struct thread_clock *clock);

enum tick {
    TICK_NONE_YET,
    TICK_SAMPLED,   /* see `latest` */
    TICK_IN_KERNEL, /* and so not sampled */
    TICK_BROKEN,    /* errno says why */
};

/* A sample that fills its copy is taken again with the largest copy, which then stays. */
enum tick thread_clock_read(struct thread_clock *clock);
/* After a tick has been used, since it is slow after the first. False with errno set. */
bool thread_clock_continue(struct thread_clock *clock);
/* In place of that: one more tick on demand, and none after it. False with errno set. */
bool thread_clock_rearm(struct thread_clock *clock);
