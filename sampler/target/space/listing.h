/* Asks a target for its mappings: the executable ones, unless a function says otherwise. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "format/maps.h"
#include "sampler/target/target.h"

/* A zeroed one is empty. */
struct listing {
    ARRAY(struct mapping) mappings; /* by address */
    struct arena paths;
    int64_t time; /* Unix; set by listing_create */
};

void listing_deinit(struct listing *listing);
/* For the targets. The first copies the path. */
void listing_add(struct listing *listing, struct mapping mapping);
bool mapping_query_selects(struct mapping_query query, const struct mapping *mapping);

/* All of them, in whichever way the kernel offers. NULL if the process is gone. For any thread. */
struct listing *listing_create(const struct target *process);
void listing_destroy(struct listing *listing);
DEFINE_DESTROY(listing)

/* Those that overlap [start, end), by PROCMAP_QUERY. */
enum listing_outcome listing_query(const struct target *process, uint64_t start, uint64_t end,
                                   struct listing *listing);
/* All of them, from the text of the maps file, at a cost that grows with every mapping. */
enum listing_outcome listing_read(const struct target *process, struct listing *listing);

/* The first readable mapping of a file from an address on, if there is one. */
enum listing_outcome listing_query_next_file(const struct target *process, uint64_t address,
                                             struct listing *listing);
enum listing_outcome listing_read_next_file(const struct target *process, uint64_t address,
                                            struct listing *listing);

/* Whether a file that we have mapped has the same device and inode in our maps file. */
bool listing_names_our_file_so(const void *mapped_at, const struct mapping *theirs);

/* Whether both show the same part of the same file at the same place. */
bool listing_same_mapping(const struct mapping *a, const struct mapping *b);
