/* What a picture or an export calls the profile. Not yet safe for a terminal; the caller frees. */
#pragma once

#include "report/model/profile.h"

/* "nginx (5 processes)", "redis-server (pid 4242)", or else the name of the input. */
char *caption_title(const struct profile *profile);
/* "wall clock, every 10.1 ms", "page-faults, every 1,000"; "" when the input does not say. */
char *caption_sampling(const struct profile *profile);
