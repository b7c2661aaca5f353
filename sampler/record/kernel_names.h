/* Names for kernel frames, from /proc/kallsyms. They go into the recording because no file has them
 * later. Used on the recording thread only. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "format/record.h"

struct kernel_symbol {
    uint64_t address;
    const char *name; /* NULL for data, which only ends the function before it */
    bool sent;
};

/* A zeroed one is ready, and reads the symbols when they are first needed. */
struct kernel_names {
    bool loaded;
    ARRAY(struct kernel_symbol) symbols; /* by address */
    struct arena storage;
};

void kernel_names_deinit(struct kernel_names *names);
/* Takes the symbols from this text in place of the kernel's. */
void kernel_names_parse(struct kernel_names *names, const char *kallsyms);

/* Sends a code_name record for each of these frames' functions that has none yet. The sink must not
 * fail. */
void kernel_names_announce(struct kernel_names *names, const uint64_t *frames, size_t count,
                           struct record_sink sink);
/* A new file has begun. */
void kernel_names_forget_sent(struct kernel_names *names);
