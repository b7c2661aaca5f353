/* Which threads a hang is about, and the verdict on each. */
#pragma once

#include "report/analysis/hang.h"

/* Fills in the threads and the cycles, and says which recordings they are of. */
void hang_judge_threads(struct hang *hang, const struct profile *profile);
void hang_release_threads(struct hang *hang);
