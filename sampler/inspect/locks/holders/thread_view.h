/* One thread at one instant, as emulation starts from it. */
#pragma once

#include "sampler/inspect/locks/holders/program.h"
#include "sampler/target/snapshot.h"

struct view_frame {
    struct registers registers;
    bool is_return; /* its pc is a return address */
};

struct thread_view {
    ARRAY(struct view_frame) frames; /* innermost first, and none that is a guess */
    bool is_in_syscall;
    const struct snapshot *snapshot; /* its copies of the stack come before the target's memory */
    /* From malloc. Where the call to a leaf may be any of a few, each has a view of its own, and
     * only what holds in all of them counts. */
    struct thread_view *rival;
};

static inline void thread_view_deinit(struct thread_view *view)
{
    ARRAY_DEINIT(&view->frames);
    if (view->rival)
        thread_view_deinit(view->rival);
    free(TAKE(view->rival));
}

/* A blocked thread is read with no stop, so a register that no inner frame has saved is lost. This
 * finds many again, from how each function computed them on its way to the call that it is in. */
void thread_view_recover_registers(struct thread_view *view, struct program *program);

/* For a thread in a syscall, where a leaf's caller has to be searched for: whether the call that
 * would have left `caller` leads to other arguments than the thread has. */
bool syscall_refutes_caller(struct program *program, const struct registers *leaf,
                            const struct registers *caller);
