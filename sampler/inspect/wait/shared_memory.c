#include "sampler/inspect/wait/shared_memory.h"

#include "base/hash.h"
#include "format/maps.h"
#include "sampler/target/host_view.h"

enum { MAPPED_LIMIT = 1 << 30, READ_LIMIT = 16 << 20 };

/* Never a device, which a read may disturb, or a file, which may be on a mount that hangs. */
static bool is_shared_memory(const struct mapping *mapping)
{
    return mapping->shared && mapping->readable && mapping->writable &&
           (text_starts_with(mapping->path, "/dev/shm/") ||
            text_starts_with(mapping->path, "/SYSV") || text_starts_with(mapping->path, "/memfd:"));
}

bool shared_memory_hash(const struct target *process, uint64_t *hash)
{
    const size_t page_size = (size_t)getpagesize();
    CLEANUP(buffer_deinit) struct buffer maps = {0};
    CLEANUP_FREE char *page = mem_alloc(page_size);
    uint64_t mapped = 0, read = 0;
    *hash = 0;
    if (!target_read_maps(process, &maps))
        return false;
    struct mapping mapping;
    for (char *cursor = buffer_string(&maps); mapping_parse_next(&cursor, &mapping);) {
        if (!is_shared_memory(&mapping))
            continue;
        if ((mapped += mapping.end - mapping.start) > MAPPED_LIMIT)
            return false;
        size_t count = (mapping.end - mapping.start) / page_size;
        CLEANUP_FREE bool *resident = mem_zalloc(count + 1, sizeof *resident);
        if (!process->ops->host->read_residency(process, mapping.start, count, resident))
            return false;
        for (size_t i = 0; i < count; i++) {
            if (!resident[i])
                continue;
            if ((read += page_size) > READ_LIMIT ||
                target_read_memory(process, mapping.start + i * page_size, page, page_size) !=
                    page_size)
                return false;
            const uint64_t parts[] = {*hash, hash_bytes(page, page_size)};
            *hash = hash_bytes(parts, sizeof parts);
        }
    }
    return read > 0;
}
