/* The ELF images that address spaces have mapped, each opened once however many map it. */
#pragma once

#include "base/guarded_file.h"
#include "base/hash.h"
#include "base/intern.h"
#include "resolve/image/image.h"
#include "sampler/target/space/rebuild.h"
#include "sampler/target/space/space.h"

#include <sys/stat.h>

/* An image that is in no file has only a size and, as its inode, a hash of its bytes. */
struct module_key {
    uint64_t device, inode, size;
    int64_t modified, changed;
    uint64_t elf_offset; /* of a member of an archive */
};

struct module {
    struct module_key key;
    struct image *image;
    bool is_in_memory;
    size_t rebuilt_size; /* the memory that it takes, if it was rebuilt from a process */
    bool is_remote;      /* its file is on a file system that could hang */
    int64_t next_path_check;
    uint8_t build_id[BUILD_ID_LIMIT];
    size_t build_id_size;
    uint64_t build_id_address; /* the ELF address of those bytes; 0 if they are not loaded */
    bool image_sent, is_stored, store_refused;

    /* What the unwinder has worked out about this code. */
    struct rule_table *rules;
    void (*destroy_rules)(struct rule_table *rules);

    unsigned references;
    struct module *prev, *next; /* among those with no references */
    UT_hash_handle hh;
};

struct module_cache {
    struct record_sink sink;
    struct module *modules;
    struct module *idle; /* oldest first */
    size_t idle_count;
    char *store; /* NULL when nothing is to be saved */
    uint64_t store_room;
    size_t rebuild_room;
    struct interner unanswered; /* paths that were said not to answer */
    bool lacks_map_query;
    uint64_t last_region_id;
};

struct module_key module_key_of_file(const struct stat *status);

/* The `copy` of its mapping records. It comes from what a process cannot choose. */
uint64_t module_copy_number(const struct module *module);

/* Each returns a new reference, or NULL if that is not an ELF image. */
struct module *module_from_file(struct module_cache *cache, int fd, const struct file_facts *file,
                                uint64_t elf_offset, const char *path);
/* Takes the bytes. */
struct module *module_from_rebuilt(struct module_cache *cache, struct rebuilt_image *rebuilt,
                                   const char *name);
struct module *module_from_bytes(struct module_cache *cache, const void *bytes, size_t size,
                                 const char *name);
/* The image behind this mapping, if it is open already. `file` may be NULL. */
struct module *module_find_open(struct module_cache *cache, const struct mapping *mapping,
                                const struct stat *file);
/* Whether the image has a segment of the mapping's kind at its offset. */
bool module_explains(const struct module *module, const struct mapping *mapping);

struct module *module_share(struct module_cache *cache, struct module *module);
/* Accepts NULL. */
void module_release(struct module_cache *cache, struct module *module);

/* Whether the process has this module's build-id where it would be under this bias. */
bool module_is_loaded_at(const struct module *module, const struct target *process, uint64_t bias);

/* Says, once, that a file's file system does not answer. */
void module_cache_note_unanswered(struct module_cache *cache, const char *path);

void module_cache_send(struct module_cache *cache, const struct record *record);
/* Tells the user now, and the reader of the recording later. */
PRINTF_LIKE(3)
void module_cache_warn(struct module_cache *cache, const char *topic, const char *format, ...);
