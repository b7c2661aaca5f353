/* The command line of psample-report. */
#pragma once

#include "base/error.h"
#include "report/common/settings.h"

/* --help and --version print and exit. Call report_settings_deinit whatever the result. */
MUST_CHECK struct error *report_settings_parse(struct report_settings *settings, int argc,
                                               char **argv);
void report_settings_deinit(struct report_settings *settings);
