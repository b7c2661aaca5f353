#pragma once

#include "base/error.h"
#include "sampler/common/settings.h"

/* The settings point into argv. Call settings_deinit after an error too. */
MUST_CHECK struct error *command_line_read(int argc, char **argv, struct settings *settings);
void settings_deinit(struct settings *settings);
