/* A growing string of bytes. A zeroed one is empty. */
#pragma once

#include "base/memory.h"

#include <stdint.h>

struct buffer {
    char *data;
    size_t length;
    size_t capacity;
};

void buffer_deinit(struct buffer *buffer);
/* Room for `extra` more bytes and a NUL. The caller writes there, then adds to length. */
char *buffer_reserve(struct buffer *buffer, size_t extra);
void buffer_append(struct buffer *buffer, const void *bytes, size_t length);
void buffer_append_string(struct buffer *buffer, const char *text);
void buffer_append_char(struct buffer *buffer, char character);
void buffer_append_decimal(struct buffer *buffer, int64_t value);
/* Lower case, with no 0x. */
void buffer_append_hex(struct buffer *buffer, uint64_t value);
PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);
/* The contents with a NUL after them, valid until the next change. */
char *buffer_string(struct buffer *buffer);
/* Hands the NUL-terminated contents to the caller and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer);
