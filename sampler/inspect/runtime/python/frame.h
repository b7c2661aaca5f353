/* What a frame holds: its variables and its value stack. */
#pragma once

#include "sampler/inspect/runtime/python/interpreter.h"

struct variable {
    uint64_t name, value;
};

struct variable_array {
    struct variable *items;
    size_t count, capacity;
};

/* Whether it is this function, or with NULL any, of this file of the standard library. */
bool frame_is(const struct python_frame *frame, const char *library_file, const char *function);
/* The innermost such frame; NULL for none. */
const struct python_frame *frames_find(const struct python_frames *frames, const char *library_file,
                                       const char *function);

/* Appends those that are bound, with cells opened. */
void frame_variables(struct python_heap *heap, const struct python_frame *frame,
                     struct variable_array *out);
uint64_t frame_get(struct python_heap *heap, const struct python_frame *frame, const char *name);
uint64_t frame_globals(struct python_heap *heap, const struct python_frame *frame);

/* The address of the value stack. While the frame runs, nothing says where that ends. */
uint64_t frame_stack(struct python_heap *heap, const struct python_frame *frame);
/* How many slots belong to the `with`, `for` and `try` blocks that it is in. */
size_t frame_block_depth(struct python_heap *heap, const struct python_frame *frame);
/* What a suspended coroutine awaits. */
uint64_t frame_awaited(struct python_heap *heap, const struct python_frame *frame);
