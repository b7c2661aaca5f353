#include "format/tagged_lines.h"

#include "base/number.h"

#include <inttypes.h>
#include <zlib.h>

enum { ID_DIGITS = 14, NUMBER_DIGITS = 8, SIZE_DIGITS = 2, CHECK_DIGITS = 8 };
enum { CHECKED_DIGITS = TAGGED_DIGITS - CHECK_DIGITS };

_Static_assert(ID_DIGITS + NUMBER_DIGITS + SIZE_DIGITS + 2 * TAGGED_PART_SIZE == CHECKED_DIGITS,
               "the fields fill the line");

static uint32_t checksum(const char *digits)
{
    return (uint32_t)crc32(0, (const Bytef *)digits, CHECKED_DIGITS);
}

void tagged_line_write(const struct tagged_line *line, struct buffer *out)
{
    buffer_append_string(out, TAGGED_LABEL);
    size_t start = out->length;
    buffer_printf(out, "%0*" PRIx64 "%0*" PRIx32 "%0*zx", ID_DIGITS,
                  line->id & ((UINT64_C(1) << 4 * ID_DIGITS) - 1), NUMBER_DIGITS, line->number,
                  SIZE_DIGITS, line->size);
    for (size_t i = 0; i < TAGGED_PART_SIZE; i++) {
        uint8_t byte = i < line->size ? line->part[i] : 0;
        buffer_append_char(out, "0123456789abcdef"[byte >> 4]);
        buffer_append_char(out, "0123456789abcdef"[byte & 15]);
    }
    buffer_printf(out, "%0*" PRIx32 "\n", CHECK_DIGITS, checksum(out->data + start));
}

static uint64_t take_digits(const char **cursor, size_t count)
{
    uint64_t value = 0;
    while (count--)
        value = value << 4 | ((unsigned)hex_digit_value(*(*cursor)++) & 15);
    return value;
}

bool tagged_line_parse(const char *digits, struct tagged_line *line)
{
    const char *check = digits + CHECKED_DIGITS;
    if (take_digits(&check, CHECK_DIGITS) != checksum(digits))
        return false;
    line->id = take_digits(&digits, ID_DIGITS);
    line->number = (uint32_t)take_digits(&digits, NUMBER_DIGITS);
    line->size = take_digits(&digits, SIZE_DIGITS);
    for (size_t i = 0; i < TAGGED_PART_SIZE; i++)
        line->part[i] = (uint8_t)take_digits(&digits, 2);
    return line->size <= TAGGED_PART_SIZE;
}
