/* Names for PLT entries, which have no symbols. */
#pragma once

#include "resolve/image/image.h"

struct plt_entry {
    uint64_t address, size;
    const char *name; /* of the function that it leads to; NULL for a local indirect function */
    uint64_t chooser; /* in that case, the address of its STT_GNU_IFUNC symbol */
};

void plt_for_each(struct image *image, void (*visit)(void *context, const struct plt_entry *entry),
                  void *context);
