/* What a blocked Python thread waits for, in Python's terms. */
#pragma once

#include "sampler/inspect/runtime/python/state.h"

/* For the hint of a blocked thread's sample. */
bool python_may_want_lock(struct python *python, const struct python_thread *thread,
                          const struct snapshot *snapshot, const struct python_frames *frames);
void python_explain_wait(struct python *python, const struct inquiry *inquiry);
