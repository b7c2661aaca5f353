#include "resolve/image/range_index.h"

#include "resolve/image/address_sort.h"

void range_index_deinit(struct range_index *index)
{
    ARRAY_DEINIT(&index->ranges);
    index->last_seek = 0;
}

void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint32_t value)
{
    if (start < end)
        ARRAY_PUSH(&index->ranges, (struct indexed_range){start, end, value, 0});
}

static int compare_with_one_start(const void *left, const void *right)
{
    const struct indexed_range *a = left, *b = right;
    return a->end != b->end ? COMPARE(b->end, a->end) : COMPARE(b->value, a->value);
}

void range_index_sort(struct range_index *index)
{
    struct indexed_range *ranges = index->ranges.items;
    ARRAY_SORT_BY_ADDRESS(&index->ranges, start, compare_with_one_start);
    for (uint32_t i = 0; i < index->ranges.count; i++) {
        uint32_t outer = i;
        while (outer && ranges[outer - 1].end <= ranges[i].start)
            outer = ranges[outer - 1].outer;
        ranges[i].outer = outer;
    }
}

static const struct indexed_range *first_open(const struct range_index *index, size_t position,
                                              uint64_t address)
{
    while (position && index->ranges.items[position - 1].end <= address)
        position = index->ranges.items[position - 1].outer;
    return position ? &index->ranges.items[position - 1] : NULL;
}

static size_t count_started(const struct range_index *index, uint64_t address)
{
    const struct indexed_range *ranges = index->ranges.items;
    if (!index->ranges.count || ranges[0].start > address)
        return 0;
    size_t last = 0;
    for (size_t count = index->ranges.count; count > 1; count -= count / 2)
        last += ranges[last + count / 2].start <= address ? count / 2 : 0;
    return last + 1;
}

const struct indexed_range *range_index_find(const struct range_index *index, uint64_t address)
{
    return first_open(index, count_started(index, address), address);
}

const struct indexed_range *range_index_seek(struct range_index *index, uint64_t address)
{
    const struct indexed_range *ranges = index->ranges.items;
    size_t started = index->last_seek;
    if ((started && ranges[started - 1].start > address) ||
        (started < index->ranges.count && ranges[started].start <= address))
        index->last_seek = count_started(index, address);
    return first_open(index, index->last_seek, address);
}

const struct indexed_range *range_index_next(const struct range_index *index,
                                             const struct indexed_range *range, uint64_t address)
{
    return first_open(index, range->outer, address);
}
