#include "sampler/target/space/locate.h"

#include "sampler/target/space/listing.h"
#include "sampler/target/space/rebuild.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/sysmacros.h>

enum { COMPARED_SIZE = 4096, VDSO_SIZE_LIMIT = 1 << 20 };
/* How far into an archive's member its code may start. */
enum { MEMBER_SEARCH_SIZE = 256 << 20 };

struct module *locate_with_bias(struct module_search *search, struct module *module)
{
    const struct mapping *mapping = search->mapping;
    if (module &&
        image_load_bias(module->image, mapping->start, mapping->offset - module->key.elf_offset,
                        mapping->executable, &search->bias))
        return module;
    module_release(search->cache, module);
    return NULL;
}

static bool is_same_inode(const struct module_key *key, const struct mapping *mapping)
{
    return key->inode == mapping->inode &&
           key->device == makedev(mapping->device_major, mapping->device_minor);
}

static bool starts_with_same_code(const struct module_search *search, const struct module *module)
{
    uint8_t loaded[COMPARED_SIZE];
    uint64_t offset = search->mapping->offset - module->key.elf_offset;
    uint64_t file_size = image_info(module->image)->file_size;
    if (!search->process || offset >= file_size)
        return false;
    size_t size =
        target_read_memory(search->process, search->mapping->start, loaded, sizeof loaded);
    if (size > file_size - offset)
        size = file_size - offset;
    return size && memcmp(loaded, image_contents(module->image) + offset, size) == 0;
}

static bool is_the_mapped_file(const struct module_search *search, const struct module *module)
{
    if (search->build_id.size) {
        return search->build_id.size == module->build_id_size &&
               memcmp(search->build_id.data, module->build_id, module->build_id_size) == 0;
    }
    if (is_same_inode(&module->key, search->mapping))
        return true;
    /* On overlayfs and btrfs, stat and the maps file can name one file differently. */
    if (!search->process || !target_is_current(search->process))
        return module->key.inode == search->mapping->inode &&
               listing_names_our_file_so(image_contents(module->image), search->mapping);
    if (module->build_id_address)
        return module_is_loaded_at(module, search->process, search->bias);
    return module->key.inode == search->mapping->inode && starts_with_same_code(search, module);
}

struct module *locate_if_mapped(struct module_search *search, struct module *module)
{
    module = locate_with_bias(search, module);
    if (module && is_the_mapped_file(search, module))
        return module;
    module_release(search->cache, module);
    return NULL;
}

/* A loader can map a library straight from an archive that holds it uncompressed. Generated code is
 * mapped shared, if from a file at all, and is not worth this search. */
static struct module *open_member(struct module_search *search, int fd,
                                  const struct file_facts *file)
{
    const struct mapping *mapping = search->mapping;
    for (uint64_t back = 0; !mapping->shared && back < mapping->offset && back < MEMBER_SEARCH_SIZE;
         back += SMALLEST_PAGE) {
        char magic[SELFMAG];
        uint64_t offset = mapping->offset - back;
        if (pread(fd, magic, SELFMAG, (off_t)offset) != SELFMAG)
            break;
        if (memcmp(magic, ELFMAG, SELFMAG) != 0)
            continue;
        struct module *member = module_from_file(search->cache, fd, file, offset, mapping->path);
        if (member && module_explains(member, mapping))
            return member;
        module_release(search->cache, member);
    }
    return NULL;
}

static int open_file(struct module_search *search, struct file_place place, uint64_t copy_from,
                     struct file_facts *file)
{
    int fd = guarded_open(place, copy_from, file);
    search->met_remote |= file->is_remote;
    search->met_hung |= fd < 0 && errno == ETIMEDOUT;
    return fd;
}

struct module *locate_open(struct module_search *search, struct file_place place)
{
    struct file_facts file;
    CLEANUP_FD int fd = open_file(search, place, COPY_NOTHING, &file);
    if (fd >= 0 && file.is_remote) {
        struct module *copied = module_find_open(search->cache, search->mapping, &file.status);
        if (copied)
            return copied;
        cleanup_fd(&fd);
        fd = open_file(search, place, 0, &file);
    }
    if (fd < 0)
        return NULL;
    struct module *module = module_from_file(search->cache, fd, &file, 0, search->mapping->path);
    /* The file that holds a library can be a program itself. */
    struct module *member =
        module && module_explains(module, search->mapping) ? NULL : open_member(search, fd, &file);
    if (member) {
        module_release(search->cache, module);
        return member;
    }
    struct module_key key = module_key_of_file(&file.status);
    search->found_other_format = !module && is_same_inode(&key, search->mapping);
    return module;
}

