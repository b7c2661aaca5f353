/* Tells whether a sleeping thread is in a loop that tries a lock and sleeps. */
#pragma once

#include "sampler/inspect/locks/futex.h"
#include "sampler/inspect/locks/holders/thread_view.h"

enum retry_finding {
    RETRY_NO_TRY,  /* it comes to no try of any lock */
    RETRY_NOT_NOW, /* what it tries is free, or it would sleep here even if it got it */
    RETRY_FOUND,
};

/* Whether a lock on a file is held is for the caller to find out. */
enum retry_finding find_retry(struct program *program, const struct thread_view *thread,
                              const struct target *target, struct lock_try *tried);
