#include "base/text.h"

size_t text_decode_utf8(const char *text, uint32_t *code_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80) {
        *code_point = bytes[0];
        return 1;
    }
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code_point = value;
    return length;
}

static bool is_printable(uint32_t c)
{
    bool control = c < 0x20 || (c >= 0x7f && c <= 0x9f);
    bool reorders_or_breaks = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    bool not_allowed_in_xml = c == 0xfffe || c == 0xffff;
    return !control && !reorders_or_breaks && !not_allowed_in_xml;
}

void text_append_printable(struct buffer *out, const char *text)
{
    while (*text) {
        const char *end = text;
        uint32_t code_point;
        for (size_t step; (step = text_decode_utf8(end, &code_point)) && is_printable(code_point);)
            end += step;
        buffer_append(out, text, (size_t)(end - text));
        if (*end)
            buffer_printf(out, "\\x%02x", (unsigned char)*end++);
        text = end;
    }
}

char *text_printable(const char *text)
{
    struct buffer out = {0};
    text_append_printable(&out, text);
    return buffer_take(&out);
}
