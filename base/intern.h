/* Gives each distinct string of bytes a dense id, counted from 0. With an ARRAY indexed by that id
 * it is a map that only grows; tables that also delete use base/hash.h. A zeroed one is empty. */
#pragma once

#include "base/arena.h"
#include "base/array.h"

#include <stdbool.h>
#include <stdint.h>

#define INTERN_NONE UINT32_MAX

struct interned {
    const void *bytes; /* never moves; aligned to 8 and followed by a NUL */
    size_t size;
};

struct interner {
    ARRAY(struct interned) entries; /* by id */
    struct intern_slot *slots;
    size_t slot_count;
    struct arena storage;
};

void interner_deinit(struct interner *interner);
/* Sets *added, unless it is NULL, to whether the key is new. A struct key must have no padding. */
uint32_t intern(struct interner *interner, const void *bytes, size_t size, bool *added);
/* INTERN_NONE for a key that was never interned. */
uint32_t intern_find(const struct interner *interner, const void *bytes, size_t size);
/* The one stored copy of the text, so that equal strings have equal pointers. NULL stays NULL. */
const char *intern_string(struct interner *interner, const char *text);
