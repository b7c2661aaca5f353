/* What a process's language runtime means for the verdict. */
#pragma once

#include "report/analysis/hang.h"

/* Whether its threads only carry tasks, so that the tasks say what it waits for. An event loop's
 * tasks all live in one thread, beside ordinary ones. */
bool hang_runtime_schedules_tasks(const struct profile_process *process);

/* That of the first target that has one, by its record or else by the code on its stacks. */
struct unseen_runtime hang_find_unseen_runtime(const struct hang *hang,
                                               const struct profile *profile);
