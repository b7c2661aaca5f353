#pragma once

#include "report/analysis/summary.h"
#include "report/text/hang.h"
#include "report/view/view.h"

/* hang is NULL unless the profile shows one. */
void summary_print_json(const struct view_context *context, const struct summary *summary,
                        const struct hang *hang);
