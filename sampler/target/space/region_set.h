/* The executable mappings of one process, kept in step with the kernel at a bounded cost. */
#pragma once

#include "sampler/target/space/code.h"
#include "sampler/target/space/listing.h"

enum { COMPARED_PAGE_SLOTS = 32 };

struct region_set {
    struct module_cache *cache;
    struct mapper mapper;
    pid_t pid;
    ARRAY(struct region *) present; /* by address */
    ARRAY(struct region *) former;  /* in the order in which they were found gone */
    struct region *last_found;
    int64_t listed;             /* the Unix time of the last full listing; 0 before the first */
    int64_t listing_cost;       /* the processor time that the last one took */
    int64_t listing_debt;       /* the Unix time until which listings have used up their share */
    int64_t sampled_file_left;  /* when a file with samples in it was last found gone */
    int64_t origin_search_debt; /* as listing_debt, for the search for moved code */
    struct compared_page {
        uint64_t region_id, page;
        int64_t time;
    } compared[COMPARED_PAGE_SLOTS]; /* of moved code, found to be the file's at that time */
    bool is_gone;
};

void region_set_deinit(struct region_set *set);

/* Takes the region, in place of those that it overlaps. */
void region_set_insert(struct region_set *set, struct region *region);
/* Takes a listing of all mappings as the truth for its time. */
void region_set_apply(struct region_set *set, const struct listing *listing);
/* Lists all mappings anew, unless that has cost too much of late. Returns whether it did. */
bool region_set_refresh(struct region_set *set);
/* What was at the address at a Unix time that has just passed. */
struct code_lookup region_set_find(struct region_set *set, uint64_t address, int64_t time,
                                   bool is_likely);
/* Destroys the former regions that no snapshot from this time on can have seen. */
void region_set_tidy(struct region_set *set, int64_t time);

/* Sends a mapping of the region's file, which replaces what it overlaps for a reader. */
void region_set_send(struct region_set *set, const struct region *region,
                     const struct mapping *mapping);
/* Tells the reader that a region that was sent is gone. */
void region_set_withdraw(struct region_set *set, struct region *region);
/* Saves the file of a sampled region, if a report would not find it. */
void region_set_preserve(struct region_set *set, struct region *region);
