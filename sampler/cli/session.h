/* One recording from start to end, on the worker's main thread: it starts the other threads,
 * follows the supervisor's orders and speaks to the user. */
#pragma once

#include "format/verdict.h"
#include "sampler/common/settings.h"
#include "sampler/target/live/process.h"

/* `handles` has one for each of the settings' pids, and is emptied. Returns only in the worker. */
MUST_CHECK struct error *session_run(const struct settings *settings, struct target **handles,
                                     int *exit_status);
