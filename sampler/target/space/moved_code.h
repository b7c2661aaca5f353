/* A program can put a copy of its code in place of the file's mapping, usually to have it on huge
 * pages. The kernel then shows no file there, but the rest of the file is still mapped after it. */
#pragma once

#include "sampler/target/space/listing.h"
#include "sampler/target/space/region.h"

typedef ARRAY(struct region *) region_list;

/* Whether the mapping of a file that comes next after a region could be of the same program. */
bool moved_code_may_precede(const struct region *region, const struct mapping *next);

enum moved_code_outcome {
    MOVED_CODE_NONE,      /* the file has no code at these addresses */
    MOVED_CODE_DIFFERENT, /* it has, but other bytes are there */
    MOVED_CODE_FOUND,
};

/* With MOVED_CODE_FOUND, adds new regions that together cover a region with no module: those that
 * have the bytes of the file behind `next` as if it were mapped there, and anonymous ones. */
enum moved_code_outcome moved_code_split(struct module_cache *cache, const struct mapper *mapper,
                                         const struct region *region, const struct mapping *next,
                                         region_list *parts);

/* Whether a moved region still has the file's bytes in the page around an address. */
bool moved_code_is_at(const struct region *region, const struct target *process, uint64_t address);
