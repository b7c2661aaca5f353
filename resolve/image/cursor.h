/* Reads little-endian numbers and strings from bytes that cannot be trusted. A read past the end
 * gives 0 and marks the cursor as failed, so one check after many reads is enough. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *next;
    size_t left;
    bool failed;
};

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->left = 0;
    cursor->failed = true;
}

/* Returns the next `size` bytes as a cursor of their own. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    if (size > cursor->left || !cursor->next) {
        cursor_fail(cursor);
        return (struct cursor){.failed = true};
    }
    struct cursor taken = {.next = cursor->next, .left = size};
    cursor->next += size;
    cursor->left -= size;
    return taken;
}

/* What follows an offset. */
static inline struct cursor cursor_from(struct cursor cursor, uint64_t offset)
{
    cursor_take(&cursor, offset);
    return cursor;
}

static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;
    struct cursor bytes = cursor_take(cursor, size);
    if (!bytes.failed && size <= sizeof value)
        memcpy(&value, bytes.next, size);
    return le64toh(value);
}

static inline uint8_t cursor_byte(struct cursor *cursor)
{
    if (!cursor->left) {
        cursor_fail(cursor);
        return 0;
    }
    cursor->left--;
    return *cursor->next++;
}

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64;) {
        uint8_t byte = cursor_byte(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
        if (!(byte & 0x80))
            return is_signed && (byte & 0x40) && shift < 64 ? value | UINT64_MAX << shift : value;
    }
    cursor_fail(cursor);
    return 0;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    return cursor->left && *cursor->next < 0x80 ? cursor_byte(cursor)
                                                : cursor_leb128(cursor, false);
}

/* "" on failure. */
static inline const char *cursor_string(struct cursor *cursor)
{
    const char *text = (const char *)cursor->next;
    size_t length = cursor->left ? strnlen(text, cursor->left) : 0;
    return cursor_take(cursor, length + 1).failed ? "" : text;
}

static inline const char *cursor_string_at(struct cursor table, uint64_t offset)
{
    table = cursor_from(table, offset);
    return cursor_string(&table);
}
