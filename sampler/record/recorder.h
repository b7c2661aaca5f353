/* The recording thread: turns what the pipeline brings into the text of a recording. */
#pragma once

#include "sampler/common/control.h"
#include "sampler/record/output/output.h"
#include "sampler/record/stacks.h"

struct recorder_host {
    const struct settings *settings;
    struct pipeline *pipeline;
    struct output *output;
    struct control *control;
    struct header_record method;   /* its engine, event, interval, period and source */
    blocked_stopper *stop_blocked; /* NULL where no thread may be stopped */
};

/* Runs until ITEM_END, then finishes the output. After an error it asks for the end, and drops
 * what comes until then. */
MUST_CHECK struct error *recorder_run(const struct recorder_host *host);
