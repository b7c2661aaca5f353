/* The parts of the hang report that only a fleet has. */
#pragma once

#include "report/analysis/fleet.h"
#include "report/text/json.h"
#include "report/view/view.h"

/* What is missing, cut or unreadable, a line for each kind. */
void fleet_print_gaps(const struct view_context *context, const struct hang *hang);
/* What was judged, and then the processes in groups. */
void fleet_print_groups(const struct view_context *context, const struct hang *hang);
/* The keys that a fleet adds to the report's object. */
void fleet_write_json(struct json *json, const struct hang *hang, const struct profile *profile);
