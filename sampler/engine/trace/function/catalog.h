/* The files that the targets have loaded, with the functions chosen in each and the places in
 * their code where probes go. A file is studied once, however many processes map it. */
#pragma once

#include "base/intern.h"
#include "resolve/image/symbols.h"
#include "sampler/common/settings.h"
#include "sampler/engine/host/probes.h"
#include "sampler/engine/trace/function/pattern.h"
#include "sampler/target/live/process.h"

enum { TRACED_FUNCTION_LIMIT = 10000 };

#define LOADER_HOOK "_dl_debug_state"

enum site_role {
    SITE_ENTRY = 1 << 0,
    SITE_RETURN = 1 << 1,
    SITE_TAIL_JUMP = 1 << 2,   /* to a traced function */
    SITE_LOOP = 1 << 3,        /* back to the entry's probe */
    SITE_IMPORT_JUMP = 1 << 4, /* to another file: a tail jump if we follow it there, else blind */
    SITE_BLIND_JUMP = 1 << 5,  /* to code whose return we cannot see, so the call ends here */
    SITE_THROW = 1 << 6,
    SITE_LANDING = 1 << 7,
    SITE_LOADER = 1 << 8, /* the dynamic loader's hook for debuggers */
};

struct probe_site {
    uint64_t address; /* in the ELF file */
    unsigned roles;
    uint32_t import;      /* for SITE_IMPORT_JUMP */
    uint32_t event;       /* the uprobe event that holds it */
    const char *function; /* for SITE_ENTRY */
    struct probed_instruction instruction;
};

struct traced_function {
    const struct symbol *symbol;
    const char *name;
    const char *obstacle; /* NULL if it can be traced */
};

struct code_file {
    uint64_t inode;
    uint32_t device_major, device_minor;
    char *path;
    int fd;
    struct image *image; /* NULL if it cannot be read; then nothing below is set */
    struct image *debug_file;
    struct symbol_table *symbols;
    struct decoder *decoder;
    ARRAY(struct traced_function) functions; /* by address */

    /* Sites are only ever added: a later file may jump into this one. */
    ARRAY(struct probe_site) sites;
    struct interner site_addresses; /* an address's id is its index in `sites` */
    struct interner planned;        /* the functions whose exits are among them */
    size_t imports_seen;
    bool longjmp_planned;
    size_t sites_defined; /* as uprobes */
};

struct loaded_file {
    struct code_file *file;
    uint64_t bias;
    uint64_t start, end; /* around its executable mappings */
    size_t sites_placed; /* as breakpoints */
};

struct loaded_files {
    struct loaded_file *items;
    size_t count, capacity;
};

struct catalog {
    ARRAY(struct function_pattern) patterns;
    ARRAY(struct code_file *) files;
    struct interner names;
    struct interner imports; /* the functions of other files that traced ones jump to */
    ARRAY(bool) import_followed;
    bool calls_longjmp; /* some file imports it */
    size_t function_count;
};

void catalog_init(struct catalog *catalog, const struct trace_settings *settings);
void catalog_deinit(struct catalog *catalog);

/* Appends what the process has loaded now. Leaves `loaded` empty if the process is gone. */
MUST_CHECK struct error *catalog_scan(struct catalog *catalog, const struct target *process,
                                      struct loaded_files *loaded);
/* By runtime address. NULL for none. Valid until the next scan. */
const struct probe_site *loaded_files_find_site(const struct loaded_files *loaded,
                                                uint64_t address);

/* Whether the code seen so far could load a library or run another program. */
bool catalog_may_grow(const struct catalog *catalog);
/* NULL when every pattern has a function that can be traced. */
const struct function_pattern *catalog_unmatched(const struct catalog *catalog);
