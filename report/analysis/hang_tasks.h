/* What the tasks of a recording's runtimes amount to. */
#pragma once

#include "report/analysis/verdict.h"
#include "report/model/profile.h"

struct hang_tasks {
    size_t count;
    /* VERDICT_IDLE with none. It is the whole verdict where it is graver than the threads'. */
    enum verdict verdict;
    enum certainty certainty;
};

void hang_tasks_init(struct hang_tasks *tasks, const struct profile *profile, uint32_t recording);
void hang_tasks_deinit(struct hang_tasks *tasks);
