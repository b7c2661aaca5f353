#include "sampler/engine/perf/mappings.h"

#include "base/clock.h"
#include "base/text.h"
#include "sampler/target/space/listing.h"

#include <sys/mman.h>

struct mmap_record {
    struct perf_event_header header;
    pid_t pid, tid;
    uint64_t start, size, offset;
    uint32_t device_major, device_minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
};

pid_t perf_mapping_pid(const struct perf_event_header *header)
{
    return ((const struct mmap_record *)header)->pid;
}

void perf_post_mapping(struct pipeline *pipeline, const struct perf_event_header *header,
                       int64_t time)
{
    static const char deleted_suffix[] = " (deleted)";
    const struct mmap_record *mapped = (const void *)header;
    bool is_deleted = text_ends_with(mapped->path, deleted_suffix);
    bool is_anonymous = text_starts_with(mapped->path, "//");
    size_t length = strlen(mapped->path) - (is_deleted ? strlen(deleted_suffix) : 0);
    CLEANUP_FREE char *path = mem_strndup(mapped->path, is_anonymous ? 0 : length);
    struct mapping_record record = {.time = clock_to_unix(time),
                                    .pid = mapped->pid,
                                    .mapping = {.start = mapped->start,
                                                .end = mapped->start + mapped->size,
                                                .offset = *path == '/' ? mapped->offset : 0,
                                                .inode = mapped->inode,
                                                .device_major = mapped->device_major,
                                                .device_minor = mapped->device_minor,
                                                .readable = mapped->protection & PROT_READ,
                                                .writable = mapped->protection & PROT_WRITE,
                                                .executable = mapped->protection & PROT_EXEC,
                                                .shared = mapped->flags & MAP_SHARED,
                                                .deleted = is_deleted,
                                                .path = path}};
    pipeline_post_mapping(pipeline, &record);
}

void perf_post_present_mappings(struct pipeline *pipeline, const struct target *process,
                                int64_t time)
{
    DESTROY(listing) struct listing *listing = listing_create(process);
    if (!listing)
        return;
    ARRAY_FOR_EACH(mapping, &listing->mappings) {
        struct mapping_record record = {
            .time = clock_to_unix(time), .pid = process->pid, .mapping = *mapping};
        pipeline_post_mapping(pipeline, &record);
    }
}
