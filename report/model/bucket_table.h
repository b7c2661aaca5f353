/* From what a sample found to its bucket. Every sample comes here, so a lookup reads one cache line
 * where an interner would read three. A zeroed one is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bucket_key {
    uint32_t thread, stack;
    int32_t syscall;
    uint8_t state; /* never 0, which marks an empty slot */
    uint8_t in_kernel;
    uint16_t machine;
};

struct bucket_slot {
    struct bucket_key key;
    const char *syscall_name;
    uint32_t bucket; /* PROFILE_NONE until a sample passes every filter */
    bool passes;     /* the filters on state and names */
};

struct bucket_table {
    struct bucket_slot *slots;
    size_t capacity, count;
};

void bucket_table_deinit(struct bucket_table *table);
/* Valid until the next call. An added slot has only its key set. */
struct bucket_slot *bucket_table_find(struct bucket_table *table, const struct bucket_key *key,
                                      bool *added);
