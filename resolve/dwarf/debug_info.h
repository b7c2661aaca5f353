/* One file's DWARF, searched by address. A unit is read when an address first falls in it. */
#pragma once

#include "base/array.h"
#include "resolve/image/image.h"

/* A function as the source declares it. Each string is NULL when unknown. */
struct declared_function {
    const char *name;
    const char *linkage_name;
    const char *file;
    unsigned line, column;
    bool is_mangled_language; /* so `name` alone is not what the linker calls it */
    bool is_assembly;
    const char *readable_name; /* for the user of this module to fill in */
};

struct source_position {
    const char *file; /* NULL when unknown */
    unsigned line, column, discriminator;
};

struct debug_frame {
    struct declared_function *function; /* NULL for code that has lines only */
    struct source_position position;
};

struct debug_frames {
    const struct debug_frame *frames; /* innermost first; valid until the next search */
    size_t count;
    uint64_t start, end; /* the piece of the outermost function around the address, or 0 */
    uint64_t entry;      /* the start of its first piece */
    struct unit *unit;   /* of the outermost function, or NULL */
};

struct debug_host {
    void *context;
    /* Opens a file that the DWARF refers to, or returns NULL. `attempt` counts the places to try,
     * from 0; *exhausted is set when there is no such place. build_id may be NULL. */
    struct image *(*open)(void *context, const char *path, const char *build_id, unsigned attempt,
                          bool *exhausted);
    void (*add_problem)(void *context, const char *problem);
    const char *package_path; /* where a .dwp would be */
    bool verbatim_paths;      /* join directories as addr2line does, without tidying */
};

struct debug_info;

/* NULL, with a problem added, if the DWARF cannot be read. The image must outlive it. */
struct debug_info *debug_info_create(struct image *image, const struct debug_host *host);
void debug_info_destroy(struct debug_info *info);

struct debug_frames debug_info_find(struct debug_info *info, uint64_t address);
/* A new string: the function's name after those of the namespaces and classes around it. */
char *debug_info_qualified_name(const struct declared_function *function);

struct tail_call_site {
    uint64_t address;
    bool is_end; /* of the jump; else its start */
};

struct tail_call_sites {
    struct tail_call_site *items;
    size_t count, capacity;
};

/* Appends those of the function that starts at an address. False unless they are said to be all. */
bool debug_info_tail_calls(struct debug_info *info, uint64_t entry, struct tail_call_sites *sites);

/* These leave the frames of the last search valid. */
bool debug_info_has_function_at(struct debug_info *info, uint64_t address);
/* Whether the unit has the definition of a function with either name, but no code for it. */
bool debug_unit_defines_without_code(struct unit *unit, const char *linkage_name, const char *name);
typedef void function_visitor(void *context, struct declared_function *function);
/* Each function whose code starts where the piece that was found does. */
void debug_info_for_each_function_at(struct debug_info *info, const struct debug_frames *found,
                                     bool in_all_units, function_visitor *visit, void *context);
