/* Names for addresses in files: those that the recording carries, or else the resolver's. */
#pragma once

#include "report/model/tail_frames.h"

/* Start with the first three set and the rest zero. */
struct binaries {
    struct frame_catalog *catalog;
    struct resolver *resolver;
    bool reads_ahead;

    ARRAY(struct binary) by_module;
    struct interner placement_keys; /* each key is a struct placement */
    ARRAY(uint64_t) biases;         /* by placement, once it is known */
    ARRAY(bool) bias_known;
    struct interner site_keys;
    ARRAY(uint32_t) site_locations;

    struct interner carried_keys, carried_module_keys;
    ARRAY(struct carried_site) carried_sites;
    ARRAY(struct carried_module) carried_modules;
    ARRAY(struct named_frame) carried_frames, scratch;
    uint32_t open_site_plus_one; /* whose outermost frame has not come yet */
    struct tail_frames tails;
};

void binaries_deinit(struct binaries *binaries);

void binaries_add_image(struct binaries *binaries, const struct image_record *image);
MUST_CHECK struct error *binaries_add_symbol(struct binaries *binaries,
                                             const struct symbol_record *symbol);
void binaries_add_source(struct binaries *binaries, const struct symbol_source_record *source);

/* Tells of one more path where the file with that build-id may be. */
void binaries_offer_path(struct binaries *binaries, const struct mapping_record *record);
/* A number for this part of this file at this address; PROFILE_NONE if no file is mapped. */
uint32_t binaries_place(struct binaries *binaries, const struct mapping_record *record,
                        enum machine machine);
/* The location for a runtime address in a placement. */
uint32_t binaries_locate(struct binaries *binaries, uint32_t placement_id, uint64_t address,
                         bool is_return);
/* NULL unless the number is that of a placement of code. It opens nothing. */
struct resolved_module *binaries_code_module(struct binaries *binaries, uint32_t placement_id);
/* Each completes the site of a recovered frame: by its address, or by a module's key and the offset
 * that the site has. */
bool binaries_locate_tail_call(struct binaries *binaries, struct resolved_module *resolved,
                               uint64_t address, struct profile_site *site);
bool binaries_locate_carried_tail_call(struct binaries *binaries, const char *module_key,
                                       struct profile_site *site);
/* "symbol+0x8" for a runtime address in or just past a placement, or NULL. The caller frees it. */
char *binaries_data_name(struct binaries *binaries, uint32_t placement_id, uint64_t address);
/* Fills in where each module's names came from. */
void binaries_finish(struct binaries *binaries);
