/* A stack as text: "k=1;i=3;x=4;f=4:7,8;end=no-rules;" and then addresses and marks. The first
 * part, its shape, holds what the classic addresses cannot say, and each item of it is there only
 * when needed. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "format/record_sampling.h"

struct frame_array {
    struct stack_frame *items;
    size_t count, capacity;
};

/* Each item ends in a semicolon. Only leading frames can be FRAME_KERNEL. */
void stack_write_shape(const struct call_stack *stack, struct buffer *out);
void stack_write_addresses(const struct call_stack *stack, char separator, struct buffer *out);

/* The stack's frames are kept in `storage`. */
MUST_CHECK struct error *stack_parse(const char *text, char separator, struct frame_array *storage,
                                     struct call_stack *stack);
