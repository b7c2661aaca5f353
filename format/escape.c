#include "format/escape.h"

#include "base/number.h"
#include "base/text.h"

#include <stdlib.h>

/* The length of the character at text if it may stand as it is, and otherwise 0. */
static size_t plain_length(const char *text)
{
    if ((unsigned char)*text < 0x80)
        return *text > ' ' && *text != '%' && *text != 0x7f;
    uint32_t character;
    size_t length = text_decode_utf8(text, &character);
    if (!length)
        return 0;
    char alone[5] = {0};
    memcpy(alone, text, length);
    char *shown = text_printable(alone);
    bool printable = strcmp(shown, alone) == 0;
    free(shown);
    return printable ? length : 0;
}

void escape_append(struct buffer *out, const char *text)
{
    static const char digits[] = "0123456789ABCDEF";
    while (*text) {
        const char *end = text;
        for (size_t step; (step = plain_length(end));)
            end += step;
        buffer_append(out, text, (size_t)(end - text));
        if (*end) {
            unsigned char byte = (unsigned char)*end++;
            buffer_append(out, (char[]){'%', digits[byte >> 4], digits[byte & 15]}, 3);
        }
        text = end;
    }
}

bool escape_undo(char *text)
{
    char *out = strchrnul(text, '%');
    for (const char *at = out; *at; at++, out++) {
        *out = *at;
        if (*at != '%')
            continue;
        int high = hex_digit_value(at[1]), low = high < 0 ? -1 : hex_digit_value(at[2]);
        if (low < 0 || !(high | low))
            return false;
        *out = (char)(high << 4 | low);
        at += 2;
    }
    *out = '\0';
    return true;
}
