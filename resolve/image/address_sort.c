#include "resolve/image/address_sort.h"

#include "base/cleanup.h"
#include "base/memory.h"

#include <stdint.h>
#include <string.h>

enum { DIGIT_BITS = 8, DIGIT_COUNT = 1 << DIGIT_BITS };

struct table {
    char *items;
    size_t count, item_size, offset;
};

static uint64_t address_at(struct table table, size_t index)
{
    uint64_t address;
    memcpy(&address, table.items + index * table.item_size + table.offset, sizeof address);
    return address;
}

static void distribute(struct table from, char *to, unsigned shift)
{
    size_t next[DIGIT_COUNT + 1] = {0};
    for (size_t i = 0; i < from.count; i++)
        next[(address_at(from, i) >> shift) % DIGIT_COUNT + 1]++;
    for (size_t digit = 1; digit < DIGIT_COUNT; digit++)
        next[digit] += next[digit - 1];
    for (size_t i = 0; i < from.count; i++)
        memcpy(to + next[(address_at(from, i) >> shift) % DIGIT_COUNT]++ * from.item_size,
               from.items + i * from.item_size, from.item_size);
}

/* `differing` has the bits that are not the same in all addresses. */
static void sort_by_digits(struct table table, uint64_t differing)
{
    CLEANUP_FREE char *spare = mem_resize(NULL, table.count, table.item_size);
    struct table from = table;
    while (differing) {
        unsigned shift = (unsigned)__builtin_ctzll(differing);
        char *to = from.items == spare ? table.items : spare;
        distribute(from, to, shift);
        from.items = to;
        differing &= ~((uint64_t)(DIGIT_COUNT - 1) << shift);
    }
    if (from.items == spare)
        memcpy(table.items, spare, table.count * table.item_size);
}

void sort_by_address(void *items, size_t count, size_t item_size, size_t offset,
                     tie_breaker *break_tie)
{
    const struct table table = {items, count, item_size, offset};
    uint64_t differing = 0;
    size_t descents = 0;
    for (size_t i = 1; i < count; i++) {
        differing |= address_at(table, i - 1) ^ address_at(table, i);
        descents += address_at(table, i - 1) > address_at(table, i);
    }
    if (descents)
        sort_by_digits(table, differing);
    for (size_t first = 0, end = 1; break_tie && first < count; first = end++) {
        while (end < count && address_at(table, end) == address_at(table, first))
            end++;
        if (end - first > 1)
            qsort(table.items + first * item_size, end - first, item_size, break_tie);
    }
}
