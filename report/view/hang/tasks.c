#include "report/view/hang/tasks.h"

void tasks_print_findings(const struct view_context *context __attribute__((unused)),
                          const struct hang_tasks *tasks __attribute__((unused)))
{
}

void tasks_print_groups(const struct view_context *context __attribute__((unused)),
                        const struct hang_tasks *tasks __attribute__((unused)))
{
}

void tasks_write_json(struct json *json __attribute__((unused)),
                      const struct hang_tasks *tasks __attribute__((unused)),
                      const struct profile *profile __attribute__((unused)))
{
}
