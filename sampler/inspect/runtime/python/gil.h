/* Who holds the GIL, and who waits for it. */
#pragma once

#include "sampler/inspect/runtime/python/state.h"

/* The GIL of which this address is a part; 0 if there is none. */
uint64_t gil_at(struct python *python, const struct python_thread *thread, uint64_t address);
/* A thread state, or 0 while it is free. Adds to the history. */
uint64_t gil_read_holder(struct python *python, uint64_t gil);
/* For a blocked sample in a futex. Returns whether that is the GIL. */
bool gil_note_wait(struct python *python, struct python_thread *thread,
                   const struct snapshot *snapshot, uint64_t futex);
/* Whether a thread waits behind one holder, and has yet to for long enough to be stuck. */
bool gil_needs_longer_look(const struct python *python, int64_t now);
/* Whether one other thread has held it ever since this one was seen to wait. */
bool gil_is_still_wanted(struct python *python, const struct python_thread *thread);
