/* One thread's sample in one round. */
#pragma once

#include "sampler/rounds/targets.h"

/* For a thread that has run since its last sample. Reads it if it is blocked, asks the engine if it
 * is running, and drops it if it is gone. `now` is monotonic. */
void look_at_thread(struct targets *targets, struct target_thread *thread, int64_t now);

/* For a request that will get no answer: the thread may have blocked where it cannot stop. */
void look_after_request(struct targets *targets, struct target_thread *thread);
