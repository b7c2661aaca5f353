/* Finding a caller when a rule, or the frame pointer that it needs, is missing. */
#pragma once

#include "sampler/unwind/walk.h"

/* Works the frame pointer out from the size of the frame, where the function's code fixes that. */
enum stack_end search_by_prologue(struct walk *walk, const struct rule *rule,
                                  const struct walk_frame *callee, struct walk_frame *caller);

/* Looks through the stack for the return address. What it finds is marked as a guess. `why` is the
 * reason that the stack ends if it finds nothing. */
enum stack_end search_stack(struct walk *walk, enum stack_end why, const struct walk_frame *callee,
                            struct walk_frame *caller);
