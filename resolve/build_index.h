/* The ELF files below some directories, by build-id, whatever they are called. */
#pragma once

#include "base/arena.h"
#include "base/array.h"

#include <stdbool.h>

enum { BUILD_INDEX_ENTRY_LIMIT = 20000 }; /* files and folders, for each directory */

struct indexed_build {
    const char *build_id, *path;
    bool debug_only;
};

/* A zeroed one is empty. */
struct build_index {
    struct arena strings;
    ARRAY(struct indexed_build) files;
};

/* Symbolic links to folders are not followed, unless `directory` is one. It may be a file.
 * False if it stopped at the limit. */
bool build_index_add(struct build_index *index, const char *directory);
void build_index_deinit(struct build_index *index);
