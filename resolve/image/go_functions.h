/* The table of functions that the Go runtime needs, and that stripping therefore leaves. */
#pragma once

#include "resolve/image/image.h"

/* False if the image has no table from Go 1.18 or later. */
bool go_functions_for_each(struct image *image,
                           void (*visit)(void *context, const char *name, uint64_t address,
                                         uint64_t size),
                           void *context);
