/* The one round of a core file. */
#pragma once

#include "sampler/record/pipeline.h"
#include "sampler/target/core/core_target.h"

/* Posts a whole recording, from its start to its end. The snapshots hold little, since the unwinder
 * reads on from the core. */
void core_round_post(struct core_target *core, struct pipeline *pipeline);
