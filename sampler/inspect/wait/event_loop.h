/* Tells an event loop that is stuck in one callback from one that is merely busy. It takes
 * something that changes with every turn of the loop, so each family of loops has its own rule. */
#pragma once

#include "sampler/inspect/wait/call.h"
#include "sampler/inspect/wait/landmarks.h"
#include "sampler/unwind/unwind.h"

/* A zeroed one is at its poll. */
struct loop_watch {
    const char *family;   /* "libuv"; NULL for a runtime's, or when unknown */
    uint64_t turn;        /* 0 at its poll */
    int64_t since, until; /* its first and latest sample in this turn */
    int64_t on_cpu;       /* meanwhile */
    bool blocked;         /* so it is in this turn until its next sample */
};

struct loop_sample {
    const struct target *target;
    struct space *space;
    const struct snapshot *snapshot;
    const struct call_stack *stack;
    const struct wait_call *call; /* ignored for a running thread */
    const struct stack_landmarks *landmarks;
    uint64_t runtime_turn;
    int64_t interval;
};

/* The unwinder keeps registers. */
void loop_watch_add(struct loop_watch *watch, struct unwinder *unwinder,
                    const struct loop_sample *sample);
/* How long it has been away from its poll, not counting a thread that was starved of a CPU. */
int64_t loop_watch_away(const struct loop_watch *watch, int64_t now);
