/* Finds an image's separate debug file on local disks. */
#pragma once

#include "resolve/image/image.h"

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
/* The same for a binary that is not at hand. */
struct image *debug_file_find_by_id(const char *build_id, const struct debug_search *search,
                                    char **rejected);
