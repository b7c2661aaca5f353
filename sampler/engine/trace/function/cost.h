/* Measures what probes add to one call, in a short-lived child that calls an empty function. Each
 * gives nanoseconds, or 0 if it could not tell. */
#pragma once

#include "sampler/engine/host/probes.h"
#include "sampler/engine/trace/function/uprobe_events.h"

/* Before any target is attached. It gives 0 too for a kind that does not trap as it should. */
int64_t probe_cost_of_breakpoints(const struct breakpoint_kind *kind);

enum { COST_PLACE_COUNT = 2 };
/* The empty function's entry and return. They share a descriptor, which the caller closes. */
bool probe_cost_places(struct uprobe_place places[COST_PLACE_COUNT]);
/* Once the places are in one of the events. */
int64_t probe_cost_of_uprobes(struct uprobe_events *events);
