/* The names in a running process's perf map. */
#pragma once

#include "base/buffer.h"
#include "resolve/image/range_index.h"

#include <sys/stat.h>

/* A zeroed one is empty. */
struct jit_names {
    struct buffer text;
    struct range_index code; /* to the offset of a name in the text */
    struct stat file;        /* as it was when last read or refused */
};

void jit_names_deinit(struct jit_names *names);
/* Reads the map of the process with this directory in /proc, if it has changed. */
void jit_names_update(struct jit_names *names, const char *directory);
/* The latest entry for an address, valid until the next update; or NULL. */
const char *jit_names_find(const struct jit_names *names, uint64_t address);
