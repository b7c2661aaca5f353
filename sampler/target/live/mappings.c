#include "sampler/target/live/mappings.h"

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

static uint64_t query_flags(struct mapping_query wanted)
{
    static const uint64_t filters[] = {[MAPPINGS_OF_CODE] = QUERY_EXECUTABLE,
                                       [MAPPINGS_OF_READABLE_FILES] =
                                           QUERY_READABLE | QUERY_HAS_FILE};
    /* Looking for the next mapping of a kind walks all those in between. */
    return filters[wanted.filter] | (wanted.end - wanted.start > 1 ? QUERY_COVERING_OR_NEXT : 0);
}

enum listing_outcome proc_query_mappings(const struct target *process, struct mapping_query wanted,
                                         struct listing *listing)
{
    CLEANUP_FD int maps = proc_open(process, "maps", O_RDONLY);
    if (maps < 0)
        return LISTING_GONE;
    char path[PATH_MAX];
    for (uint64_t address = wanted.start; address < wanted.end && wanted.limit; wanted.limit--) {
        struct map_query query = {.size = sizeof query,
                                  .query_flags = query_flags(wanted),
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
        if (status < 0 || query.start >= wanted.end)
            break;
        if (!query.name_size)
            path[0] = '\0';
        listing_add(listing, mapping_of_answer(&query, path));
        address = query.end;
    }
    return done_if_current(process);
}

void proc_map_file_name(const struct mapping *mapping, char name[MAP_FILE_NAME_SIZE])
{
    snprintf(name, MAP_FILE_NAME_SIZE, "map_files/%" PRIx64 "-%" PRIx64, mapping->start,
             mapping->end);
}

bool proc_still_maps(const struct target *process, const struct mapping *mapping)
{
    /* Its owner may read this link, though not follow it. */
    char name[MAP_FILE_NAME_SIZE], path[PATH_MAX];
    proc_map_file_name(mapping, name);
    ssize_t length = readlinkat(proc_directory(process), name, path, sizeof path - 1);
    if (length < 0)
        return false;
    path[length] = '\0';
    return strip_deleted(path) == mapping->deleted && strcmp(path, mapping->path) == 0;
}

int proc_open_root(const struct target *process)
{
    return proc_open(process, "root", O_PATH | O_DIRECTORY);
}

static struct module *by_map_files(const struct target *process, struct module_search *search)
{
    char name[MAP_FILE_NAME_SIZE];
    proc_map_file_name(search->mapping, name);
    return locate_if_still_mapped(
        search, locate_open(search, file_place_at(proc_directory(process), name)));
}

static struct module *by_executable_link(const struct target *process, struct module_search *search)
{
    CLEANUP_FD int folder = proc_open(process, ".", O_PATH);
    if (folder < 0)
        return NULL;
    /* It may well be another file, whose troubles are not this one's. */
    struct module_search trial = *search;
    struct module *module = locate_open(&trial, file_place_at(folder, "exe"));
    search->found_other_format = trial.found_other_format;
    return locate_if_mapped(search, module);
}

struct module *proc_open_module(const struct target *process, struct module_search *search)
{
    struct module *module = by_map_files(process, search);
    if (!module && !search->found_other_format)
        module = locate_by_path(search);
    if (!module && !search->found_other_format)
        module = by_executable_link(process, search);
    return module;
}
