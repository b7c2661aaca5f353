/* How much of a thread's stack to copy: enough to unwind it, and little more, since the copy is
 * most of the pause.
 *
 * A thread's own stack ends just below its anchor: the thread pointer, or where the process's first
 * stack begins. On any other stack (a coroutine's, a signal handler's) a window is copied. The
 * unwinder's results correct both. */
#pragma once

#include "sampler/capture/snapshot.h"
#include "sampler/proc/process.h"

/* A zeroed one knows nothing yet. */
struct stack_plan {
    uint64_t anchor;
    uint64_t own_depth;  /* how far below the anchor the thread's own stack may reach */
    uint64_t own_window; /* how much of its own stack a handler on another stack needs */
    uint64_t window;
    uint64_t last_reach; /* where the last whole stack ended */
};

struct stack_lesson {
    pid_t tid;
    bool whole;
    bool wants_listings; /* its process swaps libraries faster than unwinding follows */
    uint64_t sp, reach, missing_address;
};

void stack_plan_learn(struct stack_plan *plan, const struct stack_lesson *lesson);
/* Adds the copies to a snapshot that has its stack pointer. */
void stack_plan_copy(const struct stack_plan *plan, const struct proc_process *process,
                     struct snapshot *snapshot);
