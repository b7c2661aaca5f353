/* Runs a thread on, on a copy of memory, to see what it does to one lock. Where a branch depends on
 * what is not known, both ways are followed. A path ends at the first thing that it does to the
 * lock. A "level" is the index of the frame that a path is in, or is calling from. */
#pragma once

#include "sampler/inspect/locks/holders/thread_view.h"
#include "sampler/inspect/locks/ownerless.h"

enum { NO_LEVEL = UINT32_MAX };

struct exploration_goal {
    const struct ownerless_lock *lock;
    /* The thread waits for that lock, so it first gets it and gives this share back. */
    bool is_waiter;
    uint64_t own_share;
    bool wants_only_attempt;
    unsigned frame_limit, step_limit;
};

/* The first three are NO_LEVEL if no path did so. */
struct exploration {
    unsigned released_at; /* the outermost level at which a path released the lock */
    unsigned acquired_at; /* the innermost at which one took it instead */
    unsigned lost_at;     /* the same for some mutex whose address was in a lost register */
    unsigned reached;     /* the outermost that a path got to without doing either */
    bool attempts;        /* the waiter tried to take it, as a lock of its family is taken */
    bool is_cut_short;
};

/* As if the call that the thread is in returned. */
struct exploration explore_continuation(struct program *program, const struct thread_view *thread,
                                        const struct exploration_goal *goal);
/* As if an exception came out of one frame's call. A path that leaves the frame is a level up. */
struct exploration explore_landing_pad(struct program *program, const struct thread_view *thread,
                                       const struct exploration_goal *goal, unsigned level,
                                       uint64_t pad);
