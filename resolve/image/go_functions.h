/* The table of functions, frames and lines that Go's runtime needs, and so keeps when stripped. */
#pragma once

#include "resolve/image/image.h"

struct go_table {
    uint64_t code, function_count;
    unsigned instruction_size;
    unsigned flags_offset; /* in a function's record */
    struct cursor names, unit_files, file_names, programs, functions;
};

/* What Go's own tracebacks know at one address. */
struct go_frame {
    const char *function;
    int32_t size; /* from the stack pointer to the return address */
    bool is_outermost, switches_stacks;
};

/* False if the image has none, or that of a Go before 1.18, or does not say where the code is. */
bool go_table_open(struct image *image, struct go_table *table);
void go_functions_for_each(const struct go_table *table,
                           void (*visit)(void *context, const char *name, uint64_t address,
                                         uint64_t size),
                           void *context);
bool go_frame_at(const struct go_table *table, uint64_t address, struct go_frame *frame);
/* In inlined code, the innermost line. Sets nothing if there is none. */
void go_line_at(const struct go_table *table, uint64_t address, const char **file, unsigned *line);
