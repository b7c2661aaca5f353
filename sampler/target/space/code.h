/* What an unwinder asks of a space. Regions stay valid until the next space_begin_sample, or the
 * next call from space.h. */
#pragma once

#include "sampler/target/space/region.h"

/* Later lookups are about this Unix time. */
void space_begin_sample(struct space *space, int64_t time);

/* A snapshot is unwound a moment after it was taken. If the code at an address was found to have
 * changed since, the snapshot may have seen either. */
struct code_lookup {
    struct region *present; /* NULL for none */
    struct region *former;  /* NULL unless it may have been there still */
};

/* `is_likely` says that there should be code there, which is worth asking the kernel about. */
struct code_lookup space_find_code(struct space *space, uint64_t address, bool is_likely);

/* A frame of the sample is in this region: sends what a reader needs to name it. */
void space_use_region(struct space *space, struct region *region);
/* A frame of the sample is in no known code: makes sure that a reader gives it no name. */
void space_disown_address(struct space *space, uint64_t address);

/* Visits the regions that have a module and are newer than *last_id, until one gives true. */
void space_visit_new_modules(struct space *space, uint64_t *last_id,
                             bool (*visit)(void *context, const struct region *region),
                             void *context);

/* Whether libraries are being unloaded, and a listing is quick enough to make for every sample. */
bool space_wants_listings(const struct space *space);

/* NULL if there is none. */
const struct target *space_process(const struct space *space);
