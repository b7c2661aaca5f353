/* One line of /proc/PID/maps. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

struct mapping {
    uint64_t start, end, offset, inode;
    uint32_t device_major, device_minor;
    bool readable, writable, executable, shared;
    bool deleted;     /* the path was followed by " (deleted)" */
    const char *path; /* "" when anonymous; "[vdso]" and the like when special */
};

/* The line has no newline. It is changed in place, and path points into it. On failure *cause says
 * what is wrong. */
bool mapping_parse(char *line, struct mapping *mapping, const char **cause);
/* Parses the next good line of a text in the same way. False after the last. */
bool mapping_parse_next(char **cursor, struct mapping *mapping);
/* As the kernel prints it, with no newline. */
void mapping_format(const struct mapping *mapping, struct buffer *out);

static inline bool mapping_has_file(const struct mapping *mapping)
{
    return mapping->path[0] == '/';
}
