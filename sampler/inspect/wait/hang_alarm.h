/* When --until-hang fires. */
#pragma once

#include "sampler/common/settings.h"
#include "sampler/inspect/wait/graph.h"
#include "sampler/inspect/wait/symptoms.h"

/* Judges the observer's threads by the report's rules, taking as stuck only what has lasted for the
 * time that was asked for. */
bool hang_alarm_is_due(const struct wait_graph *graph, const struct symptom_watch *symptoms,
                       const struct hang_settings *settings, int64_t now);
