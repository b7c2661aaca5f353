/* What an emulated path has written. The target's own memory never changes. A zeroed one is empty.
 */
#pragma once

#include "sampler/inspect/locks/holders/emulator.h"

struct overlay_word {
    uint64_t address; /* a multiple of 8 */
    uint64_t written; /* a mask of bits */
    struct datum value;
};

struct overlay {
    ARRAY(struct overlay_word) words; /* by address */
};

void overlay_deinit(struct overlay *overlay);
struct overlay overlay_copy(const struct overlay *overlay);
void overlay_store(struct overlay *overlay, uint64_t address, unsigned size, struct datum value);
/* Returns a mask of the bits of *value that were written. The others are unknown. */
uint64_t overlay_load(const struct overlay *overlay, uint64_t address, unsigned size,
                      struct datum *value);
