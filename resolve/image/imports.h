/* The words of an image that the dynamic linker sets to the address of a symbol, as in the GOT. */
#pragma once

#include "resolve/image/image.h"

struct import {
    uint64_t slot;
    const char *name;
    uint64_t own_definition; /* its address, if this image defines it too; else 0 */
};

void imports_for_each(struct image *image,
                      void (*visit)(void *context, const struct import *import), void *context);
