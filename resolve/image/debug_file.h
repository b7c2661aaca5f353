/* Finds an image's separate debug file on local disks. */
#pragma once

#include "resolve/image/image.h"

/* In the reason for refusing a file that is sound but does not match. */
#define ANOTHER_BUILD "is from another build"

struct debug_search {
    int root;                       /* a directory that stands for "/"; -1 for our own */
    const char *path;               /* of the image under root, for .gnu_debuglink; may be NULL */
    const char *const *directories; /* ours, not under root; tried before /usr/lib/debug */
    size_t directory_count;
};

/* Tries each debug directory by build-id, then each .gnu_debuglink location. A file counts only if
 * its build-id matches or, where one of the two has none, its CRC. NULL if there is none; then
 * *rejected, unless NULL, may be set to a new string that says which file was refused and why. */
struct image *debug_file_find(const struct image *image, const struct debug_search *search,
                              char **rejected);

/* Opens a path under a root directory, or -1 for our own. NULL, with *rejected set as above unless
 * the file is simply not there, if it is no ELF file or its build-id is not `build_id`. A NULL
 * build_id accepts any. */
struct image *debug_file_open(int root, const char *path, const char *build_id, char **rejected);
/* The same for an ELF file at an offset inside that file. */
struct image *debug_file_open_member(int root, const char *path, uint64_t offset,
                                     const char *build_id, char **rejected);
