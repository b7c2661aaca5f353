#pragma once

#include "sampler/rounds/targets.h"

/* Under Yama a child can allow psample in only after it was born, so a process that could not be
 * read is tried again for a while. For each round; `now` is monotonic. */
void refusals_retry(struct targets *targets, int64_t now);
