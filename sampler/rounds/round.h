/* One round: every thread of every target is counted once, at a cost that follows those that ran.
 */
#pragma once

#include "sampler/rounds/targets.h"

/* `count` is how many intervals the round stands for. */
MUST_CHECK struct error *round_take(struct targets *targets, uint32_t count);

/* Rounds before this time would read nothing, as every thread has long been idle. */
int64_t round_empty_until(const struct targets *targets, int64_t now);
void round_take_empty(struct targets *targets, uint32_t count, int64_t time);

/* After the last round: gives the engine a moment to answer what is open. */
MUST_CHECK struct error *round_await_answers(struct targets *targets);

/* Applies what the recording thread has learned. */
void round_apply_feedback(struct targets *targets);
/* Makes the next round read every thread, as a new segment needs. */
void round_forget_holds(struct targets *targets);
/* Answers the requests that an engine left open when it was destroyed. */
void round_close_requests(struct targets *targets);
