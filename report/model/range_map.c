#include "report/model/range_map.h"

#include "base/memory.h"

#include <search.h>

struct range {
    uint64_t first, last;
    uint32_t value;
};

/* Ranges that overlap are equal, so a search finds one of those that the key touches. */
static int compare_ranges(const void *left_pointer, const void *right_pointer)
{
    const struct range *left = left_pointer, *right = right_pointer;
    return left->last < right->first ? -1 : left->first > right->last;
}

static struct range *find_overlap(const struct range_map *map, struct range key)
{
    struct range **found = tfind(&key, &map->root, compare_ranges);
    return found ? *found : NULL;
}

static void insert(struct range_map *map, struct range range)
{
    if (!tsearch(mem_copy(&range, sizeof range), &map->root, compare_ranges))
        mem_exhausted();
    map->count++;
}

void range_map_deinit(struct range_map *map)
{
    tdestroy(map->root, free);
    *map = (struct range_map){0};
}

void range_map_set(struct range_map *map, uint64_t start, uint64_t end, uint32_t value)
{
    if (start >= end)
        return;
    struct range added = {start, end - 1, value};
    map->recent = NULL;
    for (struct range *found; (found = find_overlap(map, added));) {
        struct range old = *found;
        tdelete(found, &map->root, compare_ranges);
        free(found);
        map->count--;
        if (old.first < start)
            insert(map, (struct range){old.first, start - 1, old.value});
        if (old.last >= end)
            insert(map, (struct range){end, old.last, old.value});
    }
    if (value != RANGE_NONE)
        insert(map, added);
}

uint32_t range_map_find(struct range_map *map, uint64_t address)
{
    if (!map->recent || address < map->recent->first || address > map->recent->last)
        map->recent = find_overlap(map, (struct range){address, address, 0});
    return map->recent ? map->recent->value : RANGE_NONE;
}

uint32_t range_map_find_below(const struct range_map *map, uint64_t address, uint64_t *start)
{
    const struct range *nearest = NULL, *found;
    /* Each search finds a range deeper in the tree than the last. */
    for (uint64_t first = 0; (found = find_overlap(map, (struct range){first, address, 0}));) {
        nearest = found;
        if (found->last >= address)
            break;
        first = found->last + 1;
    }
    *start = nearest ? nearest->first : 0;
    return nearest ? nearest->value : RANGE_NONE;
}
