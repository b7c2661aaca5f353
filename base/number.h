/* Checked number parsing: no leading space, no locale, and overflow fails. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each reads a number at *cursor and moves the cursor past it. On failure nothing changes. */
bool scan_unsigned(const char **cursor, uint64_t *value);
bool scan_signed(const char **cursor, int64_t *value);
/* With or without 0x. */
bool scan_hex(const char **cursor, uint64_t *value);
/* Seconds such as 12 or 1300000000.000123, as nanoseconds. Decimals past the ninth are dropped. */
bool scan_seconds(const char **cursor, int64_t *nanoseconds);

/* Each accepts only text that is one number from end to end. */
bool parse_integer(const char *text, int64_t minimum, int64_t maximum, int64_t *value);
bool parse_hex(const char *text, uint64_t *value);
bool parse_seconds(const char *text, int64_t *nanoseconds);

/* 0 to 15, or -1. */
static inline int hex_digit_value(char character)
{
    if (character >= '0' && character <= '9')
        return character - '0';
    int lower = character | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}
