#include "sampler/target/space/perf_map.h"

#include <fcntl.h>

enum { SEAL_SIZE = 256 };

void perf_map_init(struct perf_map *map)
{
    *map = (struct perf_map){.place.root = -1, .fd = -1};
}

void perf_map_deinit(struct perf_map *map)
{
    cleanup_fd(&map->fd);
    cleanup_fd(&map->place.root);
}

void perf_map_rewind(struct perf_map *map)
{
    if (map->is_remote)
        cleanup_fd(&map->fd);
    *map = (struct perf_map){
        .place = map->place, .fd = map->fd, .is_remote = map->is_remote, .refused = map->refused};
}

static void update_place(struct perf_map_place *place, const struct target *process)
{
    struct thread_status status;
    struct thread_stat leader;
    CLEANUP_FD int root = target_open_root(process);
    if (root < 0 || !target_read_status(process, process->pid, &status) ||
        !target_read_stat(process, process->pid, &leader))
        return;
    cleanup_fd(&place->root);
    *place = (struct perf_map_place){take_fd(&root), process->pid,
                                     status.inner_pid ? status.inner_pid : process->pid, status.uid,
                                     leader.start_ticks};
}

static uint64_t compute_seal(const struct perf_map *map)
{
    char bytes[SEAL_SIZE];
    size_t size = map->offset < sizeof bytes ? map->offset : sizeof bytes;
    ssize_t got = pread(map->fd, bytes, size, (off_t)(map->offset - size));
    return got > 0 ? hash_bytes(bytes, (size_t)got) : 0;
}

static void open_map(struct perf_map *map, struct module_cache *cache)
{
    const struct perf_map_place *place = &map->place;
    CLEANUP_FREE char *path = mem_format(JIT_MAP_PATH_FORMAT, place->inner_pid);
    struct file_facts file;
    uint64_t needed = map->is_remote && map->offset > SEAL_SIZE ? map->offset - SEAL_SIZE : 0;
    CLEANUP_FD int fd = guarded_open(file_place_in_root(place->root, path), needed, &file);
    if (fd < 0 && errno == ETIMEDOUT)
        module_cache_note_unanswered(cache, path);
    if (fd < 0 || jit_map_is_stale(&file.status, place->start_ticks))
        return;
    if (!jit_map_is_trusted(&file.status, place->user)) {
        map->refused = true;
        module_cache_warn(cache, "perf-map", "%s is ignored: it is not owned by process %d's user",
                          path, place->pid);
        return;
    }
    cleanup_fd(&map->fd);
    map->fd = take_fd(&fd);
    if (!map->is_remote)
        map->offset = 0;
    map->is_remote = file.is_remote;
}

void perf_map_find(struct perf_map *map, const struct target *process, struct module_cache *cache)
{
    struct stat file;
    if (map->refused ||
        (map->fd >= 0 && !map->is_remote && fstat(map->fd, &file) == 0 && file.st_nlink))
        return;
    update_place(&map->place, process);
    if (map->place.root < 0)
        return;
    open_map(map, cache);
    if (map->is_remote && map->fd >= 0 && map->offset && compute_seal(map) != map->seal) {
        map->offset = 0;
        cleanup_fd(&map->fd);
        open_map(map, cache);
    }
}

/* Returns how many bytes it used. */
static size_t send_lines(struct perf_map *map, char *text, size_t size, pid_t pid,
                         struct module_cache *cache)
{
    size_t used = 0;
    for (char *end; (end = memchr(text + used, '\n', size - used));) {
        struct record record = {RECORD_CODE_NAME, .code_name = {.pid = pid}};
        size_t length = (size_t)(end - text) - used;
        struct code_name_record *entry = &record.code_name;
        entry->name = jit_map_parse_line(text + used, length, &entry->start, &entry->size);
        if (entry->name && !map->skipping_line)
            module_cache_send(cache, &record);
        map->skipping_line = false;
        used += length + 1;
    }
    if (used || size < PERF_MAP_LINE_LIMIT)
        return used;
    map->skipping_line = true;
    return size;
}

void perf_map_send(struct perf_map *map, pid_t pid, struct module_cache *cache)
{
    struct stat file;
    if (map->fd < 0 || fstat(map->fd, &file) < 0)
        return;
    if (!map->offset || compute_seal(map) != map->seal) {
        map->offset = 0;
        map->skipping_line = false;
    }
    uint64_t size = (uint64_t)file.st_size;
    if (size > map->offset && size - map->offset > JIT_MAP_SIZE_LIMIT - map->total) {
        map->refused = true;
        perf_map_deinit(map);
        module_cache_warn(cache, "perf-map",
                          "the perf map of process %d has passed 1 GiB and is read no further",
                          pid);
        return;
    }
    while (map->offset < size) {
        char text[PERF_MAP_LINE_LIMIT];
        size_t wanted = size - map->offset < sizeof text ? size - map->offset : sizeof text;
        ssize_t got = pread(map->fd, text, wanted, (off_t)map->offset);
        size_t used = got > 0 ? send_lines(map, text, (size_t)got, pid, cache) : 0;
        if (!used)
            break;
        map->offset += used;
        map->total += used;
    }
    map->seal = compute_seal(map);
}
