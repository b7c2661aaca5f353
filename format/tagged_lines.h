/* A recording as lines that survive a launcher, which mixes the output of many hosts, puts its own
 * words before each line, and may tear a line in two.
 *
 * A line is TAGGED_LABEL and, in hex: the recording's id, the line's number, the size of its part
 * of the compressed recording, that part padded with zeros, and a CRC-32 of the digits before. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

#define TAGGED_LABEL "psample ~"

/* A line is 256 bytes long, so a launcher that reads a pipe by the page tears none. */
enum { TAGGED_DIGITS = 246, TAGGED_IDENTITY_DIGITS = 22, TAGGED_PART_SIZE = 107 };

struct tagged_line {
    uint64_t id;
    uint32_t number; /* from 0 */
    size_t size;
    uint8_t part[TAGGED_PART_SIZE];
};

/* Appends it, with its newline. Only the low 56 bits of the id are kept. */
void tagged_line_write(const struct tagged_line *line, struct buffer *out);
/* From TAGGED_DIGITS characters. False unless they are just as they were written. */
bool tagged_line_parse(const char *digits, struct tagged_line *line);
