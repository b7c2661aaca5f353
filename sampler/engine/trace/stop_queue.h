/* The one place that waits for traced threads. A zeroed queue is ready for use. */
#pragma once

#include "base/array.h"
#include "sampler/engine/trace/stop.h"

#include <stdbool.h>

struct stop_queue {
    ARRAY(struct stop) stops;
    bool woken; /* ENGINE_WAKE_SIGNAL has come; the caller clears it */
    unsigned batches;
    unsigned polls_to_skip, poll_backoff;
};

void stop_queue_deinit(struct stop_queue *queue);

/* Replaces `stops`, and leaves it empty at the monotonic deadline or when woken. With `several`
 * threads it takes all that are stopped, because the kernel always reports the first of its list.
 * Signal and syscall stops must be resumed before the next call. */
void stop_queue_wait(struct stop_queue *queue, int64_t deadline, bool several);

/* Whether a thread has a stop that is yet to be taken. */
bool stop_queue_is_pending(pid_t tid);
