/* The ELF images that address spaces have mapped, each opened once however many map it. */
#pragma once

#include "base/hash.h"
#include "resolve/image/image.h"
#include "sampler/space/space.h"

#include <sys/stat.h>

/* An image that is in no file has only a size and, as its inode, a hash of its bytes. */
struct module_key {
    uint64_t device, inode, size;
    int64_t modified, changed;
};

struct module {
    struct module_key key;
    struct image *image;
    bool is_in_memory;
    uint8_t build_id[BUILD_ID_LIMIT];
    size_t build_id_size;
    uint64_t build_id_address; /* the ELF address of those bytes; 0 if they are not loaded */
    bool image_sent, store_refused;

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
    bool lacks_map_query;
    uint64_t last_region_id;
};

struct module_key module_key_of_file(const struct stat *status);

/* Each returns a new reference, or NULL if that is not an ELF image. */
struct module *module_from_file(struct module_cache *cache, int fd, const char *path);
struct module *module_from_bytes(struct module_cache *cache, const void *bytes, size_t size,
                                 const char *name);
/* The file of this mapping, if it is open already. */
struct module *module_find_open(struct module_cache *cache, const struct mapping *mapping);

struct module *module_share(struct module_cache *cache, struct module *module);
/* Accepts NULL. */
void module_release(struct module_cache *cache, struct module *module);

/* Whether the process has this module's build-id where it would be under this bias. */
bool module_is_loaded_at(const struct module *module, const struct proc_process *process,
                         uint64_t bias);

void module_cache_send(struct module_cache *cache, const struct record *record);
/* Tells the user now, and the reader of the recording later. */
PRINTF_LIKE(3)
void module_cache_warn(struct module_cache *cache, const char *topic, const char *format, ...);
