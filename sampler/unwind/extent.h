/* The code that can run in the frame of one call: the function's own, and all that it jumps to. */
#pragma once

#include "base/intern.h"
#include "resolve/image/decoder.h"
#include "resolve/image/image.h"

struct code_range {
    uint64_t start, end;
};

struct extent {
    const struct code_range *ranges;
    size_t range_count;
    const uint64_t *return_addresses; /* of its direct calls */
    size_t call_count;
    bool is_open; /* there may be more, as after a jump through a pointer */
};

const struct extent *extent_find(struct image *image, struct decoder *decoder, uint64_t entry,
                                 struct arena *storage);
bool extent_contains(const struct extent *extent, uint64_t address);
