#include "base/buffer.h"

#include "base/array.h"

void buffer_deinit(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    size_t needed = buffer->length + extra + 1;
    if (needed > buffer->capacity || !buffer->data)
        buffer->data = array_grow(buffer->data, &buffer->capacity, needed, 1);
    return buffer->data + buffer->length;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t length)
{
    if (length)
        memcpy(buffer_reserve(buffer, length), bytes, length);
    buffer->length += length;
}

void buffer_append_string(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_append_char(struct buffer *buffer, char character)
{
    *buffer_reserve(buffer, 1) = character;
    buffer->length++;
}

static inline void append_digits(struct buffer *buffer, uint64_t value, unsigned radix)
{
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = "0123456789abcdef"[value % radix];
        value /= radix;
    } while (value);
    buffer_append(buffer, digits + first, sizeof digits - first);
}

void buffer_append_decimal(struct buffer *buffer, int64_t value)
{
    if (value < 0)
        buffer_append_char(buffer, '-');
    append_digits(buffer, value < 0 ? -(uint64_t)value : (uint64_t)value, 10);
}

void buffer_append_hex(struct buffer *buffer, uint64_t value)
{
    append_digits(buffer, value, 16);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = mem_vformat(format, arguments);
    va_end(arguments);
    buffer_append_string(buffer, text);
    free(text);
}

char *buffer_string(struct buffer *buffer)
{
    *buffer_reserve(buffer, 0) = '\0';
    return buffer->data;
}

char *buffer_take(struct buffer *buffer)
{
    char *text = buffer_string(buffer);
    *buffer = (struct buffer){0};
    return text;
}
