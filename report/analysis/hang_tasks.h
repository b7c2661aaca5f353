/* What the tasks of a recording's runtimes amount to. */
#pragma once

#include "report/analysis/verdict.h"
#include "report/model/profile.h"

/* Indexes into hang_tasks.all. */
struct task_indexes {
    uint32_t *items;
    size_t count, capacity;
};

struct hang_task {
    const struct profile_task *task;
    const struct task_record *record; /* the task's */
    uint32_t process;
    uint32_t first_of_process; /* what its holders' places count from */
    uint32_t end_of_process;
    enum verdict verdict;
    bool endless;  /* its wait cannot end */
    bool leaked;   /* endless, but it holds up neither the main task nor a lock */
    uint32_t next; /* the holder that its chain goes on to, or PROFILE_NONE */
    uint32_t root; /* where a blocked task's chain ends, or meets a cycle */
    bool holds_up; /* it is the root of another */
};

/* Tasks with the same stack, state, origin and verdict. */
struct task_group {
    struct task_indexes members;
};

struct hang_tasks {
    ARRAY(struct hang_task) all;
    size_t count, blocked, active, leaked, internal;
    ARRAY(struct task_indexes) cycles; /* each waits for the next, and the last for the first */
    ARRAY(struct task_group) groups;   /* the suspicious first, the runtime's own last */
    /* VERDICT_IDLE with none. It is the whole verdict where it is graver than the threads'. */
    enum verdict verdict;
    enum certainty certainty;
    uint32_t recording; /* PROFILE_NONE for all */
};

static inline bool hang_tasks_cover(const struct hang_tasks *tasks,
                                    const struct profile_process *process)
{
    return !process->outdated &&
           (tasks->recording == PROFILE_NONE || process->recording == tasks->recording);
}

void hang_tasks_init(struct hang_tasks *tasks, const struct profile *profile, uint32_t recording);
void hang_tasks_deinit(struct hang_tasks *tasks);

/* NULL if the record names a place that the list does not have. */
const struct hang_task *task_holder(const struct hang_tasks *tasks, const struct hang_task *task,
                                    size_t index);
/* The innermost frame outside the language's library, or NULL. */
const struct profile_frame *task_own_frame(const struct profile *profile, uint32_t stack);

static inline const struct hang_task *task_group_first(const struct hang_tasks *tasks,
                                                       const struct task_group *group)
{
    return &tasks->all.items[group->members.items[0]];
}

static inline bool task_wants_lock(const struct hang_task *task)
{
    return task->record->waits && wait_kind_is_lock(task->record->kind);
}
