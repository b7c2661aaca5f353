/* One executable mapping of a process, or a part of one. */
#pragma once

#include "sampler/target/space/locate.h"

struct region {
    struct mapping mapping;
    struct mapping listed; /* the kernel's mapping that this is all or a part of; it has no path */
    uint64_t id;           /* never used again */
    struct module *module; /* NULL for code that is in no ELF image that we could get */
    uint64_t bias;
    uint8_t build_id[BUILD_ID_LIMIT];
    size_t build_id_size;

    /* Unix times: when it was first and last seen to be there, and when it was found gone. */
    int64_t first_seen, last_seen, found_gone;
    int64_t last_asked; /* when the kernel was last asked about it in spite of its witness */
    bool is_posted;     /* an engine reports changes here as they happen */
    bool has_witness;   /* its build-id can be read from the process */
    bool is_moved;      /* a copy of the file's code in other memory; see moved_code.h */
    int64_t next_origin_search; /* with no module: the Unix time to see whether it is such a copy */
    bool sent;
    uint64_t segments_sent; /* a bit for each data segment */
    bool sampled, preserved;
    char path[];
};

/* `build_id` may be empty. */
struct region *region_create(struct module_cache *cache, const struct mapper *mapper,
                             const struct mapping *mapping, struct bytes build_id);
/* A part of a region: code moved from the file of the region `origin`, or with NULL anonymous. */
struct region *region_create_part(struct module_cache *cache, const struct region *whole,
                                  const struct region *origin, uint64_t start, uint64_t end);
/* For a child of fork. */
struct region *region_copy(struct module_cache *cache, const struct region *region);
void region_destroy(struct module_cache *cache, struct region *region);

/* Sends a record for the region's own mapping, or for another part of its file. */
void region_send(struct module_cache *cache, pid_t pid, const struct region *region,
                 const struct mapping *mapping);
/* The mapping of the static data of the region's file, if that is what is at the address. */
bool region_data_mapping(const struct region *region, uint64_t address, struct mapping *mapping,
                         unsigned *segment);

static inline bool region_contains(const struct region *region, uint64_t address)
{
    return address >= region->mapping.start && address < region->mapping.end;
}

static inline bool region_overlaps(const struct region *region, const struct mapping *mapping)
{
    return region->mapping.start < mapping->end && mapping->start < region->mapping.end;
}
