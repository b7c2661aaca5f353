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
};

/* A blocked thread is read with no stop, so a register that no inner frame has saved is lost. This
 * finds many again, from how each function computed them on its way to the call that it is in. */
void thread_view_recover_registers(struct thread_view *view, struct program *program);
