/* Finding a caller when a rule, or the frame pointer that it needs, is missing. */
#pragma once

#include "sampler/unwind/walk.h"

/* Works the frame pointer out from the size of the frame, where the function's code fixes that. */
enum stack_end search_by_prologue(struct walk *walk, const struct rule *rule,
                                  const struct walk_frame *callee, struct walk_frame *caller);

/* Where the caller's call goes, through PLT stubs and the GOT, but not past `wanted`. Returns 0 if
 * that is not known. */
uint64_t search_call_target(struct walk *walk, const struct walk_frame *caller, uint64_t wanted);

enum call_match { CALLS_ELSEWHERE, CALLS_UNKNOWN, CALLS_IT };

/* Whether the caller's call leads to the callee's code, at once or by jumps. */
enum call_match search_match_call(struct walk *walk, const struct walk_frame *callee,
                                  const struct walk_frame *caller);

/* Whether unwinding from a frame meets no nonsense. */
bool search_can_unwind(struct walk *walk, const struct walk_frame *frame);

/* `caller` came from the frame pointer, which skips a frame if the callee left it alone. Replaces
 * it with a nearer call to the callee, or ends the stack if a nearer call may be one. */
enum stack_end search_for_skipped_caller(struct walk *walk, const struct walk_frame *callee,
                                         struct walk_frame *caller);

/* For an interrupted frame with no rules: the caller that its link register still names, as a
 * guess. */
bool search_by_link(struct walk *walk, const struct walk_frame *callee, struct walk_frame *caller);

/* The nearest frame that the stack shows above a leaf whose own caller is not known. It is marked
 * as a guess. */
enum stack_end search_past_caller(struct walk *walk, const struct walk_frame *leaf,
                                  struct walk_frame *outer);

/* Looks through the stack for the return address. What it finds is marked as a guess. `why` is the
 * reason that the stack ends if it finds nothing. */
enum stack_end search_stack(struct walk *walk, enum stack_end why, const struct walk_frame *callee,
                            struct walk_frame *caller);
