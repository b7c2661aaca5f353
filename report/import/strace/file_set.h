/* The files of strace -ff: PREFIX.TID for each thread. */
#pragma once

#include "base/array.h"
#include "report/import/strace/log.h"

struct strace_paths {
    ARRAY(char *) paths;
};

void strace_paths_deinit(struct strace_paths *set);

/* The id that ends the path, perhaps before .gz or .zst, or 0. Sets the length of the prefix. */
pid_t strace_path_thread(const char *path, size_t *prefix_length);
bool strace_paths_share_prefix(const char *path, const char *other);
/* Adds the files named PREFIX.TID, or every such file of a directory, each set's together. */
void strace_paths_find(struct strace_paths *set, const char *prefix, bool is_directory);

/* Reads the files of one set as one log, in order of time. */
MUST_CHECK struct error *strace_read_set(struct strace_log *log, char *const *paths, size_t count);
