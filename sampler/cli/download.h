/* Has psample-resolve ask debuginfod for a core's binaries, so that psample itself uses no network.
 */
#pragma once

#include "sampler/target/core/binaries.h"

/* For those with a build-id that were not found. Does nothing unless DEBUGINFOD_URLS is set. */
void download_binaries(struct core_binaries *binaries, const struct core_file *core);
