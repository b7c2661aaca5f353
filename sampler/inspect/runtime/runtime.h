/* The language runtime of one process, if it turns out to have one. */
#pragma once

#include "sampler/inspect/runtime/runtime_ops.h"

struct runtime;

struct runtime *runtime_create(const struct runtime_host *host);
/* This and the last four accept NULL. */
void runtime_destroy(struct runtime *runtime);

/* Looks at the modules that are new since the last call, and says whether there is a runtime. */
bool runtime_detect(struct runtime *runtime, int64_t time);
/* What else the runtime made of a sample. */
struct runtime_remarks {
    struct runtime_hints hints;
    struct heap_plan heap_plan, first_heap_plan;
    bool retries_wait;
};

/* Only for a thread whose last sample retries a wait. */
bool runtime_still_waits(struct runtime *runtime, pid_t tid);
bool runtime_spares_blocked_threads(const struct runtime *runtime);
/* Only once one is detected. Gives the stack to record, valid until the next call, and sends the
 * records that it needs. `registers` are those of the frames outside the kernel. */
struct call_stack runtime_weave(struct runtime *runtime, const struct snapshot *snapshot,
                                const struct call_stack *stack, const struct registers *registers,
                                struct runtime_remarks *remarks);

void runtime_explain_wait(struct runtime *runtime, const struct inquiry *inquiry);
struct runtime_watch runtime_tick(struct runtime *runtime, int64_t now, bool last);
void runtime_thread_gone(struct runtime *runtime, pid_t tid);
/* A new file has begun. */
void runtime_forget_sent(struct runtime *runtime);
