/* Go's heap as objects, with a mark for each. */
#pragma once

#include "sampler/inspect/runtime/go/layout.h"
#include "sampler/inspect/runtime/go/stack.h"

/* A run of pages with objects of one size. */
struct go_span {
    uint64_t start, size, object_size; /* size is 0 for one that holds no objects */
    uint64_t next_free, old_objects, specials;
    bool has_pointers;
    uint16_t *marks; /* by object; NULL until one is asked for */
};

struct go_object {
    uint64_t start, size;
    bool has_pointers;
    uint16_t *mark; /* NULL if the address is in no object */
};

struct go_heap {
    const struct go_layout *layout;
    struct go_memory *memory;
    const struct go_code *code;
    ARRAY(struct go_span) spans; /* as in the runtime's list */
    struct interner arena_keys;
    ARRAY(uint32_t *) arenas; /* for each page, 1 more than its span's index */
    uint64_t lowest, highest, last_arena_key;
    const uint32_t *last_arena;
    size_t bytes_used;
    bool is_too_large;
};

/* With its first three fields set. False if the monotonic deadline passes, or it is too large. */
bool go_heap_read(struct go_heap *heap, int64_t deadline);
void go_heap_deinit(struct go_heap *heap);
struct go_object go_heap_find(struct go_heap *heap, uint64_t address);

/* What a finalizer, a cleanup or a weak pointer could bring back, and what it would be run with. */
void go_heap_list_specials(struct go_heap *heap, struct address_array *pointers);
struct go_ranges {
    struct go_range *items;
    size_t count, capacity;
};
/* Appends the objects with pointers that have been allocated since go_heap_read. */
bool go_heap_list_new(struct go_heap *heap, int64_t deadline, struct go_ranges *objects);
