/* Compression that is flushed at each step, so that whatever was written can be read. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

struct compressor;

/* ".gz", ".zst" or "". */
const char *compression_suffix(const char *path);

/* By the path's suffix; NULL when that asks for no compression. */
struct compressor *compressor_create(const char *path);
void compressor_destroy(struct compressor *compressor);

/* Returns the compressed bytes, valid until the next call. After `last`, a new stream begins. */
const struct buffer *compressor_run(struct compressor *compressor, const char *text, size_t size,
                                    bool last);
