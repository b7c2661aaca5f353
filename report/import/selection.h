/* --skip and --max-traces. */
#pragma once

#include "report/import/import.h"

/* Counts one more trace or log, and says whether it is to be read. */
static inline bool import_takes_trace(const struct import_source *source)
{
    uint64_t index = (*source->traces_seen)++, skip = source->settings->skip_traces;
    return index >= skip && index - skip < source->settings->max_traces;
}
