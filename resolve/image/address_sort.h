/* A radix sort, for tables of addresses so long that qsort would be much of a lookup's time. */
#pragma once

#include <stddef.h>

typedef int tie_breaker(const void *left, const void *right);

/* Sorts by the uint64_t at `offset` in each item. With no tie breaker, equals keep their order. */
void sort_by_address(void *items, size_t count, size_t item_size, size_t offset,
                     tie_breaker *break_tie);

#define ARRAY_SORT_BY_ADDRESS(array, member, break_tie)                     \
    sort_by_address((array)->items, (array)->count, sizeof *(array)->items, \
                    offsetof(__typeof__(*(array)->items), member), break_tie)
