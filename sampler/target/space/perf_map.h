/* Follows a process's perf map, and puts its entries in the recording. */
#pragma once

#include "resolve/image/jit_map.h"
#include "sampler/target/space/module.h"

/* Kept from while the process lived, since some write the file as they end. */
struct perf_map_place {
    int root; /* -1 until the process has been asked */
    pid_t pid, inner_pid;
    uid_t user;
    uint64_t start_ticks;
};

struct perf_map {
    struct perf_map_place place;
    int fd;          /* kept open, since the process's /tmp may end with it */
    uint64_t offset; /* of the first byte that was not used */
    uint64_t seal;   /* a hash of the bytes before it, which tells when the file is rewritten */
    uint64_t total;
    bool is_remote; /* `fd` is a copy of the part that is needed next */
    bool skipping_line, refused;
};

enum { PERF_MAP_LINE_LIMIT = 16 << 10 };

void perf_map_init(struct perf_map *map);
void perf_map_deinit(struct perf_map *map);

/* Opens the file, as the process sees and names it, unless it is open. */
void perf_map_find(struct perf_map *map, const struct target *process, struct module_cache *cache);
/* Sends the whole lines that are new. Malformed ones are skipped. */
void perf_map_send(struct perf_map *map, pid_t pid, struct module_cache *cache);
void perf_map_rewind(struct perf_map *map);
