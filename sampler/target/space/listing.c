#include "sampler/target/space/listing.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/ioctl.h>

/* The kernel's struct procmap_query, which older headers lack. */
struct map_query {
    uint64_t size, query_flags, query_address;
    uint64_t start, end, flags, page_size, offset, inode;
    uint32_t device_major, device_minor, name_size, build_id_size;
    uint64_t name_address, build_id_address;
};

#define MAP_QUERY _IOWR('f', 17, struct map_query)
#define DELETED_SUFFIX " (deleted)"

enum {
    QUERY_READABLE = 1,
    QUERY_WRITABLE = 2,
    QUERY_EXECUTABLE = 4,
    QUERY_SHARED = 8,
    QUERY_COVERING_OR_NEXT = 16,
    QUERY_HAS_FILE = 32,
};

void listing_deinit(struct listing *listing)
{
    ARRAY_DEINIT(&listing->mappings);
    arena_deinit(&listing->paths);
}

static void add(struct listing *listing, struct mapping mapping)
{
    mapping.path = arena_strdup(&listing->paths, mapping.path);
    ARRAY_PUSH(&listing->mappings, mapping);
}

static bool strip_deleted(char *path)
{
    bool deleted = text_ends_with(path, DELETED_SUFFIX);
    if (deleted)
        path[strlen(path) - strlen(DELETED_SUFFIX)] = '\0';
    return deleted;
}

static struct mapping mapping_of_answer(const struct map_query *answer, char *path)
{
    bool deleted = strip_deleted(path);
    return (struct mapping){.start = answer->start,
                            .end = answer->end,
                            .offset = answer->offset,
                            .inode = answer->inode,
                            .device_major = answer->device_major,
                            .device_minor = answer->device_minor,
                            .readable = answer->flags & QUERY_READABLE,
                            .writable = answer->flags & QUERY_WRITABLE,
                            .executable = answer->flags & QUERY_EXECUTABLE,
                            .shared = answer->flags & QUERY_SHARED,
                            .deleted = deleted,
                            .path = path};
}

/* A maps file that was opened after an exec describes the next program. */
static enum listing_outcome done_if_current(const struct target *process)
{
    return target_is_current(process) ? LISTING_DONE : LISTING_GONE;
}

static enum listing_outcome query_up_to(const struct target *process, uint64_t start, uint64_t end,
                                        uint64_t flags, size_t count, struct listing *listing)
{
    CLEANUP_FD int maps = proc_open(process, "maps", O_RDONLY);
    if (maps < 0)
        return LISTING_GONE;
    char path[PATH_MAX];
    for (uint64_t address = start; address < end && count; count--) {
        struct map_query query = {.size = sizeof query,
                                  .query_flags = flags,
                                  .query_address = address,
                                  .name_size = sizeof path,
                                  .name_address = (uintptr_t)path};
        int status = ioctl(maps, MAP_QUERY, &query);
        if (status < 0 && errno == ENAMETOOLONG) {
            query.name_address = query.name_size = 0;
            status = ioctl(maps, MAP_QUERY, &query);
        }
        if (status < 0 && errno != ENOENT)
            return errno == ESRCH || errno == EINTR ? LISTING_GONE : LISTING_UNSUPPORTED;
        if (status < 0 || query.start >= end)
            break;
        if (!query.name_size)
            path[0] = '\0';
        add(listing, mapping_of_answer(&query, path));
        address = query.end;
    }
    return done_if_current(process);
}

enum listing_outcome listing_query(const struct target *process, uint64_t start, uint64_t end,
                                   struct listing *listing)
{
    /* Looking for the next executable mapping walks all those in between. */
    uint64_t flags = QUERY_EXECUTABLE | (end - start > 1 ? QUERY_COVERING_OR_NEXT : 0);
    return query_up_to(process, start, end, flags, SIZE_MAX, listing);
}

enum listing_outcome listing_query_next_file(const struct target *process, uint64_t address,
                                             struct listing *listing)
{
    return query_up_to(process, address, UINT64_MAX,
                       QUERY_READABLE | QUERY_HAS_FILE | QUERY_COVERING_OR_NEXT, 1, listing);
}

enum listing_outcome listing_read_next_file(const struct target *process, uint64_t address,
                                            struct listing *listing)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (!proc_read_file(process, "maps", &text))
        return LISTING_GONE;
    char *rest = buffer_string(&text);
    for (char *line; (line = strsep(&rest, "\n"));) {
        struct mapping mapping;
        const char *cause;
        if (mapping_parse(line, &mapping, &cause) && mapping.end > address && mapping.readable &&
            mapping.inode) {
            add(listing, mapping);
            break;
        }
    }
    return done_if_current(process);
}

enum listing_outcome listing_read(const struct target *process, struct listing *listing)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (!proc_read_file(process, "maps", &text) || !text.length)
        return LISTING_GONE;
    char *rest = buffer_string(&text);
    uint64_t last_end = 0;
    for (char *line; (line = strsep(&rest, "\n"));) {
        struct mapping mapping;
        const char *cause;
        /* The file is read in pieces, so lines can overlap when the process is mapping. */
        if (mapping_parse(line, &mapping, &cause) && mapping.executable &&
            mapping.start >= last_end) {
            add(listing, mapping);
            last_end = mapping.end;
        }
    }
    return done_if_current(process);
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

void listing_map_file_name(const struct mapping *mapping, char name[MAP_FILE_NAME_SIZE])
{
    snprintf(name, MAP_FILE_NAME_SIZE, "map_files/%" PRIx64 "-%" PRIx64, mapping->start,
             mapping->end);
}

bool listing_still_has(const struct target *process, const struct mapping *mapping)
{
    /* Its owner may read this link, though not follow it. */
    char name[MAP_FILE_NAME_SIZE], path[PATH_MAX];
    listing_map_file_name(mapping, name);
    ssize_t length = readlinkat(proc_directory(process), name, path, sizeof path - 1);
    if (length < 0)
        return false;
    path[length] = '\0';
    return strip_deleted(path) == mapping->deleted && strcmp(path, mapping->path) == 0;
}
