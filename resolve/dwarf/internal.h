/* What the files of this folder share. libdw reads the DIEs. Line programs and range lists are read
 * here, because libdw merges the rows of discarded functions into those of live ones, and can take
 * a split unit's addresses only from a file that it has found and opened by itself. */
#pragma once

#include "base/intern.h"
#include "resolve/dwarf/debug_info.h"
#include "resolve/image/range_index.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

/* Gives back the spare room of an array that will not grow again. */
#define ARRAY_TRIM(array)                                                                        \
    do {                                                                                         \
        if ((array)->count) {                                                                    \
            (array)->items = mem_resize((array)->items, (array)->count, sizeof *(array)->items); \
            (array)->capacity = (array)->count;                                                  \
        }                                                                                        \
    } while (0)

/* An image with its libdw handle. */
struct dwarf_file {
    struct image *image;
    Dwarf *dwarf;
    struct cursor info;
};

/* What is needed to turn the attributes of a unit's DIEs into addresses. */
struct address_context {
    struct cursor info;       /* the section that holds the DIEs */
    struct cursor addresses;  /* .debug_addr, from the unit's base */
    struct cursor lists;      /* .debug_ranges or .debug_rnglists */
    uint64_t list_index_base; /* the offset in `lists` of the table of lists */
    uint64_t *entries_left;   /* the file's list_entries_left */
    uint64_t base;
    Dwarf_Half version;
    uint8_t address_size, offset_size;
};

struct line_file {
    const char *name, *path;
    uint64_t directory;
};

struct line_table {
    bool header_read, rows_read;
    unsigned version;
    ARRAY(const char *) directories;
    ARRAY(struct line_file) files;
    struct cursor program, argument_counts;
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    ARRAY(struct line_row) rows;
    ARRAY(uint32_t) marks;           /* the offset of the first row in each block of rows */
    ARRAY(uint32_t) sequence_starts; /* in rows, with one more for the end */
    struct range_index sequences;
};

/* A function's code, or one inlined copy. */
struct scope {
    void *die;
    struct declared_function *function;
    uint32_t caller; /* 1 + the index of the scope that it is inlined into; else 0 */
    uint32_t depth;
    uint32_t call_file, call_line, call_column, call_discriminator;
    uint64_t entry;
};

struct unit {
    struct debug_info *owner;
    const struct dwarf_file *file;
    Dwarf_Die die;
    const char *directory;
    struct line_table lines;
    struct split_unit *split;
    bool scopes_read;
    Dwarf_Die tree;                   /* `die`, or the root of the split unit */
    struct address_context addresses; /* of that tree */
    ARRAY(struct scope) scopes;
    struct range_index scope_ranges;
    ARRAY(void *) codeless; /* the DIEs of its other functions, declarations included */
};

struct listed_unit {
    uint64_t offset;   /* of its header */
    struct unit *unit; /* NULL until it is needed */
};

struct debug_info {
    struct debug_host host;
    struct dwarf_file main, supplement;
    struct range_index code; /* the executable sections */

    ARRAY(struct listed_unit) listed_units;
    struct range_index unit_ranges; /* to an index in listed_units */
    bool all_units_indexed;
    /* DIEs may share a range list, so a small file could otherwise stand for any amount of work. */
    uint64_t list_entries_left;
    struct interner unit_ids; /* of Dwarf_CU pointers */
    ARRAY(struct unit *) units;

    struct interner function_ids; /* of DIE pointers */
    ARRAY(struct declared_function *) functions;
    struct interner paths;
    struct arena arena;

    struct image *package; /* the .dwp */
    bool split_unit_missed, damage_seen;
    ARRAY(struct debug_frame) frames;
};

/* debug_info.c */
PRINTF_LIKE(2) void debug_info_add_problem(struct debug_info *info, const char *format, ...);
/* Adds a problem the first time only. */
void debug_info_damaged(struct debug_info *info, const char *what);
void debug_info_bad_range_list(struct debug_info *info);
/* False for what the linker discarded, which keeps an address near 0. */
bool debug_info_is_code(const struct debug_info *info, uint64_t address);
/* NULL if the unit's root cannot be read. */
struct unit *debug_info_unit(struct debug_info *info, Dwarf_CU *handle);

/* unit_index.c */
void unit_index_read_table(struct debug_info *info);
/* Adds the units that .debug_aranges leaves out. */
void unit_index_complete(struct debug_info *info);

/* addresses.c */
struct code_attributes {
    Dwarf_Attribute low, high, ranges; /* valp is NULL for one that is absent */
};

typedef void range_visitor(void *context, uint64_t start, uint64_t end);

/* Reads an offset's length, and returns the contents that follow it. */
struct cursor read_unit_contents(struct cursor *section, uint8_t *offset_size);
/* An attribute that is an offset into a section, or a constant. */
bool die_offset_attribute(Dwarf_Die *die, unsigned name, struct cursor info, uint64_t *value);
bool die_address_attribute(const struct address_context *unit, Dwarf_Die *die, unsigned name,
                           uint64_t *address);
struct address_context address_context_of(struct debug_info *info, const struct dwarf_file *file,
                                          Dwarf_Die *root);
struct code_attributes code_attributes_of(Dwarf_Die *die);
/* False if a range list is damaged, or past the limit. */
bool for_each_code_range(const struct address_context *unit, const struct code_attributes *code,
                         range_visitor *visit, void *context);

/* line_files.c and line_rows.c */
void line_table_read_header(struct unit *unit);
void line_table_deinit(struct line_table *table);
const char *unit_file_path(struct unit *unit, uint64_t index);
bool unit_find_line(struct unit *unit, uint64_t address, struct source_position *position);

/* scopes.c */
/* The innermost, or NULL. */
struct scope *unit_find_scope(struct unit *unit, uint64_t address);

/* functions.c */
bool language_is_c(int language);
struct declared_function *scope_function(struct unit *unit, struct scope *scope);

/* supplement.c and split.c */
/* Use it for dwarf_formref_die, and avoid what calls that, such as dwarf_diename and
 * dwarf_attr_integrate. Accepts NULL. */
bool follow_reference(Dwarf_Attribute *reference, Dwarf_Die *target);
bool dwarf_file_open(struct dwarf_file *file, struct image *image);
void debug_info_open_supplement(struct debug_info *info);
/* For a skeleton unit whose other half is found: sets unit->tree, and adapts the context to it. */
void unit_open_split(struct unit *unit, struct address_context *context);
void split_unit_destroy(struct split_unit *split);
