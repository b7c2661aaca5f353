/* An interpreter's memory, read in blocks that are kept for one look. What cannot be read is 0, and
 * a look has a budget, so that no list in it can be endless. */
#pragma once

#include "sampler/inspect/runtime/python/layout.h"
#include "sampler/target/target.h"

enum { HEAP_BLOCK_SIZE = 4096 };

struct heap_block {
    uint64_t number;
    uint8_t bytes[HEAP_BLOCK_SIZE];
};

struct python_heap {
    const struct target *target;
    const struct python_layout *layout;
    struct heap_block *blocks; /* the caller's, and they need not be zeroed */
    size_t block_count;        /* at most 64 */
    uint64_t in_use;           /* a bit for each block */
    size_t next_block, last_block;
    int64_t budget;
    int64_t since; /* the Unix time from which the blocks have been read */
};

/* Forgets what was read, and renews the budget. */
void heap_begin_look(struct python_heap *heap);
void heap_renew_budget(struct python_heap *heap);
/* On failure the bytes are zeroed. */
bool heap_read(struct python_heap *heap, uint64_t address, void *out, size_t size);

static inline bool heap_is_exhausted(const struct python_heap *heap)
{
    return heap->budget <= 0;
}

/* The field at an offset from an address, which may be 0. */
uint64_t heap_word(struct python_heap *heap, uint64_t base, uint64_t offset);
int32_t heap_int(struct python_heap *heap, uint64_t base, uint64_t offset);
uint8_t heap_byte(struct python_heap *heap, uint64_t base, uint64_t offset);
/* A slot of a frame, without the tags of 3.14. */
uint64_t heap_reference(struct python_heap *heap, uint64_t base, uint64_t offset);
bool heap_string_is(struct python_heap *heap, uint64_t address, const char *text);
