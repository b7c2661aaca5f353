/* Python's objects, by their addresses. Any address may be given, and 0 stands for none. */
#pragma once

#include "sampler/inspect/runtime/python/heap.h"

struct address_array {
    uint64_t *items;
    size_t count, capacity;
};

/* The word at this place after the object's header. */
uint64_t object_field(struct python_heap *heap, uint64_t object, unsigned place);
/* By tp_name: "_thread.lock" for a type written in C, "Condition" for a class. */
bool object_is(struct python_heap *heap, uint64_t object, const char *type);
/* The same with subclasses. */
bool object_is_a(struct python_heap *heap, uint64_t object, const char *type);
void object_append_type_name(struct python_heap *heap, uint64_t object, struct buffer *out);
/* Of an int below 2^64 or a bool; 0 for anything else. */
uint64_t object_integer(struct python_heap *heap, uint64_t object);

/* Appends a str as UTF-8, cut if it is very long. False for anything else. */
bool text_append(struct python_heap *heap, uint64_t object, struct buffer *out);
bool text_is(struct python_heap *heap, uint64_t object, const char *ascii);
/* Replaces the buffer's contents. */
bool bytes_read(struct python_heap *heap, uint64_t object, struct buffer *out);

size_t tuple_size(struct python_heap *heap, uint64_t tuple);
uint64_t tuple_item(struct python_heap *heap, uint64_t tuple, size_t index);
/* Appends the items of a tuple, list, set or deque. False if there are more than `limit`. */
bool collection_items(struct python_heap *heap, uint64_t collection, size_t limit,
                      struct address_array *out);

/* The entries of a dict or the attributes of an object. A zeroed one has none. */
struct entries {
    uint64_t key, value; /* after entries_next */
    uint64_t table, values, count, next;
    unsigned size;
};

struct entries dict_entries(struct python_heap *heap, uint64_t dict);
/* Without those in __slots__. */
struct entries object_entries(struct python_heap *heap, uint64_t object);
bool entries_next(struct python_heap *heap, struct entries *entries);

uint64_t dict_get(struct python_heap *heap, uint64_t dict, const char *key);
/* The object's own attribute, in its dict or its __slots__. */
uint64_t object_get(struct python_heap *heap, uint64_t object, const char *name);
/* Appends the name of the attribute that has this value. `name` may be NULL. */
bool object_find_attribute(struct python_heap *heap, uint64_t object, uint64_t value,
                           struct buffer *name);
