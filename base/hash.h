/* The project's hash function, and uthash set up to use it. Include this, never <uthash.h>. */
#pragma once

#include "base/memory.h"

#include <stdint.h>

uint64_t hash_bytes(const void *bytes, size_t size);

#define HASH_FUNCTION(key, size, hash) ((hash) = (unsigned)hash_bytes(key, size))
#define uthash_fatal(message) mem_exhausted()
#include <uthash.h>

/* Empties a table whose handle is named hh, and calls destroy on each item. */
#define HASH_DESTROY_ALL(table, destroy)              \
    do {                                              \
        __auto_type item_ = (table);                  \
        HASH_CLEAR(hh, table);                        \
        while (item_) {                               \
            __typeof__(item_) next_ = item_->hh.next; \
            destroy(item_);                           \
            item_ = next_;                            \
        }                                             \
    } while (0)
