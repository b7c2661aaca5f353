/* The first part of the hang report: the verdict, and the few threads that account for it. */
#pragma once

#include "report/analysis/hang.h"
#include "report/view/print.h"

void hang_print_verdict(const struct view_context *context, const struct hang *hang);
enum style verdict_style(enum verdict verdict);
