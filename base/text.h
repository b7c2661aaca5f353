/* Strings that may come from a target or a file, and so may hold anything. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <string.h>

/* The length of the valid UTF-8 character at text, stored in *code_point; 0 if there is none. */
size_t text_decode_utf8(const char *text, uint32_t *code_point);

/* Appends valid UTF-8 that is safe on a terminal: each byte of a control character, a
 * bidirectional override or broken UTF-8 becomes \xNN. */
void text_append_printable(struct buffer *out, const char *text);
/* The same as a new string. */
char *text_printable(const char *text);

static inline bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

/* What follows the last slash. */
static inline const char *text_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
