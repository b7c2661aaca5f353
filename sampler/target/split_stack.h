/* The list of segments in which libgcc keeps the stack of code built with -fsplit-stack. It only
 * says what to copy: the unwinder goes by the rules, so a wrong reading cannot give a wrong stack.
 */
#pragma once

#include "sampler/target/target.h"

struct stack_segment {
    uint64_t start, end;
    uint64_t previous, next; /* the starts of its neighbours; 0 for none */
    uint64_t outer_sp;       /* where the stack was left for this segment */
};

/* Finds the segment that holds `sp`, from the stack limit that the thread keeps. */
bool split_stack_find(const struct target *process, enum machine machine, uint64_t limit,
                      uint64_t sp, struct stack_segment *segment);
/* Moves to the segment that holds `outer_sp`. False if that is on the thread's own stack. */
bool split_stack_step_out(const struct target *process, enum machine machine,
                          struct stack_segment *segment);
