/* The table of functions and lines that Go's runtime needs, and so keeps when stripped. */
#pragma once

#include "resolve/image/image.h"

struct go_table {
    uint64_t code, function_count;
    unsigned instruction_size;
    struct cursor names, unit_files, file_names, programs, functions;
};

/* False if the image has none, or that of a Go before 1.18. */
bool go_table_open(struct image *image, struct go_table *table);
void go_functions_for_each(const struct go_table *table,
                           void (*visit)(void *context, const char *name, uint64_t address,
                                         uint64_t size),
                           void *context);
/* In inlined code, the innermost line. Sets nothing if there is none. */
void go_line_at(const struct go_table *table, uint64_t address, const char **file, unsigned *line);
