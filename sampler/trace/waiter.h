/* The one place that waits for traced threads. A zeroed waiter is ready for use. */
#pragma once

#include "base/array.h"
#include "sampler/trace/stop.h"

#include <stdbool.h>

struct waiter {
    ARRAY(struct stop) batch;
    size_t next;
    bool woken; /* ENGINE_WAKE_SIGNAL has come; the caller clears it */
    unsigned batches;
    unsigned polls_to_skip, poll_backoff;
};

void waiter_deinit(struct waiter *waiter);

/* False at the monotonic deadline, or when woken. With `several` threads it takes all that are
 * stopped at once, because the kernel always reports the first of its list. A signal stop must be
 * resumed before the next call. */
bool waiter_next(struct waiter *waiter, int64_t deadline, bool several, struct stop *stop);

static inline bool waiter_has_more(const struct waiter *waiter)
{
    return waiter->next < waiter->batch.count;
}

/* Whether a thread has a stop that is yet to be taken. */
bool waiter_is_pending(pid_t tid);