/* Between the listing and now, another file may have taken the place. */
struct module *locate_if_still_mapped(struct module_search *search, struct module *module)
{
    if (!module || is_same_inode(&module->key, search->mapping) ||
        target_still_maps(search->process, search->mapping))
        return locate_with_bias(search, module);
    module_release(search->cache, module);
    return NULL;
}

static struct module *by_root_of(struct module_search *search, const struct target *process)
{
    if (!process || search->mapping->deleted)
        return NULL;
    CLEANUP_FD int root = target_open_root(process);
    if (root < 0)
        return NULL;
    return locate_if_mapped(search,
                            locate_open(search, file_place_in_root(root, search->mapping->path)));
}

struct module *locate_by_path(struct module_search *search)
{
    struct module *module = by_root_of(search, search->process);
    /* For a process that has ended, and under chroot, where the kernel gives the path as we see it.
     */
    if (!module && !search->found_other_format)
        module = locate_if_mapped(
            search, locate_open(search, file_place_at(AT_FDCWD, search->mapping->path)));
    if (!module && !search->found_other_format)
        module = by_root_of(search, search->ancestor);
    return module;
}

static struct module *by_target(struct module_search *search)
{
    const struct target *process = search->process;
    return process ? process->ops->open_module(process, search) : locate_by_path(search);
}

static struct module *among_open_files(struct module_search *search)
{
    return locate_if_mapped(search, module_find_open(search->cache, search->mapping, NULL));
}

static struct module *from_memory(struct module_search *search)
{
    if (!search->process)
        return NULL;
    struct module_cache *cache = search->cache;
    const char *path = search->mapping->path;
    struct rebuild_limits limits = {cache->rebuild_room, .resident_only = search->met_remote};
    struct rebuilt_image rebuilt;
    enum rebuild_outcome outcome =
        rebuild_image(search->process, search->mapping, limits, &rebuilt);
    if (outcome == REBUILD_TOO_LARGE)
        module_cache_warn(cache, "not-rebuilt",
                          "%s cannot be opened, and is too large to be read from memory", path);
    if (outcome != REBUILD_DONE)
        return NULL;
    struct module *module = module_from_rebuilt(cache, &rebuilt, path);
    if (module)
        module->is_remote |= search->met_remote;
    return locate_if_still_mapped(search, module);
}

/* One kernel gives the same vdso to every process of a kind. */
static struct module *own_vdso(struct module_cache *cache, enum machine machine)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!header || machine_from_elf(header->e_machine) != machine)
        return NULL;
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    return module_from_bytes(cache, header, size, "[vdso]");
}

static struct module *find_vdso(struct module_search *search, enum machine machine)
{
    bool is_from_this_kernel = !search->process || !search->process->is_one_instant;
    struct module *module = is_from_this_kernel ? own_vdso(search->cache, machine) : NULL;
    const struct mapping *mapping = search->mapping;
    size_t size = mapping->end - mapping->start;
    if (!module && search->process && size <= VDSO_SIZE_LIMIT) {
        CLEANUP_FREE uint8_t *bytes = mem_alloc(size);
        if (target_read_memory(search->process, mapping->start, bytes, size) == size)
            module = module_from_bytes(search->cache, bytes, size, mapping->path);
    }
    return locate_with_bias(search, module);
}

struct module *locate_module(struct module_cache *cache, const struct mapper *mapper,
                             const struct mapping *mapping, struct bytes build_id, uint64_t *bias)
{
    static struct module *(*const ways[])(struct module_search *) = {by_target, among_open_files,
                                                                     from_memory};
    struct module_search search = {cache, mapper->process, mapper->ancestor, mapping,
                                   .build_id = build_id};
    struct module *module = NULL;
    if (strcmp(mapping->path, "[vdso]") == 0) {
        module = find_vdso(&search, mapper->machine);
    } else if (mapping_has_file(mapping)) {
        for (size_t i = 0; i < COUNT_OF(ways) && !module && !search.found_other_format; i++)
            module = ways[i](&search);
    }
    if (search.met_hung && (!module || module->is_in_memory))
        module_cache_note_unanswered(cache, mapping->path);
    *bias = search.bias;
    return module;
}
