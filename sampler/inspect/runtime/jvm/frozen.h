/* A virtual thread that is mounted again gets only its innermost frames back. The others stay on
 * the heap, in chunks of stack, until it returns to them. */
#pragma once

#include "sampler/inspect/runtime/jvm/frame.h"
#include "sampler/inspect/runtime/jvm/objects.h"

/* For the virtual thread on a JavaThread that stays put. False unless they were all found. */
bool jvm_append_frozen_frames(struct jvm_walk *walk, struct jvm_heap *heap, uint64_t thread,
                              struct frame_array *frames);
