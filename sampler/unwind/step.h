/* From a located frame to its located caller. Each returns STACK_GOES_ON, or why the stack ends. */
#pragma once

#include "sampler/unwind/walk.h"

typedef enum stack_end step_function(struct walk *walk, const struct walk_frame *callee,
                                     struct walk_frame *caller);
typedef enum stack_end rule_applier(struct walk *walk, const struct rule *rule,
                                    const struct walk_frame *callee, struct walk_frame *caller);

/* By rules, by reading the code or by the frame pointer, but with no search of the stack. */
enum stack_end step_surely(struct walk *walk, rule_applier *apply, const struct walk_frame *callee,
                           struct walk_frame *caller);

/* The three unwinders. */
step_function step_with_cfi, step_with_libunwind, step_with_frame_pointer;
