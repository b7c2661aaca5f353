/* The sentences about tasks. None is yet safe for a terminal. */
#pragma once

#include "base/buffer.h"
#include "report/analysis/hang_tasks.h"

/* Appends one sentence with no full stop, for a verdict that the tasks decide. */
void tasks_headline(const struct hang_tasks *tasks, const struct profile *profile,
                    struct buffer *out);
