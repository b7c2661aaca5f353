/* The TCP connections of a process, by which a report joins its waits to those of other hosts. */
#pragma once

#include "format/record.h"
#include "sampler/inspect/wait/host_cache.h"

/* One moment's look at several processes. A zeroed one is empty. */
struct connection_survey {
    struct host_cache tables;
};

void connection_survey_deinit(struct connection_survey *survey);
/* Sends a record for each connection, and returns `beside_fabric`. The target has a host view, and
 * the sink never fails. */
bool connection_survey_run(struct connection_survey *survey, const struct target *process,
                           struct record_sink sink);
