#include "sampler/target/space/moved_code.h"

#include <sys/param.h>

enum { SEGMENT_SHIFT_LIMIT = 8 << 20 };

bool moved_code_may_precede(const struct region *region, const struct mapping *next)
{
    return next->offset && !next->shared && next->inode != region->listed.inode &&
           next->start - region->mapping.end < next->offset + SEGMENT_SHIFT_LIMIT;
}

static uint64_t page_end(uint64_t address)
{
    return address - address % SMALLEST_PAGE + SMALLEST_PAGE;
}

/* The range lies within one page. */
static bool has_bytes_of(const struct region *file, const struct target *process, uint64_t start,
                         uint64_t end)
{
    uint8_t loaded[SMALLEST_PAGE];
    size_t size = end - start, available;
    const uint8_t *bytes = image_bytes_at(file->module->image, start - file->bias, &available);
    return bytes && available >= size && target_read_memory(process, start, loaded, size) == size &&
           memcmp(loaded, bytes, size) == 0;
}

bool moved_code_is_at(const struct region *region, const struct target *process, uint64_t address)
{
    return has_bytes_of(region, process,
                        MAX(region->mapping.start, page_end(address) - SMALLEST_PAGE),
                        MIN(region->mapping.end, page_end(address)));
}

struct split {
    struct module_cache *cache;
    const struct target *process;
    const struct region *whole, *file;
    region_list *parts;
    uint64_t covered; /* the parts reach up to here */
};

static void add_anonymous(struct split *split, uint64_t end)
{
    if (split->covered < end)
        ARRAY_PUSH(split->parts,
                   region_create_part(split->cache, split->whole, NULL, split->covered, end));
    split->covered = end;
}

static void add_moved(struct split *split, uint64_t start, uint64_t end)
{
    if (start == end)
        return;
    add_anonymous(split, start);
    ARRAY_PUSH(split->parts,
               region_create_part(split->cache, split->whole, split->file, start, end));
    split->covered = end;
}

static void add_equal_runs(struct split *split, uint64_t start, uint64_t end)
{
    uint64_t run = start;
    for (uint64_t at = start, next; at < end; at = next) {
        next = MIN(page_end(at), end);
        if (!has_bytes_of(split->file, split->process, at, next)) {
            add_moved(split, run, at);
            run = next;
        }
    }
    add_moved(split, run, end);
}

static enum moved_code_outcome split_by_segments(struct split *split)
{
    const struct region *file = split->file;
    /* V8 maps a part of its own code a second time, in the midst of generated code. */
    if (!file->module || (file->module->build_id_address && !file->has_witness))
        return MOVED_CODE_NONE;
    const struct image_info *info = image_info(file->module->image);
    const struct mapping *whole = &split->whole->mapping;
    bool overlaps = false;
    for (size_t i = 0; i < info->segment_count; i++) {
        const struct image_segment *segment = &info->segments[i];
        uint64_t start = MAX(split->covered, file->bias + segment->address);
        uint64_t end = MIN(whole->end, file->bias + segment->address + segment->file_size);
        if (segment->executable && start < end) {
            overlaps = true;
            add_equal_runs(split, start, end);
        }
    }
    if (split->covered == whole->start)
        return overlaps ? MOVED_CODE_DIFFERENT : MOVED_CODE_NONE;
    add_anonymous(split, whole->end);
    return MOVED_CODE_FOUND;
}

enum moved_code_outcome moved_code_split(struct module_cache *cache, const struct mapper *mapper,
                                         const struct region *region, const struct mapping *next,
                                         region_list *parts)
{
    struct region *file = region_create(cache, mapper, next, (struct bytes){0});
    struct split split = {cache, mapper->process, region, file, parts, region->mapping.start};
    enum moved_code_outcome outcome = split_by_segments(&split);
    region_destroy(cache, file);
    return outcome;
}
