/* UTF-16, as a Windows redirect writes it. */
#pragma once

#include "base/buffer.h"

enum utf16_order { UTF16_NONE, UTF16_LITTLE_ENDIAN, UTF16_BIG_ENDIAN };

/* By the byte order mark, or else by the zeros in the first two characters. */
enum utf16_order utf16_detect(const char *bytes, size_t size);
/* Appends the whole characters as UTF-8, and returns how many bytes they took. */
size_t utf16_decode(enum utf16_order order, const char *bytes, size_t size, struct buffer *out);
