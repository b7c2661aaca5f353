/* The table of functions, frames and lines that Go's runtime needs, and so keeps when stripped. */
#pragma once

#include "resolve/image/image.h"

struct go_table {
    uint64_t address, code, function_count;
    unsigned instruction_size;
    unsigned flags_offset; /* in a function's record */
    struct cursor names, unit_files, file_names, programs, functions;
};

/* What Go's own tracebacks know at one address. */
struct go_frame {
    const char *function;
    uint64_t start, end;
    struct cursor record;
    uint8_t special; /* the runtime's number for a function that it treats specially */
    int32_t arguments_size;
    int32_t size; /* from the stack pointer to the return address */
    bool is_outermost, switches_stacks;
};

struct go_range {
    uint64_t start, end;
};

/* The runtime's description of its binary. */
struct go_module {
    struct go_range data, bss, plain_bss; /* the last holds no pointer to the heap */
    struct go_range types;
    struct cursor function_data;
};

/* A function at an address, which may be inlined into the next. */
struct go_source_frame {
    const char *function, *file;
    unsigned line, declaration_line;
    uint8_t special;
};

/* What the compiler keeps of each function for the runtime. */
enum go_function_data {
    GO_ARGUMENT_MAPS,
    GO_LOCAL_MAPS,
    GO_STACK_OBJECTS,
    GO_INLINED_CALLS,
    GO_OPEN_DEFERS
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

bool go_module_open(struct image *image, const struct go_table *table, struct go_module *module);
/* Where the function with this name starts, in linear time; 0 for none. */
uint64_t go_function_named(const struct go_table *table, const char *name);
/* It has failed if the function has none. */
struct cursor go_function_data(const struct go_table *table, const struct go_module *module,
                               const struct go_frame *frame, enum go_function_data which);
/* Which of a function's maps of pointers holds at an address. */
int32_t go_pointer_map_at(const struct go_table *table, const struct go_frame *frame,
                          uint64_t address);
/* Innermost first, and the frame's own function last. Returns how many, from 1 to `room`. */
size_t go_source_frames_at(const struct go_table *table, const struct go_module *module,
                           const struct go_frame *frame, uint64_t address,
                           struct go_source_frame *frames, size_t room);
