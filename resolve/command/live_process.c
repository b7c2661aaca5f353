#include "resolve/command/live_process.h"

#include "base/file.h"
#include "base/intern.h"
#include "base/message.h"
#include "format/maps.h"
#include "resolve/command/jit_names.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

enum { MAPS_SIZE_LIMIT = 256 << 20, HEADERS_SIZE = 4096, VDSO_SIZE_LIMIT = 1 << 20 };

struct live_process {
    struct resolver *resolver;
    char *directory; /* in /proc, of a thread that is alive */
    unsigned word_size;
    struct buffer maps;
    ARRAY(struct mapping) mappings;
    struct interner file_ids;
    ARRAY(struct resolved_module *) modules;
    struct jit_names jit;
    bool jit_is_current;
};

/* False, with errno set, if they cannot be read or there are none. */
static bool read_mappings(struct live_process *process)
{
    CLEANUP_FREE char *path = mem_format("%s/maps", process->directory);
    CLEANUP(buffer_deinit) struct buffer maps = {0};
    errno = ESRCH;
    if (!file_read_at(AT_FDCWD, path, MAPS_SIZE_LIMIT, &maps) || !maps.length)
        return false;
    buffer_deinit(&process->maps);
    process->maps = maps;
    maps = (struct buffer){0};
    process->mappings.count = 0;
    for (char *rest = buffer_string(&process->maps), *line; (line = strsep(&rest, "\n"));) {
        struct mapping mapping;
        const char *cause;
        if (mapping_parse(line, &mapping, &cause))
            ARRAY_PUSH(&process->mappings, mapping);
    }
    return true;
}

/* When the main thread has ended, only the other threads show the mappings. */
static bool read_through_any_thread(struct live_process *process, pid_t pid)
{
    CLEANUP_FREE char *path = mem_format("/proc/%d/task", pid);
    CLEANUP_DIR DIR *threads = opendir(path);
    for (const struct dirent *thread; threads && (thread = readdir(threads));) {
        free(process->directory);
        process->directory = mem_format("/proc/%s", thread->d_name);
        if (thread->d_name[0] != '.' && read_mappings(process))
            return true;
    }
    return false;
}

struct error *live_process_create(struct resolver *resolver, pid_t pid,
                                  struct live_process **result)
{
    DESTROY(live_process) struct live_process *process = mem_zalloc(1, sizeof *process);
    process->resolver = resolver;
    process->directory = mem_format("/proc/%d", pid);
    if (!read_mappings(process)) {
        if (errno == ENOENT)
            return error_create("no such process: %d", pid);
        if (errno == EACCES || errno == EPERM)
            return error_create("process %d may not be read: run as its user, or as root", pid);
        if (!read_through_any_thread(process, pid))
            return error_create("process %d has no mappings: it has ended, or is a kernel thread",
                                pid);
    }
    process->word_size = 4;
    ARRAY_FOR_EACH(mapping, &process->mappings)
        if (mapping->start > UINT32_MAX)
            process->word_size = 8;
    *result = TAKE(process);
    return NULL;
}

void live_process_destroy(struct live_process *process)
{
    free(process->directory);
    buffer_deinit(&process->maps);
    ARRAY_DEINIT(&process->mappings);
    interner_deinit(&process->file_ids);
    ARRAY_DEINIT(&process->modules);
    jit_names_deinit(&process->jit);
    free(process);
}

void live_process_refresh(struct live_process *process)
{
    read_mappings(process);
    process->jit_is_current = false;
}

const char *live_process_jit_name(struct live_process *process, uint64_t address)
{
    if (!process->jit_is_current)
        jit_names_update(&process->jit, process->directory);
    process->jit_is_current = true;
    return jit_names_find(&process->jit, address);
}

unsigned live_process_word_size(const struct live_process *process)
{
    return process->word_size;
}

