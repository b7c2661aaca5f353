#include "format/utf16.h"

#include <stdbool.h>
#include <string.h>

enum { HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, REPLACEMENT_CHARACTER = 0xfffd };

enum utf16_order utf16_detect(const char *bytes, size_t size)
{
    if (size >= 2 && memcmp(bytes, "\xff\xfe", 2) == 0)
        return UTF16_LITTLE_ENDIAN;
    if (size >= 2 && memcmp(bytes, "\xfe\xff", 2) == 0)
        return UTF16_BIG_ENDIAN;
    if (size >= 4 && bytes[0] && !bytes[1] && bytes[2] && !bytes[3])
        return UTF16_LITTLE_ENDIAN;
    if (size >= 4 && !bytes[0] && bytes[1] && !bytes[2] && bytes[3])
        return UTF16_BIG_ENDIAN;
    return UTF16_NONE;
}

static uint32_t unit_at(enum utf16_order order, const char *bytes)
{
    uint32_t first = (uint8_t)bytes[0], second = (uint8_t)bytes[1];
    return order == UTF16_LITTLE_ENDIAN ? second << 8 | first : first << 8 | second;
}

static bool is_surrogate(uint32_t unit, uint32_t half)
{
    return (unit & ~0x3ffU) == half;
}

static void append_utf8(struct buffer *out, uint32_t character)
{
    static const uint32_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int extra = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    buffer_append_char(out, (char)(leads[extra] | character >> (6 * extra)));
    while (extra--)
        buffer_append_char(out, (char)(0x80 | (character >> (6 * extra) & 0x3f)));
}

size_t utf16_decode(enum utf16_order order, const char *bytes, size_t size, struct buffer *out)
{
    size_t used = 0;
    for (; size - used >= 2; used += 2) {
        uint32_t character = unit_at(order, bytes + used);
        if (is_surrogate(character, HIGH_SURROGATE)) {
            if (size - used < 4)
                break;
            uint32_t low = unit_at(order, bytes + used + 2);
            if (is_surrogate(low, LOW_SURROGATE)) {
                character = 0x10000 + ((character & 0x3ff) << 10 | (low & 0x3ff));
                used += 2;
            }
        }
        bool unpaired =
            is_surrogate(character, HIGH_SURROGATE) || is_surrogate(character, LOW_SURROGATE);
        append_utf8(out, unpaired ? REPLACEMENT_CHARACTER : character);
    }
    return used;
}
