/* The bytes of a file, a pipe or memory, decompressed if they are gzip or zstd. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

/* Past the allowance, input may be at most EXPANSION_LIMIT times its compressed size. */
enum { EXPANSION_ALLOWANCE = 256 << 20, EXPANSION_LIMIT = 1000 };

struct byte_stream;

/* Takes the descriptor. */
NEVER_NULL struct byte_stream *byte_stream_from_fd(int fd);
/* Borrows the bytes. */
NEVER_NULL struct byte_stream *byte_stream_from_memory(const void *bytes, size_t size);
void byte_stream_destroy(struct byte_stream *stream);
/* For a reader that keeps none of it in memory, and input that may well be all zeros. */
void byte_stream_allow_any_expansion(struct byte_stream *stream);

/* Waits for one byte and no more. *size is 0 at the end. What precedes damage is handed over before
 * the error is. */
MUST_CHECK struct error *byte_stream_read(struct byte_stream *stream, void *out, size_t capacity,
                                          size_t *size);
/* After the end: it came in the middle of a compressed stream. */
bool byte_stream_was_cut(const struct byte_stream *stream);
