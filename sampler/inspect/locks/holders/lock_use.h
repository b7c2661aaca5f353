/* Watches what a thread's paths do to one lock. Each ends at the first thing that it does. */
#pragma once

#include "sampler/inspect/locks/holders/paths.h"
#include "sampler/inspect/locks/ownerless.h"

#define NO_LEVEL UINT32_MAX

struct lock_use {
    struct path_watcher watcher;
    const struct ownerless_lock *lock;
    uint64_t own_share;
    bool wants_only_attempt;

    /* These three are NO_LEVEL if no path did so. */
    unsigned released_at; /* the outermost level at which a path released the lock */
    unsigned acquired_at; /* the innermost at which one took it instead */
    unsigned lost_at;     /* the same for some mutex whose address was in a lost register */
    bool attempts;        /* the waiter tried to take it, as a lock of its family is taken */
};

struct lock_use lock_use_create(const struct ownerless_lock *lock, unsigned frame_limit,
                                unsigned step_limit);
/* The thread waits for that lock, so it first gets it and gives this share back. */
void lock_use_set_waiting(struct lock_use *use, uint64_t share);
