/* The names that a JIT publishes in /tmp/perf-PID.map, a line each: START SIZE NAME, in hex. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#define JIT_MAP_PATH_FORMAT "/tmp/perf-%d.map"
#define JIT_MAP_SIZE_LIMIT (UINT64_C(1) << 30)

/* Takes a line without its newline, and ends it there with a NUL. Returns the name, which points
 * into the line, or NULL if the line is malformed. */
const char *jit_map_parse_line(char *line, size_t length, uint64_t *start, uint64_t *size);
/* Whether an earlier process with the same pid left the file. The ticks are from /proc/PID/stat. */
bool jit_map_is_stale(const struct stat *file, uint64_t start_ticks);
/* Whether a process of this user can have written it. */
bool jit_map_is_trusted(const struct stat *file, uid_t user);
