#include "format/seconds.h"

#include "base/clock.h"

enum { DECIMALS = 9 };

static void write_all_decimals(int64_t nanoseconds, struct buffer *out)
{
    uint64_t magnitude = nanoseconds < 0 ? -(uint64_t)nanoseconds : (uint64_t)nanoseconds;
    if (nanoseconds < 0)
        buffer_append_char(out, '-');
    buffer_append_decimal(out, (int64_t)(magnitude / NS_PER_SECOND));
    /* The leading 1 keeps the zeros, and then makes way for the point. */
    buffer_append_decimal(out, (int64_t)(magnitude % NS_PER_SECOND) + NS_PER_SECOND);
    out->data[out->length - DECIMALS - 1] = '.';
}

void seconds_write(int64_t nanoseconds, struct buffer *out)
{
    write_all_decimals(nanoseconds, out);
    while (out->data[out->length - 1] == '0')
        out->length--;
    if (out->data[out->length - 1] == '.')
        out->length--;
}

void seconds_write_microseconds(int64_t nanoseconds, struct buffer *out)
{
    write_all_decimals(nanoseconds, out);
    out->length -= 3;
}
