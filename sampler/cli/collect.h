/* --collect: one host's part of a collection. A launcher ends every host's psample when one fails,
 * so what goes wrong with a target is written into the recording, and is no error. */
#pragma once

#include "base/error.h"
#include "sampler/common/settings.h"
#include "sampler/target/target.h"

typedef ARRAY(struct target *) target_array;

/* Owns what it puts into the settings. A zeroed one is empty. */
struct collection {
    struct buffer path, left_out;
};

void collection_deinit(struct collection *collection);
/* Opens every process that the settings name, leaves their pids there, and names the file. */
MUST_CHECK struct error *collection_prepare(struct collection *collection,
                                            struct settings *settings, target_array *handles);
/* The recording of a host that has no such process. */
MUST_CHECK struct error *collection_write_empty(const struct settings *settings);
