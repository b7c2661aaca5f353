/* Which lock a blocked sample waits for. Answers are remembered, since there is one for each. */
#pragma once

#include "sampler/inspect/contention/queues.h"

/* NULL for a wait that is not for a lock. */
struct known_lock *identify_awaited_lock(struct contention *contention,
                                         struct contention_thread *thread,
                                         const struct observed_sample *sample,
                                         const struct call_stack *woven);
