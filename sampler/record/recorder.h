/* The recording thread: turns what the pipeline brings into the text of a recording. */
#pragma once

#include "sampler/common/control.h"
#include "sampler/record/output/output.h"
#include "sampler/record/pipeline.h"

/* Runs until PARCEL_END, then finishes the output. After an error it asks for the end, and drops
 * what comes until then. */
MUST_CHECK struct error *recorder_run(const struct settings *settings, struct pipeline *pipeline,
                                      struct output *output, struct control *control);
