/* Snapshot to return addresses. Used on the recording thread only. */
#pragma once

#include "sampler/common/settings.h"
#include "sampler/target/space/space.h"
#include "sampler/target/stack_plan.h"

struct unwind_result {
    struct call_stack stack; /* valid until the next call */
    /* On request, those that are known in each frame. A frame's CFA is its caller's stack pointer.
     */
    const struct registers *registers;
    /* For sizing the thread's next copy: the end of the highest stack slot that was used, and the
     * first address that was needed but not copied (0 for none). */
    uint64_t stack_reach, missing_address;
    struct stack_pieces pieces; /* past a cut, as the running thread has them by now */
    /* Stack beyond the copy was read, so the result holds only if the thread has not run. */
    bool read_live_stack;
    /* A blocked thread's stack is cut short, or rests on a weak guess, for want of a register. */
    bool wants_registers;
    /* Libraries come and go under the samples, so space_add_listing would help the next ones. */
    bool wants_listings;
    /* It met a switch from a goroutine's stack, to which only the frame pointers lead. */
    bool wants_frame_chain;
};

/* Rules out some of the calls from which a leaf with no link register may have been called. */
struct call_filter {
    bool (*refutes)(void *context, const struct registers *leaf, const struct registers *caller);
    void *context;
};

struct unwinder;

struct unwinder *unwinder_create(enum unwinder_kind kind, size_t max_frames);
void unwinder_destroy(struct unwinder *unwinder);
DEFINE_DESTROY(unwinder)
void unwinder_keep_registers(struct unwinder *unwinder, bool keeps);
void unwinder_filter_calls(struct unwinder *unwinder, struct call_filter filter);

/* By the time this returns, the space has sent the mappings of all the frames to its sink. */
void unwind(struct unwinder *unwinder, struct space *space, const struct snapshot *snapshot,
            bool may_read_live_stack, struct unwind_result *result);
