/* --dump --core: feeds a core's threads to the recorder as one round of samples. */
#pragma once

#include "base/error.h"
#include "sampler/common/settings.h"

MUST_CHECK struct error *core_dump_run(const struct settings *settings, int *exit_status);
