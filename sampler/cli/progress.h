/* What psample says of its own work: the status line, and the figures at the end. */
#pragma once

#include "sampler/common/control.h"
#include "sampler/rounds/targets.h"

void progress_show(const struct settings *settings, const struct control *control, int64_t elapsed);
/* path is NULL when no recording was kept. */
void progress_conclude(const struct settings *settings, const struct control *control,
                       const struct pause_totals *pauses, int64_t elapsed, const char *path);
