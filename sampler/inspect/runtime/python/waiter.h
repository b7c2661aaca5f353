/* One blocked Python thread whose wait is being explained, and the searches for its holders. */
#pragma once

#include "sampler/inspect/runtime/python/survey.h"
#include "sampler/inspect/wait/inquiry.h"

struct python_waiter {
    struct python *python;
    struct python_heap *heap;
    const struct inquiry *inquiry;
    struct finding *finding;
    const struct python_thread *thread;
    const struct python_frames *frames;
};

/* Each adds holders to the finding, and says in its detail what else it learned. */
void find_lock_holder(const struct python_waiter *waiter, uint64_t lock);
void find_rlock_holder(const struct python_waiter *waiter, uint64_t lock);
/* Of a lock that records its holder's pthread_t. */
void find_recorded_holder(const struct python_waiter *waiter, uint64_t ident);
/* The workers of a ThreadPoolExecutor that run these futures, or have them queued. */
void find_future_holders(const struct python_waiter *waiter, const struct address_array *futures);
/* In this process or its family. */
void find_semlock_holder(const struct python_waiter *waiter, uint64_t semlock);
