/* A function that calls no other may keep its return address in the link register, which /proc does
 * not show for a blocked thread. */
#pragma once

#include "sampler/unwind/walk.h"

/* Whether the frame's rule fails for want of that register. */
bool leaf_lacks_link(const struct walk *walk, const struct walk_frame *frame);

/* The nearest return address on the stack follows the call to the leaf's caller. This finds that
 * caller's own call to the leaf. False if the code does not tell which function it is. */
bool leaf_find_caller(struct walk *walk, const struct walk_frame *leaf, struct walk_frame *caller);