static struct image *image_in_memory(const struct live_process *process,
                                     const struct mapping *mapping, size_t limit)
{
    CLEANUP_FREE char *path = mem_format("%s/mem", process->directory);
    CLEANUP_FD int memory = open(path, O_RDONLY | O_CLOEXEC);
    size_t size = mapping->end - mapping->start < limit ? mapping->end - mapping->start : limit;
    CLEANUP_FREE void *bytes = mem_alloc(size);
    struct image *image = NULL;
    if (memory >= 0 && pread(memory, bytes, size, (off_t)mapping->start) == (ssize_t)size)
        error_destroy(image_from_memory(bytes, size, mapping->path, &image));
    return image;
}

/* A new string: a path that leads to the very file that is mapped, or NULL. */
static char *locate_file(const struct live_process *process, const struct mapping *mapping)
{
    char *paths[] = {
        mapping->deleted ? NULL : mem_format("%s/root%s", process->directory, mapping->path),
        mem_format("%s/map_files/%" PRIx64 "-%" PRIx64, process->directory, mapping->start,
                   mapping->end),
        mem_format("%s/exe", process->directory),
    };
    char *found = NULL;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct stat status;
        if (!found && paths[i] && stat(paths[i], &status) == 0 && status.st_ino == mapping->inode)
            found = TAKE(paths[i]);
        free(paths[i]);
    }
    return found;
}

static struct resolved_module *open_module(struct live_process *process,
                                           const struct mapping *mapping)
{
    CLEANUP_FREE char *root = mem_format("%s/root", process->directory);
    CLEANUP_FREE char *location = mapping_has_file(mapping) ? locate_file(process, mapping) : NULL;
    struct module_identity identity = {.path = mapping->path, .root = root, .location = location};
    DESTROY(image) struct image *loaded = NULL;
    if (!mapping_has_file(mapping)) {
        if ((loaded = image_in_memory(process, mapping, VDSO_SIZE_LIMIT))) {
            identity.contents = image_contents(loaded);
            identity.contents_size = image_info(loaded)->file_size;
        }
    } else if (!location) {
        /* The file is gone, but its build-id is in memory, and may lead to a copy. */
        ARRAY_FOR_EACH(first, &process->mappings)
            if (!loaded && first->inode == mapping->inode && !first->offset &&
                strcmp(first->path, mapping->path) == 0)
                loaded = image_in_memory(process, first, HEADERS_SIZE);
        identity.build_id = loaded ? image_info(loaded)->build_id : NULL;
    }
    if (identity.location || identity.contents || identity.build_id)
        return resolver_module(process->resolver, &identity);
    message_warning("%s cannot be read as the process has it; try as root", mapping->path);
    return NULL;
}

struct resolved_module *live_process_find(struct live_process *process, uint64_t address,
                                          uint64_t *bias)
{
    ARRAY_FOR_EACH(mapping, &process->mappings) {
        if (address < mapping->start || address >= mapping->end)
            continue;
        /* The end of .bss is an anonymous mapping just after the file's last. Where addresses are
         * not randomised, older kernels join it to the heap. */
        bool is_anonymous = !mapping->path[0] || strcmp(mapping->path, "[heap]") == 0;
        if (is_anonymous && !mapping->executable && mapping > process->mappings.items &&
            mapping[-1].end == mapping->start)
            mapping--;
        if (!mapping_has_file(mapping) && strcmp(mapping->path, "[vdso]") != 0)
            return NULL;
        const uint64_t key[] = {mapping->device_major, mapping->device_minor, mapping->inode};
        bool added;
        uint32_t id = intern(&process->file_ids, key, sizeof key, &added);
        if (added)
            ARRAY_PUSH(&process->modules, open_module(process, mapping));
        /* Data segments can share a page of the file, so the first mapping tells the bias best. */
        while (!mapping->executable && mapping->offset && mapping > process->mappings.items &&
               mapping[-1].inode == mapping->inode)
            mapping--;
        struct resolved_module *module = process->modules.items[id];
        if (module)
            module_load_bias(module, mapping->start, mapping->offset, mapping->executable, bias);
        return module;
    }
    return NULL;
}
