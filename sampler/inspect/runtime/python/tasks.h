/* asyncio: its loops and its tasks. */
#pragma once

#include "sampler/inspect/runtime/python/state.h"

/* The hint of a thread with these frames. `turn` changes with each callback. */
uint64_t python_loop_turn(struct python *python, const struct python_frames *frames, uint64_t turn);
/* As a runtime's tick. */
struct runtime_watch python_watch_tasks(struct python *python, int64_t now, bool last);
void python_forget_tasks(struct python *python);
