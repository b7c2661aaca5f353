/* Which locks a thread or a task holds, as far as its `with` statements tell. */
#pragma once

#include "sampler/inspect/runtime/python/frame.h"

struct claim {
    uint64_t lock; /* or an asyncio.Timeout, which a task is under in the same way */
    /* By a context manager that only looks as if it holds the lock: its code names it, and a
     * release. */
    bool is_weak;
};

struct claim_array {
    struct claim *items;
    size_t count, capacity;
};

/* The lock itself, or the one inside a Condition or a lock of multiprocessing; 0 for none. */
uint64_t lock_within(struct python_heap *heap, uint64_t object);
/* Appends them. */
void claims_collect(struct interpreter *interpreter, const struct python_frames *frames,
                    struct claim_array *out);
