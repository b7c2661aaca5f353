/* Growing arrays. A zeroed one is empty. */
#pragma once

#include <stdlib.h>
#include <string.h>

#define ARRAY(type)                                                        \
    struct {                                                               \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type name */ \
        size_t count;                                                      \
        size_t capacity;                                                   \
    }

#define COUNT_OF(fixed_array) (sizeof(fixed_array) / sizeof((fixed_array)[0]))

__attribute__((returns_nonnull)) void *array_grow(void *items, size_t *capacity, size_t needed,
                                                  size_t item_size);

#define ARRAY_RESERVE(array, needed)                                                 \
    do {                                                                             \
        size_t needed_ = (needed);                                                   \
        if (needed_ > (array)->capacity || !(array)->items)                          \
            (array)->items = array_grow((array)->items, &(array)->capacity, needed_, \
                                        sizeof(__typeof__(*(array)->items)));        \
    } while (0)

#define ARRAY_PUSH(array, ...)                               \
    do {                                                     \
        __typeof__(*(array)->items) pushed_ = (__VA_ARGS__); \
        ARRAY_RESERVE(array, (array)->count + 1);            \
        (array)->items[(array)->count++] = pushed_;          \
    } while (0)

/* Makes the array at least this long; new items are zero. */
#define ARRAY_EXTEND_TO(array, length)                                                \
    do {                                                                              \
        size_t length_ = (length);                                                    \
        if (length_ > (array)->count) {                                               \
            ARRAY_RESERVE(array, length_);                                            \
            memset((array)->items + (array)->count, 0,                                \
                   (length_ - (array)->count) * sizeof(__typeof__(*(array)->items))); \
            (array)->count = length_;                                                 \
        }                                                                             \
    } while (0)

/* item is a pointer to each element in turn. The array must not grow meanwhile. */
#define ARRAY_FOR_EACH(item, array)                                                              \
    for (__auto_type item = (array)->items; /* NOLINT(bugprone-macro-parentheses): a new name */ \
         (item) && (item) < (array)->items + (array)->count; (item)++)

#define ARRAY_SORT(array, compare)                                                               \
    do {                                                                                         \
        if ((array)->count > 1)                                                                  \
            qsort((array)->items, (array)->count, sizeof(__typeof__(*(array)->items)), compare); \
    } while (0)

#define ARRAY_DEINIT(array)                     \
    do {                                        \
        free((array)->items);                   \
        (array)->items = NULL;                  \
        (array)->count = (array)->capacity = 0; \
    } while (0)

/* For a local: CLEANUP_ARRAY ARRAY(int) numbers = {0}; */
#define CLEANUP_ARRAY __attribute__((cleanup(array_cleanup)))

static inline void array_cleanup(void *array)
{
    void *items;
    memcpy(&items, array, sizeof items);
    free(items);
}

/* -1, 0 or 1, for comparison functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline int compare_int64(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}
