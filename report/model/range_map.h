/* Address ranges that do not overlap, each with a number. A zeroed one is empty. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#define RANGE_NONE UINT32_MAX

struct range_map {
    void *root;
    size_t count;
    const struct range *recent; /* most lookups land where the last one did */
};

void range_map_deinit(struct range_map *map);
/* Replaces whatever [start, end) overlaps. RANGE_NONE leaves a hole. */
void range_map_set(struct range_map *map, uint64_t start, uint64_t end, uint32_t value);
uint32_t range_map_find(struct range_map *map, uint64_t address);
/* The range that holds the address or, failing that, the nearest below it. */
uint32_t range_map_find_below(const struct range_map *map, uint64_t address, uint64_t *start);
