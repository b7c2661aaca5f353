/* Reads the pieces that the kernel program copied. */
#pragma once

#include "sampler/engine/trace/syscall/pieces.h"

#include <stddef.h>

struct copies {
    const char *pieces; /* aligned to 8 bytes */
    size_t size;
    enum piece_kind memory_kind; /* which of them copies_read takes */
    const struct copies *older;  /* where to look for what these lack; may be NULL */
};

enum { COPIED_PATH_SIZE = STRING_LIMIT + 512 };

/* The first for NULL, and NULL after the last. It does not go on to the older ones. */
const struct piece *copies_next(const struct copies *copies, const struct piece *piece);
#define COPIES_FOR_EACH(piece, copies) \
    for (const struct piece *(piece) = NULL; ((piece) = copies_next(copies, piece));)

/* NULL for none. */
const struct piece *copies_find(const struct copies *copies, enum piece_kind kind, uint64_t key);
/* Returns how many bytes from `address` on were copied, up to `size`. */
size_t copies_read(const struct copies *copies, uint64_t address, void *out, size_t size);
/* A file's name as /proc gives it, somewhere in `room`. NULL if it is not known. */
const char *copies_path(const struct copies *copies, enum piece_kind kind, uint64_t key,
                        char room[COPIED_PATH_SIZE]);
/* NULL for none. */
const char *copies_string(const struct copies *copies, enum piece_kind kind);
