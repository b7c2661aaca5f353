/* The debuginfod client's cache, in which an empty file records a miss. `kind` is "executable",
 * "debuginfo" or "source". */
#pragma once

/* A new string, the path of a file that was downloaded earlier, or NULL. */
char *remote_cache_find(const char *build_id, const char *kind);

/* So that the next lookup asks the servers again. `source` is the path of a source file, or NULL.
 */
void remote_cache_forget_miss(const char *build_id, const char *kind, const char *source);
