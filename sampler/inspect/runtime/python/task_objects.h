/* Finds asyncio's tasks in an interpreter's memory. */
#pragma once

#include "sampler/inspect/runtime/python/frame.h"

struct task_object {
    uint64_t address, coroutine, name;
    uint64_t awaited; /* the future that it is suspended on */
};

struct task_objects {
    struct task_object *items;
    size_t count, capacity;
};

enum { PYTHON_TASK_LIMIT = 20000 };

/* Appends them, with some that have ended. False if the list is not whole. */
bool task_objects_list(struct interpreter *interpreter, struct task_objects *out);
/* Appends the frames of a suspended coroutine and of those that it awaits, the innermost first. */
void task_read_awaits(struct interpreter *interpreter, uint64_t coroutine,
                      struct python_frames *out);
