/* The tables of the summary. Each is a few lines, with a blank one before it. */
#pragma once

#include "report/analysis/summary.h"
#include "report/view/view.h"

/* The columns that the summary may fill. */
unsigned summary_width(const struct view_context *context);

void summary_print_threads(const struct view_context *context, const struct summary *summary);
void summary_print_functions(const struct view_context *context, const struct summary *summary);
void summary_print_stacks(const struct view_context *context, const struct summary *summary);
/* Of --diff. */
void summary_print_changes(const struct view_context *context);
