/* The paths behind descriptors. Looking one up costs as much as the rest of a stop, so the recent
 * ones are kept until any traced call could have changed them. A zeroed cache is empty. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

enum { DESCRIPTOR_CACHE_SIZE = 64 };

struct descriptor_cache {
    uint64_t generation;
    struct cached_descriptor {
        uint64_t generation;
        pid_t tid;
        int fd;
        char *path;
    } entries[DESCRIPTOR_CACHE_SIZE];
};

void descriptor_cache_deinit(struct descriptor_cache *cache);
/* NULL for a descriptor that is not open. Valid until the next call. */
const char *descriptor_cache_path(struct descriptor_cache *cache, pid_t tid, int fd);

static inline void descriptor_cache_forget(struct descriptor_cache *cache)
{
    cache->generation++;
}
