/* How much of a thread's stack to copy: enough to unwind it, and little more, since the copy is
 * most of the pause.
 *
 * A thread's own stack ends just below its anchor: the thread pointer, or where the process's first
 * stack begins. On any other stack (a coroutine's, a signal handler's) a window is copied, and
 * then the stacks that a signal frame or a split stack's segments lead to. The unwinder's results
 * correct the sizes, and name any other pieces that the stack runs through. */
#pragma once

#include "sampler/target/snapshot.h"
#include "sampler/target/target.h"

enum { STACK_PIECE_LIMIT = 16 };

/* Frames that lie together. */
struct stack_piece {
    uint64_t start, end;
};

/* Innermost first. */
struct stack_pieces {
    struct stack_piece items[STACK_PIECE_LIMIT];
    size_t count;
};

/* Extends the last piece to a frame's stack pointer, or starts another if there is room. */
void stack_pieces_add_frame(struct stack_pieces *pieces, uint64_t sp);

/* A zeroed one knows nothing yet. */
struct stack_plan {
    uint64_t anchor;
    uint64_t own_depth; /* how far below the anchor the thread's own stack may reach */
    uint64_t window;
    uint64_t last_reach;      /* where the last whole stack ended */
    bool follows_frame_chain; /* to the stack of a goroutine, from the runtime's own */
    /* What earlier copies lacked. Each is copied until it has been of no use for some outcomes. */
    struct stack_piece pieces[STACK_PIECE_LIMIT];
    uint8_t outcomes_left[STACK_PIECE_LIMIT];
};

struct unwind_outcome {
    pid_t tid;
    bool whole;
    bool wants_listings; /* its process swaps libraries faster than unwinding follows */
    uint64_t sp, reach, missing_address;
    bool was_running, was_stopped, wants_frame_chain;
    struct stack_pieces pieces;
};

void stack_plan_learn(struct stack_plan *plan, const struct unwind_outcome *outcome);
/* Adds the copies to a snapshot that has its stack pointer. */
void stack_plan_copy(const struct stack_plan *plan, const struct target *process,
                     struct snapshot *snapshot);
