#include "report/analysis/hang_tasks.h"

void hang_tasks_init(struct hang_tasks *tasks, const struct profile *profile, uint32_t recording)
{
    *tasks = (struct hang_tasks){.verdict = VERDICT_IDLE};
    ARRAY_FOR_EACH(process, &profile->processes) {
        if (process->recording == recording && !process->related)
            tasks->count += process->task_list.tasks.count;
    }
}

void hang_tasks_deinit(struct hang_tasks *tasks __attribute__((unused)))
{
}
