/* The frames that tail calls took out from between two frames of a stack: those that the recording
 * carries, or else the resolver's. */
#pragma once

#include "report/model/catalog.h"
#include "report/model/range_map.h"

struct binaries;

/* A zeroed one is empty. */
struct tail_frames {
    ARRAY(struct tail_end) ends;  /* by location */
    struct interner pair_keys;    /* of two locations */
    ARRAY(struct tail_run) pairs; /* in `locations` */
    ARRAY(uint32_t) locations;
    struct interner carried_keys;
    ARRAY(struct carried_tail_call) carried;
};

void tail_frames_deinit(struct tail_frames *tails);
void tail_frames_add_symbol(struct binaries *binaries, const struct symbol_record *symbol);
/* Where the code around a location that the resolver named begins. */
void tail_frames_note_function(struct tail_frames *tails, uint32_t location, uint64_t start);

/* Appends them, innermost first. `mappings` are the process's placements, and `caller` is a call.
 */
void tail_frames_append(struct binaries *binaries, const struct range_map *mappings,
                        uint32_t callee, uint32_t caller, stack_entries *entries);
