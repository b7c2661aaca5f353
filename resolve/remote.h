/* Downloads from debuginfod servers. The library is loaded at the first request: it brings some
 * thirty others, which would slow every start. */
#pragma once

enum remote_file { REMOTE_EXECUTABLE, REMOTE_DEBUG_FILE, REMOTE_SOURCE };

struct remote;

/* NULL if DEBUGINFOD_URLS names no server. The other functions accept NULL. */
struct remote *remote_create(void);
void remote_destroy(struct remote *remote);

/* Returns a new string, the path of the file in the client's cache, or NULL. `name` is the path of
 * the source file or, for the progress line, of the module. Once the servers have failed to answer
 * it warns, and from then on looks only in the cache. */
char *remote_fetch(struct remote *remote, enum remote_file kind, const char *build_id,
                   const char *name);
