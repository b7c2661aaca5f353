/* Whether a thread holds a lock that records no holder: it does if it is going to release the lock
 * without taking it first. docs/holders.md has the rules. */
#pragma once

#include "sampler/inspect/locks/holders/thread_view.h"
#include "sampler/inspect/locks/ownerless.h"

/* What a thread's own wait has to do with a lock. */
struct own_wait {
    bool is_on_futex;
    bool is_for_lock;
    uint64_t share; /* that it wants of it */
};

/* Whether the thread, once woken, tries to take the guessed lock. */
bool waiter_confirms(struct program *program, const struct thread_view *waiter,
                     const struct ownerless_lock *guess);
/* By the cleanup code of its frames. It is quick, and seldom runs the rest of the thread. */
bool holds_by_cleanup(struct program *program, const struct thread_view *thread,
                      const struct ownerless_lock *lock, struct own_wait wait);
/* By the code that it runs next, which works where there is no cleanup code. */
bool holds_by_continuation(struct program *program, const struct thread_view *thread,
                           const struct ownerless_lock *lock, struct own_wait wait);
