/* The lines that open a summary. Each appends its text, if it has any; none is yet safe for a
 * terminal. */
#pragma once

#include "base/buffer.h"
#include "report/analysis/summary.h"

void overview_target(const struct profile *profile, const struct summary *summary,
                     struct buffer *line);
void overview_method(const struct profile *profile, struct buffer *line);
void overview_cpu_waits(const struct summary *summary, struct buffer *line);
void overview_samples(const struct profile *profile, const struct summary *summary,
                      struct buffer *line);
void overview_trace(const struct profile *profile, struct buffer *line);
