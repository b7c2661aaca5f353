/* Text input, a line at a time, as people really pass it on: plain, gzip or zstd (told by content),
 * UTF-8 or UTF-16, with LF or CRLF, with or without a byte order mark. A line is handed over as
 * soon as it has arrived. Every error starts with the input's name. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

enum { LINE_LENGTH_LIMIT = 16 << 20 };

struct lines;

struct line {
    char *text; /* NULL at the end of the input; else it ends in a NUL and holds no other */
    size_t length;
    bool cut; /* the last line, with no line ending: it may be only the start of a line */
};

/* "-" is stdin. Reads nothing yet. */
MUST_CHECK struct error *lines_open(const char *path, struct lines **lines);
/* The bytes are borrowed. */
NEVER_NULL struct lines *lines_from_memory(const char *name, const void *bytes, size_t size);
void lines_destroy(struct lines *lines);
DEFINE_DESTROY(lines)

/* The next line without its ending; blank ones too. The caller may change it in place, and it is
 * valid until the next lines_next or lines_peek. */
MUST_CHECK struct error *lines_next(struct lines *lines, struct line *line);

/* From now on a NUL in a line is no error, and is handed over as the byte 0x1a. */
void lines_tolerate_nul(struct lines *lines);

/* The decoded text that comes next, followed by a NUL, without consuming it. It keeps its line
 * endings and may be binary. Waits for `wanted` bytes: *size is less only at the end of the input,
 * and may be more. */
MUST_CHECK struct error *lines_peek(struct lines *lines, size_t wanted, const char **text,
                                    size_t *size);

/* The path, or "stdin". */
const char *lines_name(const struct lines *lines);
/* Of the line last handed over, from 1. */
uint64_t lines_number(const struct lines *lines);
/* "NAME:LINE: cause", about the line last handed over. */
NEVER_NULL PRINTF_LIKE(2) struct error *lines_error(const struct lines *lines, const char *format,
                                                    ...);
/* After the end: the compressed stream stopped short, as when its writer was killed. Everything up
 * to there was handed over. */
bool lines_stream_was_cut(const struct lines *lines);

/* Whether the text, up to its first newline, looks like a shell's prompt and command:
 * "ann@db1:~$ cat run.smp", "PS C:\> type run.smp". */
bool line_is_shell_prompt(const char *text);
