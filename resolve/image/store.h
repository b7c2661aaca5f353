/* The build-id store, where the recorder saves binaries that would be gone by the time of the
 * report. Its layout is that of a debuginfod client cache: STORE/BUILD-ID/executable and
 * STORE/BUILD-ID/debuginfo. Any program can claim any build-id, so nothing there is replaced: files
 * that differ from those go into STORE/BUILD-ID/COPY/, where a recording gives the number COPY. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STORE_EXECUTABLE "executable"
#define STORE_DEBUG_FILE "debuginfo"

/* A new string: $XDG_CACHE_HOME/psample/store, or ~/.cache/psample/store. NULL with no home. */
char *store_default_directory(void);

/* Lower-case hex of 2 to IMAGE_BUILD_ID_LIMIT bytes, and so safe in a path. */
bool build_id_is_valid(const char *build_id);
/* A new string of lower-case hex. */
char *build_id_from_bytes(const uint8_t *bytes, size_t size);

/* A new string: the name of a file's folder in the store. It is the build-id or, where that is NULL
 * or not valid, is made of the file's size and time (Unix nanoseconds) and a hash of its path. The
 * copy need not keep the time. */
char *store_key(const char *build_id, const char *path, uint64_t size, int64_t modified);
/* A new string: the folder for files that differ from those in `folder`. */
char *store_copy_folder(const char *folder, uint64_t copy);

/* A new string: what an ELF file is called that lies at an offset inside another. */
char *member_path(const char *path, uint64_t offset);
