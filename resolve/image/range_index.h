/* Address ranges that may nest or overlap, searched by address. A zeroed one is empty. */
#pragma once

#include "base/array.h"

#include <stdint.h>

struct indexed_range {
    uint64_t start, end;
    uint32_t value;
    uint32_t outer; /* 1 + the index of the last earlier range that is open at `start`; else 0 */
};

struct range_index {
    ARRAY(struct indexed_range) ranges;
    size_t last_seek; /* how many ranges start at or before that address */
};

void range_index_deinit(struct range_index *index);
/* Ignores an empty range. */
void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint32_t value);
/* Call after adding and before searching. */
void range_index_sort(struct range_index *index);

/* The innermost range around an address: the one that starts last, then the shortest, then the one
 * with the lowest value. NULL for none. */
const struct indexed_range *range_index_find(const struct range_index *index, uint64_t address);
/* The same, and quicker for an address close to the one before. */
const struct indexed_range *range_index_seek(struct range_index *index, uint64_t address);
/* The next best after `range`. */
const struct indexed_range *range_index_next(const struct range_index *index,
                                             const struct indexed_range *range, uint64_t address);
