/* What a blocked Python thread waits for, in Python's terms. */
#pragma once

#include "sampler/inspect/runtime/python/state.h"

/* Whether a futex under these frames may be a lock. */
bool python_may_want_lock(const struct python_frames *frames);
void python_explain_wait(struct python *python, const struct inquiry *inquiry);
