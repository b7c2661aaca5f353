/* The last resort for a file that cannot be opened: put it together from what was loaded. */
#pragma once

#include "format/maps.h"
#include "sampler/target/target.h"

struct rebuild_limits {
    size_t memory;
    bool resident_only; /* the file's file system could hang, so no page may be brought in */
};

struct rebuilt_image {
    uint8_t *bytes; /* from malloc */
    size_t size;
    size_t used;         /* the rest is zeros that take no memory */
    uint64_t elf_offset; /* where it starts in the mapped file */
};

enum rebuild_outcome { REBUILD_DONE, REBUILD_FAILED, REBUILD_TOO_LARGE };

/* Makes an ELF image that has the code, unwind tables and dynamic symbols of the file behind a
 * mapping. It has no sections, and none of the process's data. */
enum rebuild_outcome rebuild_image(const struct target *process, const struct mapping *mapping,
                                   struct rebuild_limits limits, struct rebuilt_image *out);
