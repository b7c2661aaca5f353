/* A terminal taken over by a live view. A thread of its own watches the keyboard and the signals,
 * so the terminal is put back even while the view waits for input: q, Ctrl-C and SIGTERM end the
 * program with status 0, and Ctrl-Z suspends it. */
#pragma once

#include "base/error.h"

struct terminal;

MUST_CHECK struct error *terminal_create(int fd, struct terminal **terminal);
/* Puts the terminal back as it was. Accepts NULL. */
void terminal_destroy(struct terminal *terminal);

void terminal_size(const struct terminal *terminal, unsigned *columns, unsigned *rows);
/* Replaces the screen by these lines, unless the user has paused it with the space bar. */
void terminal_show(struct terminal *terminal, const char *lines);
