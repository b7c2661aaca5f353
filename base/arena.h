/* Many small allocations that are freed together. A zeroed arena is empty. */
#pragma once

#include "base/memory.h"

struct arena {
    struct arena_block *blocks;
    char *next;
    size_t left;
};

void arena_deinit(struct arena *arena);
/* Aligned to 8 bytes, not zeroed. */
NEVER_NULL void *arena_alloc(struct arena *arena, size_t size);
/* The copy is followed by a NUL. */
NEVER_NULL void *arena_copy(struct arena *arena, const void *bytes, size_t size);
/* NULL stays NULL. */
char *arena_strdup(struct arena *arena, const char *text);
