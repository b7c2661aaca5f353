#include "sampler/target/space/listing.h"

#include "base/clock.h"
#include "base/file.h"

#include <fcntl.h>

void listing_deinit(struct listing *listing)
{
    ARRAY_DEINIT(&listing->mappings);
    arena_deinit(&listing->paths);
}

void listing_add(struct listing *listing, struct mapping mapping)
{
    mapping.path = arena_strdup(&listing->paths, mapping.path);
    ARRAY_PUSH(&listing->mappings, mapping);
}

bool mapping_query_selects(struct mapping_query query, const struct mapping *mapping)
{
    return mapping->end > query.start && mapping->start < query.end &&
           (query.filter != MAPPINGS_OF_CODE || mapping->executable) &&
           (query.filter != MAPPINGS_OF_READABLE_FILES || (mapping->readable && mapping->inode));
}

static enum listing_outcome read_mappings(const struct target *process, struct mapping_query wanted,
                                          struct listing *listing)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (!target_read_maps(process, &text) || !text.length)
        return LISTING_GONE;
    char *rest = buffer_string(&text);
    uint64_t last_end = 0;
    for (char *line; wanted.limit && (line = strsep(&rest, "\n"));) {
        struct mapping mapping;
        const char *cause;
        /* The file is read in pieces, so lines can overlap when the process is mapping. */
        if (mapping_parse(line, &mapping, &cause) && mapping_query_selects(wanted, &mapping) &&
            mapping.start >= last_end) {
            listing_add(listing, mapping);
            last_end = mapping.end;
            wanted.limit--;
        }
    }
    /* A maps file that was opened after an exec describes the next program. */
    return target_is_current(process) ? LISTING_DONE : LISTING_GONE;
}

static struct mapping_query code_between(uint64_t start, uint64_t end)
{
    return (struct mapping_query){MAPPINGS_OF_CODE, start, end, SIZE_MAX};
}

static struct mapping_query next_file(uint64_t address)
{
    return (struct mapping_query){MAPPINGS_OF_READABLE_FILES, address, UINT64_MAX, 1};
}

enum listing_outcome listing_query(const struct target *process, uint64_t start, uint64_t end,
                                   struct listing *listing)
{
    return process->ops->query_mappings(process, code_between(start, end), listing);
}

enum listing_outcome listing_read(const struct target *process, struct listing *listing)
{
    return read_mappings(process, code_between(0, UINT64_MAX), listing);
}

enum listing_outcome listing_query_next_file(const struct target *process, uint64_t address,
                                             struct listing *listing)
{
    return process->ops->query_mappings(process, next_file(address), listing);
}

enum listing_outcome listing_read_next_file(const struct target *process, uint64_t address,
                                            struct listing *listing)
{
    return read_mappings(process, next_file(address), listing);
}

bool listing_names_our_file_so(const void *mapped_at, const struct mapping *theirs)
{
    enum { OWN_MAPS_SIZE_LIMIT = 64 << 20 };
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (!file_read_at(AT_FDCWD, "/proc/self/maps", OWN_MAPS_SIZE_LIMIT, &text))
        return false;
    char *rest = buffer_string(&text);
    for (char *line; (line = strsep(&rest, "\n"));) {
        struct mapping ours;
        const char *cause;
        if (mapping_parse(line, &ours, &cause) && ours.start == (uintptr_t)mapped_at)
            return ours.inode == theirs->inode && ours.device_major == theirs->device_major &&
                   ours.device_minor == theirs->device_minor;
    }
    return false;
}

struct listing *listing_create(const struct target *process)
{
    DESTROY(listing) struct listing *listing = mem_zalloc(1, sizeof *listing);
    listing->time = clock_unix();
    enum listing_outcome outcome = listing_query(process, 0, UINT64_MAX, listing);
    if (outcome == LISTING_UNSUPPORTED) {
        listing->mappings.count = 0;
        outcome = listing_read(process, listing);
    }
    return outcome == LISTING_DONE ? TAKE(listing) : NULL;
}

void listing_destroy(struct listing *listing)
{
    listing_deinit(listing);
    free(listing);
}

bool listing_same_mapping(const struct mapping *a, const struct mapping *b)
{
    return a->start == b->start && a->end == b->end && a->offset == b->offset &&
           a->inode == b->inode && a->device_major == b->device_major &&
           a->device_minor == b->device_minor;
}
