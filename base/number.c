#include "base/number.h"

#include "base/clock.h"

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

bool scan_unsigned(const char **cursor, uint64_t *value)
{
    const char *at = *cursor;
    uint64_t total = 0;
    if (!is_digit(*at))
        return false;
    for (; is_digit(*at); at++) {
        if (__builtin_mul_overflow(total, 10, &total) ||
            __builtin_add_overflow(total, *at - '0', &total))
            return false;
    }
    *cursor = at;
    *value = total;
    return true;
}

bool scan_signed(const char **cursor, int64_t *value)
{
    bool negative = **cursor == '-';
    const char *at = *cursor + negative;
    uint64_t magnitude;
    if (!scan_unsigned(&at, &magnitude) || magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *cursor = at;
    *value = (int64_t)(negative ? -magnitude : magnitude);
    return true;
}

bool scan_hex(const char **cursor, uint64_t *value)
{
    const char *at = *cursor;
    if (at[0] == '0' && (at[1] == 'x' || at[1] == 'X') && hex_digit_value(at[2]) >= 0)
        at += 2;
    if (hex_digit_value(*at) < 0)
        return false;
    uint64_t total = 0;
    for (int digit; (digit = hex_digit_value(*at)) >= 0; at++) {
        if (total >> 60)
            return false;
        total = total << 4 | (uint64_t)digit;
    }
    *cursor = at;
    *value = total;
    return true;
}

bool scan_seconds(const char **cursor, int64_t *nanoseconds)
{
    const char *at = *cursor;
    uint64_t whole = 0;
    if (!(at[0] == '.' && is_digit(at[1])) && !scan_unsigned(&at, &whole))
        return false;
    if (whole >= INT64_MAX / NS_PER_SECOND)
        return false;
    int64_t total = (int64_t)whole * NS_PER_SECOND;
    if (at[0] == '.' && is_digit(at[1])) {
        int64_t unit = NS_PER_SECOND / 10;
        for (at++; is_digit(*at); at++, unit /= 10)
            total += (*at - '0') * unit;
    }
    *cursor = at;
    *nanoseconds = total;
    return true;
}

bool parse_integer(const char *text, int64_t minimum, int64_t maximum, int64_t *value)
{
    return scan_signed(&text, value) && !*text && *value >= minimum && *value <= maximum;
}

bool parse_hex(const char *text, uint64_t *value)
{
    return scan_hex(&text, value) && !*text;
}

bool parse_seconds(const char *text, int64_t *nanoseconds)
{
    return scan_seconds(&text, nanoseconds) && !*text;
}
