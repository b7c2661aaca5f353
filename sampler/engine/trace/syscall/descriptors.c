#include "sampler/engine/trace/syscall/descriptors.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void descriptor_cache_deinit(struct descriptor_cache *cache)
{
    for (size_t i = 0; i < DESCRIPTOR_CACHE_SIZE; i++)
        free(cache->entries[i].path);
}

const char *descriptor_cache_path(struct descriptor_cache *cache, pid_t tid, int fd)
{
    struct cached_descriptor *entry =
        &cache->entries[((unsigned)tid * 7 + (unsigned)fd) % DESCRIPTOR_CACHE_SIZE];
    if (entry->path && entry->generation == cache->generation && entry->tid == tid &&
        entry->fd == fd)
        return entry->path;

    char link[48], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/%d/fd/%d", tid, fd);
    ssize_t length = readlink(link, path, sizeof path);
    if (length < 0)
        return NULL;
    free(entry->path);
    *entry =
        (struct cached_descriptor){cache->generation, tid, fd, mem_strndup(path, (size_t)length)};
    return entry->path;
}
