/* The frames that an interpreter keeps outside the thread's stack. They must be copied while the
 * thread stands still, so the runtime lends a plan to whichever thread sees it do so. */
#pragma once

#include "base/buffer.h"
#include "format/record_sampling.h"
#include "sampler/target/target.h"

/* What the numbers mean is up to the runtime. */
struct heap_frame {
    uint64_t address, code, position, kind;
    /* Of code that may be gone before it is read. The first two are places in `texts`. */
    struct heap_names {
        uint32_t function, file, first_line;
        bool are_copied;
    } names;
};

enum heap_moment {
    HEAP_NOT_COPIED,
    HEAP_OF_SNAPSHOT, /* the instant of the registers */
    HEAP_LATER,       /* one instant, soon after that of the registers */
    HEAP_TORN,        /* no one instant at which the thread ran */
};

/* A zeroed one is empty. */
struct heap_stack {
    ARRAY(struct heap_frame) frames; /* innermost first */
    struct buffer texts;             /* each ends with a NUL */
    enum heap_moment moment;
    enum stack_end end;
    uint64_t thread_state, turn;
};

/* A plain value, which any thread may use for as long as psample runs. A zeroed one copies nothing.
 */
struct heap_plan {
    /* Appends the frames. False if it did not find the thread. */
    bool (*copy)(const struct heap_plan *plan, const struct target *process,
                 struct heap_stack *out);
    const void *layout;
    size_t max_frames;
    uint64_t interpreter;
    uint64_t thread_state, thread_ident; /* 0 until the thread is known */
    pid_t inner_tid;
};

void heap_stack_deinit(struct heap_stack *stack);
void heap_stack_assign(struct heap_stack *stack, const struct heap_stack *from);

/* Each replaces the stack. The first is for a thread that stands still. */
void heap_plan_copy(const struct heap_plan *plan, const struct target *process,
                    struct heap_stack *out);
/* For a thread that runs: the copy holds only if a second one agrees. */
void heap_plan_copy_running(const struct heap_plan *plan, const struct target *process,
                            struct heap_stack *out);
