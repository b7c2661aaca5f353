/* The descriptors that a recording is written to: a file, a pipe, a device or stdout. */
#pragma once

#include "base/error.h"

#include <stdatomic.h>

enum { RECORDING_MODE = 0600 };

/* Checks that the path can be written, and changes nothing there. What is not a regular file is
 * opened, for a FIFO once it has a reader; otherwise *fd is -1. */
MUST_CHECK struct error *destination_probe(const char *path, const atomic_bool *give_up, int *fd);

/* Waits for a slow reader until *give_up is set, and then for a second at a time. */
MUST_CHECK struct error *destination_write(int fd, const char *name, const atomic_bool *give_up,
                                           const char *bytes, size_t size);
