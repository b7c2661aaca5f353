/* The fields of a resolver and its modules, for the files that implement resolver.h. */
#pragma once

#include "base/intern.h"
#include "resolve/build_index.h"
#include "resolve/dwarf/debug_info.h"
#include "resolve/image/decoder.h"
#include "resolve/image/range_index.h"
#include "resolve/image/symbols.h"
#include "resolve/remote.h"
#include "resolve/resolver.h"

struct resolver {
    struct resolver_settings settings;
    int sysroot; /* a directory, or -1 */
    struct remote *remote;
    struct build_index builds; /* of the debug directories */
    bool builds_indexed;
    struct interner module_ids;
    ARRAY(struct resolved_module *) modules;
    struct interner strings;
};

/* One copy of the code of several functions. */
struct shared_function {
    const char *name;    /* "first or second"; NULL for code that has one function */
    bool has_one_source; /* they are instances of one template */
};

struct shared_code {
    bool is_prepared, linker_can_fold, linked_by_gold;
    struct range_index jumps; /* from a target to the index of a symbol that only jumps there */
    struct interner ids;
    ARRAY(struct shared_function) functions;
};

struct exported_function {
    uint64_t addresses[4]; /* one for each version */
    unsigned count;
    bool is_uncertain; /* it is chosen at run time */
};

struct linkage {
    bool exports_read, imports_read;
    struct interner export_names, import_addresses;
    ARRAY(struct exported_function) exports;
    ARRAY(const char *) import_names;
};

struct function_jumps {
    bool is_described;
    size_t first, count;
};

/* The tail calls of the functions that were asked about. */
struct tail_jumps {
    struct interner entries;
    ARRAY(struct function_jumps) functions;
    ARRAY(uint64_t) addresses; /* 0 for a jump that was not found */
};

struct resolved_module {
    struct resolver *resolver;
    struct module_identity identity;
    struct module_status status;
    int root; /* identity.root, or -1 */

    bool binary_sought, debug_file_sought, debug_info_opened, overwritten;
    struct image *binary, *debug_file;
    char *rejection; /* the first file that was refused, and why */
    struct debug_info *debug_info;
    struct symbol_table *symbols;
    struct decoder *decoder;

    struct interner symbol_ids; /* of mangled names' pointers */
    ARRAY(const char *) readable_symbols;
    ARRAY(struct source_frame) frames;
    struct shared_code shared_code;
    struct linkage linkage;
    struct tail_jumps tail_jumps;
};

/* resolver.c */
/* Takes a new string, or NULL, and returns one that lives as long as the resolver. */
const char *resolver_keep(struct resolver *resolver, char *text);

/* search.c: each looks once. NULL for none. */
struct image *module_binary(struct resolved_module *module);
/* The separate one; NULL too if the binary has its own DWARF. */
struct image *module_debug_file(struct resolved_module *module);
/* Whether its path and /usr/lib/debug have the binary and its DWARF. It leaves the module as it is.
 */
bool module_is_installed(const struct resolved_module *module);
/* As debug_host's open. */
struct image *module_open_linked(void *context, const char *path, const char *build_id,
                                 unsigned attempt, bool *exhausted);

/* frames.c */
const char *module_readable_symbol(struct resolved_module *module, const char *name);
/* NULL if it has no name. */
const char *module_readable_function(struct resolved_module *module,
                                     struct declared_function *function);

/* shared_code.c */
/* Reads what the first lookup would. */
void module_prepare_shared_code(struct resolved_module *module);
/* `found` is what DWARF has for the address, and stays valid. */
struct shared_function module_shared_function(struct resolved_module *module, uint64_t address,
                                              const struct debug_frames *found);
void shared_code_deinit(struct shared_code *shared);

/* linkage.c: each gives NULL for none. */
const struct exported_function *module_exported_function(struct resolved_module *module,
                                                         const char *name);
/* By the address of its slot or of its stub. */
const char *module_imported_name(struct resolved_module *module, uint64_t address);
void linkage_deinit(struct linkage *linkage);

/* tail_calls.c */
void tail_jumps_deinit(struct tail_jumps *jumps);

/* module.c */
PRINTF_LIKE(2) void module_add_problem(struct resolved_module *module, const char *format, ...);
/* False, with a problem added, once one of its open files has been overwritten or cut. */
bool module_is_intact(struct resolved_module *module);
/* False if there is no code at the address. */
bool module_decode(struct resolved_module *module, uint64_t address,
                   struct instruction *instruction);
/* False unless there is a direct call at the address. */
bool module_call_target(struct resolved_module *module, uint64_t address, uint64_t *target);
struct symbol_table *module_symbols(struct resolved_module *module);
/* NULL for none. */
struct debug_info *module_debug_info(struct resolved_module *module);
