/* Where the report goes. A file takes the place of the old one only when it is whole. */
#pragma once

#include "base/error.h"
#include "base/path_walk.h"

struct destination {
    FILE *out;
    const char *path;    /* NULL for stdout */
    struct path_end end; /* its directory is -1 unless a file is to be replaced */
    char *temporary;     /* the new file's name meanwhile; NULL while it has none */
};

#define DESTINATION_INIT    \
    {                       \
        .end.directory = -1 \
    }

/* A NULL path is stdout. `mode` is for a new file; an old one keeps its own, less what mode lacks.
 */
MUST_CHECK struct error *destination_open(struct destination *destination, const char *path,
                                          mode_t mode);
MUST_CHECK struct error *destination_commit(struct destination *destination);
/* Without a commit, drops what was written to a file. */
void destination_deinit(struct destination *destination);
