/* From a module and an ELF address to names and lines. A resolver is for one thread at a time, and
 * whatever it returns lives as long as it does. Nothing here fails or prints, but about
 * downloads and the limit on a debug directory: what went wrong with a module is in its status. */
#pragma once

#include "base/buffer.h"
#include "resolve/image/image.h"

/* A zeroed one gives the defaults. */
struct resolver_settings {
    const char *const *debug_directories; /* --debug-dir */
    size_t debug_directory_count;
    const char *sysroot; /* --sysroot */
    const char *store;   /* --store; NULL for the default one */
    bool no_debuginfod;  /* --no-debuginfod */
    /* Paths as addr2line joins them, and no readable `function` in frames. */
    bool verbatim;
};

struct resolver;

/* Copies the settings. */
struct resolver *resolver_create(const struct resolver_settings *settings);
void resolver_destroy(struct resolver *resolver);
DEFINE_DESTROY(resolver)

/* What a recording knows of a file. With only a path, the file there is taken on trust. */
struct module_identity {
    const char *path;
    const char *build_id; /* hex; NULL or "" for none */
    uint64_t size;        /* 0 when unknown; with `modified`, checked if there is no build-id */
    int64_t modified;     /* Unix nanoseconds */
    uint64_t offset;      /* where the ELF file starts inside the one at `path` */
    uint64_t copy;        /* see resolve/image/store.h; 0 when unknown */
    const void *contents; /* the file itself, as for the vdso; else NULL */
    size_t contents_size;
    const char *root; /* where the path is looked up first, such as /proc/PID/root; may be NULL */
    const char *location; /* a sure way to the file, such as /proc/PID/exe; may be NULL */
};

struct resolved_module;

/* Copies the identity, and opens nothing yet. Equal identities give the same module. */
struct resolved_module *resolver_module(struct resolver *resolver,
                                        const struct module_identity *identity);

enum module_detail {
    DETAIL_NONE,
    DETAIL_EXPORTS, /* .dynsym only */
    DETAIL_SYMBOLS, /* Go's table has lines too */
    DETAIL_LINES,   /* DWARF */
};

enum module_origin {
    ORIGIN_NONE,
    ORIGIN_PATH,
    ORIGIN_RECORDING,
    ORIGIN_STORE,
    ORIGIN_SYSROOT,
    ORIGIN_DEBUG_DIRECTORY, /* by build-id or .gnu_debuglink */
    ORIGIN_DEBUGINFOD,
};

struct module_status {
    enum module_detail detail;
    enum module_origin binary_origin, debug_origin;
    const char *binary_path, *debug_path; /* NULL for none; the same if the binary has the DWARF */
    const char *build_id;                 /* recorded, or else found; NULL for none */
    bool unverified;                      /* the identity had only a path */
    bool mismatched;                      /* a file was refused as another build */
    bool stripped;       /* a file was found, with no names, and nothing else was wrong with it */
    const char *source;  /* for people: "DWARF in /usr/lib/debug/...", ".dynsym in ...", "none" */
    const char *problem; /* why there are no names, or what is wrong with them; else NULL */
};

/* Looks for the module's files if that has not been done. Lookups can add a problem later. */
const struct module_status *module_status(struct resolved_module *module);
/* For time that would be spent waiting: reads the names of a module that is likely to be asked
 * about. It does so only if this machine has both the binary and its debug file, so that it
 * downloads nothing, and gives up on no file that has yet to reach the store. */
void module_read_ahead(struct resolved_module *module);
/* What has gone wrong so far, or NULL. Unlike module_status, it looks for no file. */
const char *module_problem(const struct resolved_module *module);
/* The binary or, failing that, its debug file. NULL if neither was found. */
struct image *module_image(struct resolved_module *module);

/* As image_load_bias. With no file it returns false and sets *bias to start - offset, which makes
 * addresses file offsets; the lookups below then find nothing. */
bool module_load_bias(struct resolved_module *module, uint64_t start, uint64_t offset,
                      bool executable, uint64_t *bias);

enum call_site_kind {
    CALL_SITE_FOUND,
    CALL_SITE_NOT_A_CALL, /* no call precedes the return address */
    CALL_SITE_NO_CODE,    /* the binary is not at hand */
};

/* Sets *site to the call instruction behind a return address, or else to the address minus 1. */
enum call_site_kind module_call_site(struct resolved_module *module, uint64_t return_address,
                                     uint64_t *site);

struct source_frame {
    const char *function;     /* for people: qualified, with no parameters; NULL when unknown */
    const char *linkage_name; /* as the compiler wrote it; NULL when unknown */
    const char *file;         /* NULL when unknown */
    const char *declaration_file;
    unsigned line, column, discriminator, declaration_line; /* 0 when unknown */
    bool inlined;                                           /* into the next frame */
};

struct resolution {
    const struct source_frame *frames; /* innermost first; valid until the module's next lookup */
    size_t frame_count;                /* at least 1 */
    /* The contiguous code around the address that belongs to the outermost frame, from symbols,
     * DWARF or .eh_frame. Both are 0 when unknown. Name stripped code module+0xfunction_start. */
    uint64_t function_start, function_end;
    const char *symbol_file; /* with no DWARF, the source file that the symbol table names */
    uint64_t function_entry; /* by DWARF, where the function's first piece starts; else 0 */
};

/* Equal strings need not have equal pointers. Unless verbatim, code that several functions share is
 * one frame, whose function is "first or second". */
void module_resolve(struct resolved_module *module, uint64_t address,
                    struct resolution *resolution);

/* The name of the variable that covers an address, readable unless verbatim; or NULL. */
const char *module_data_symbol(struct resolved_module *module, uint64_t address, uint64_t *offset);

/* By mangled name, in linear time. */
bool module_symbol_address(struct resolved_module *module, const char *name, uint64_t *address);

/* The bytes from an address to the end of its segment, for resolve/image/decoder.h with
 * image_info(module_image())->elf_machine. NULL if the binary is not at hand. */
const uint8_t *module_code(struct resolved_module *module, uint64_t address, size_t *size);

/* Opens a source file named by a frame: under the sysroot, at its own path, then from debuginfod.
 * Returns a descriptor of a regular file, or -1: with ETIMEDOUT, its file system does not answer.
 */
int module_open_source(struct resolved_module *module, const char *file);
