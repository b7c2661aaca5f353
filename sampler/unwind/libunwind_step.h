/* Lets libunwind read and apply .eh_frame, over the snapshot in place of a stopped thread. */
#pragma once

#include "sampler/unwind/walk.h"

/* As walk_apply, on which it falls back where libunwind can read no table: in i386 code, with only
 * .debug_frame, and with no index in .eh_frame_hdr. */
enum stack_end libunwind_apply(struct walk *walk, const struct rule *rule,
                               const struct walk_frame *callee, struct walk_frame *caller);

/* Accepts NULL. */
void libunwind_state_destroy(struct libunwind_state *state);
