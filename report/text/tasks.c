#include "report/text/tasks.h"

void tasks_headline(const struct hang_tasks *tasks,
                    const struct profile *profile __attribute__((unused)), struct buffer *out)
{
    buffer_printf(out, "%zu tasks", tasks->count);
}
