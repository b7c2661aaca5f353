/* One thread's sample in one round. */
#pragma once

#include "sampler/rounds/targets.h"

/* Whether the thread has run since its last sample, by its latest mark, and this round has yet to
 * count it. */
bool look_is_due(const struct targets *targets, const struct target_thread *thread);

/* Reads the thread if it is blocked, asks the engine if it is running, and drops it if it is gone.
 * One that should be interrupted is left with awaits_visit set. `now` is monotonic. */
void look_at_thread(struct targets *targets, struct target_thread *thread, int64_t now);

/* The same if a look is due, but it interrupts. `evidence` applies if the thread is running. */
void look_on_visit(struct targets *targets, struct target_thread *thread, bool shares_cpu,
                   enum cpu_evidence evidence);
/* If a look is due, that of the next round will count for this one too. False if it has been put
 * off too often for that. */
bool look_next_round(struct targets *targets, struct target_thread *thread);

/* For a thread that has not run since it was read blocked: it may be waiting for a CPU by now. */
void look_for_wakeup(struct targets *targets, struct target_thread *thread);

/* For a request that will get no answer: the thread may have blocked where it cannot stop. */
void look_after_request(struct targets *targets, struct target_thread *thread);
