/* Opening files whose paths cannot be trusted. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* Opens a regular file for reading, relative to a directory or AT_FDCWD. A FIFO or a device is
 * never opened. Returns -1 with errno set: EINVAL for a file that is not regular. */
int file_open_regular(int directory, const char *path);

/* The same, with the path and every link on it resolved as if `root` were "/". */
int file_open_in_root(int root, const char *path);

/* Appends what is left of the file. False with errno set: EFBIG past `limit` bytes. */
bool file_read_all(int fd, size_t limit, struct buffer *out);
/* Replaces the buffer's contents by a regular file, such as one in /proc. */
bool file_read_at(int directory, const char *path, size_t limit, struct buffer *out);

/* False with errno set. */
bool file_write_all(int fd, const void *bytes, size_t size);

/* Opens a file for writing, empty. A new file gets `mode`; an existing regular one loses the
 * permissions that `mode` lacks. A path through another user's link is refused. */
MUST_CHECK struct error *file_create(const char *path, mode_t mode, int *fd);

/* Creates a directory and its parents, refusing another user's link, and opens it with O_PATH. */
MUST_CHECK struct error *file_make_directories(const char *path, mode_t mode, int *fd);
