/* The files that a core's process had mapped, and where the same builds are now. A core holds
 * little of their code, but it has the first page of each, with the build-id. */
#pragma once

#include "format/record_sampling.h"
#include "resolve/image/image.h"
#include "sampler/target/core/core_file.h"

struct core_binary {
    const char *path; /* as the process knew it */
    bool deleted;
    bool is_data;     /* known not to be ELF */
    bool may_be_code; /* one of its mappings was executable, or the core does not say */
    uint64_t header_address;
    struct elf_headers headers; /* from the core; with no segments if it lacks them */
    uint8_t id[BUILD_ID_LIMIT];
    size_t id_size;
    char *build_id;             /* the same in hex; NULL when unknown */
    ARRAY(struct mapping) code; /* the mappings that the core calls executable */

    struct image *image; /* NULL until it is found */
    int root;            /* under which the image's name leads to it; -1 for our own */
    char *rejection;     /* why the first file that was tried is not it; may be NULL */
};

struct core_binaries {
    ARRAY(struct core_binary) list;
    size_t *of_file;             /* an index into the list for each of the core's files */
    struct core_binary *program; /* NULL when unknown */
};

struct binary_places {
    int sysroot;       /* -1 for none */
    const char *store; /* NULL for none */
};

void core_binaries_init(struct core_binaries *binaries, const struct core_file *core);
void core_binaries_deinit(struct core_binaries *binaries);

/* Each is false unless the file that it finds fits all that the core says of it. */
bool core_binary_try(struct core_binary *binary, const struct core_file *core, int root,
                     const char *path);
bool core_binary_find(struct core_binary *binary, const struct core_file *core,
                      struct binary_places places);

/* For a mapping whose permissions the core does not give, as in those of gcore. */
bool core_binary_has_code_at(const struct core_binary *binary, uint64_t offset, uint64_t page);
/* Reads what a process cannot have changed: the segments that are not writable. */
size_t core_binary_read(const struct core_binary *binary, uint64_t offset, void *out, size_t size);
