/* Lines for the user on stderr, from any thread. Each is prefixed with the program's name and made
 * safe for a terminal, so names from a target may be passed as they are. No newline is needed. */
#pragma once

#include "base/memory.h"
#include <stdbool.h>

#include <sys/types.h>

enum verbosity { VERBOSITY_QUIET, VERBOSITY_NORMAL, VERBOSITY_VERBOSE };

bool message_is_verbose(void);
void message_set_verbosity(enum verbosity verbosity);

PRINTF_LIKE(1) void message_error(const char *format, ...);
/* Shown even when quiet. */
PRINTF_LIKE(1) void message_warning(const char *format, ...);
PRINTF_LIKE(1) void message_info(const char *format, ...);
PRINTF_LIKE(1) void message_verbose(const char *format, ...);

/* A line that the next message overwrites. Shown only on a terminal whose foreground job this is,
 * and at most ten times a second. */
PRINTF_LIKE(1) void message_status(const char *format, ...);
void message_status_clear(void);
