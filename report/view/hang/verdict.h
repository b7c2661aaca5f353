/* The first part of the hang report: the verdict, and the few threads that account for it. */
#pragma once

#include "report/text/hang.h"
#include "report/view/view.h"

void hang_print_verdict(const struct view_context *context, const struct hang *hang);
enum style verdict_style(enum verdict verdict);
