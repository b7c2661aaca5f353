/* Tells a thread that spins from one that computes, by its latest samples. */
#pragma once

#include "base/memory.h"
#include "format/pace.h"
#include "sampler/target/snapshot.h"
#include "sampler/target/target.h"

enum spin_state {
    SPIN_UNDECIDED, /* too few samples */
    SPIN_WORKING,
    SPIN_COUNTING,  /* in one small loop, whose counters never start again */
    SPIN_REPEATING, /* its registers keep taking the same values */
};

struct spin_watch;

NEVER_NULL struct spin_watch *spin_watch_create(void);
void spin_watch_destroy(struct spin_watch *watch);
DEFINE_DESTROY(spin_watch)

/* A sample of the running thread. */
void spin_watch_add(struct spin_watch *watch, const struct target *process,
                    const struct snapshot *snapshot, const struct call_stack *stack);
enum spin_state spin_watch_judge(const struct spin_watch *watch);
void spin_watch_skip_break(struct spin_watch *watch, struct pace_break pause);
/* The time of the oldest sample that was judged, later by any breaks. */
int64_t spin_watch_start(const struct spin_watch *watch);
