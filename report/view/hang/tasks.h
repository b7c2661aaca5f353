/* The parts of the hang report that are about tasks. Each prints nothing if it has nothing to say.
 */
#pragma once

#include "report/analysis/hang_tasks.h"
#include "report/text/json.h"
#include "report/view/view.h"

/* Under the headline: the tasks that account for a hang, and those that have leaked. */
void tasks_print_findings(const struct view_context *context, const struct hang_tasks *tasks);
/* Every task, grouped by stack. */
void tasks_print_groups(const struct view_context *context, const struct hang_tasks *tasks);
/* The keys that tasks add to the report's object. */
void tasks_write_json(struct json *json, const struct hang_tasks *tasks,
                      const struct profile *profile);
