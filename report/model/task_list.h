/* The tasks that a process's runtime had when they were last listed, up to --to. */
#pragma once

#include "base/array.h"
#include "format/record.h"

struct profile_task {
    struct task_record record; /* with no frames in its stacks */
    uint32_t stack, origin;    /* origin is PROFILE_NONE when unknown */
};

struct profile_task_list {
    struct task_list_record record; /* language is NULL when there is no list */
    ARRAY(struct profile_task) tasks;
};
