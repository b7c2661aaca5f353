#include "sampler/target/space/preserve.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/message.h"
#include "resolve/image/debug_file.h"
#include "resolve/image/store.h"

#include <fcntl.h>

/* Another psample may have saved a file of that name just now. */
static bool rename_unless_taken(int folder, const char *from, const char *to)
{
    return renameat2(folder, from, folder, to, RENAME_NOREPLACE) == 0 ||
           (errno == EINVAL && renameat(folder, from, folder, to) == 0);
}

/* A reader never sees half a file. */
static struct error *write_whole(int folder, const char *name, const struct image *image)
{
    CLEANUP_FREE char *partial = mem_format(".%s.%d", name, getpid());
    unlinkat(folder, partial, 0);
    CLEANUP_FD int fd = openat(folder, partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && file_write_all(fd, image_contents(image), image_info(image)->file_size) &&
        rename_unless_taken(folder, partial, name))
        return NULL;
    struct error *error = error_from_errno(errno, "cannot write to the store");
    unlinkat(folder, partial, 0);
    return error;
}

enum stored { STORED_NOTHING, STORED_SAME, STORED_OTHER };

static enum stored compare_stored(const char *folder, const char *name, const struct image *image)
{
    CLEANUP_FREE char *path = mem_format("%s/%s", folder, name);
    DESTROY(image) struct image *stored = NULL;
    DESTROY(error) struct error *error = image_from_path(path, &stored);
    if (error)
        return error->errno_value == ENOENT ? STORED_NOTHING : STORED_OTHER;
    size_t size = image_info(image)->file_size;
    bool is_same = image_info(stored)->file_size == size &&
                   memcmp(image_contents(stored), image_contents(image), size) == 0;
    return is_same ? STORED_SAME : STORED_OTHER;
}

static struct error *save(struct module_cache *cache, const char *folder_path, const char *name,
                          const struct image *image)
{
    uint64_t size = image_info(image)->file_size;
    CLEANUP_FREE char *path = mem_format("%s/%s", folder_path, name);
    if (access(path, F_OK) == 0)
        return NULL;
    if (size > cache->store_room)
        return error_create("it would pass the limit for one recording; raise --store-limit");
    CLEANUP_FD int folder = -1;
    TRY(file_make_directories(folder_path, 0700, &folder));
    DESTROY(error) struct error *error = write_whole(folder, name, image);
    if (error)
        return compare_stored(folder_path, name, image) == STORED_SAME ? NULL : TAKE(error);
    cache->store_room -= size;
    message_verbose("saved %s as %s", image_info(image)->name, path);
    return NULL;
}

/* NULL unless only the process can see it. */
static struct image *find_hidden_debug_file(const struct module *module, const char *path,
                                            const struct target *process)
{
    CLEANUP_FD int root = process ? target_open_root(process) : -1;
    if (root < 0 || image_has_debug_section(module->image, ".debug_info"))
        return NULL;
    DESTROY(image)
    struct image *found =
        debug_file_find(module->image, &(struct debug_search){.root = root, .path = path}, NULL);
    if (!found)
        return NULL;
    DESTROY(image)
    struct image *at_hand =
        debug_file_find(module->image, &(struct debug_search){.root = -1, .path = path}, NULL);
    return at_hand ? NULL : TAKE(found);
}

/* What another recording has saved is neither replaced, nor added to, nor taken for ours. An
 * image from memory lacks most names, so it must not stand for the file in others. */
static char *choose_folder(const struct module_cache *cache, const struct module *module,
                           const char *path, const struct image *debug_file)
{
    const struct image_info *info = image_info(module->image);
    CLEANUP_FREE char *name = member_path(path, module->key.elf_offset);
    CLEANUP_FREE char *key = store_key(info->build_id, name, info->file_size, info->modified);
    CLEANUP_FREE char *shared = mem_format("%s/%s", cache->store, key);
    enum stored stored = compare_stored(shared, STORE_EXECUTABLE, module->image);
    bool fits =
        stored == STORED_NOTHING ||
        (stored == STORED_SAME &&
         (!debug_file || compare_stored(shared, STORE_DEBUG_FILE, debug_file) == STORED_SAME));
    return fits && !module->rebuilt_size ? TAKE(shared)
                                         : store_copy_folder(shared, module_copy_number(module));
}

static struct error *save_module(struct module_cache *cache, const struct module *module,
                                 const char *path, const struct target *process)
{
    if (!guarded_answers(file_place_at(AT_FDCWD, cache->store)))
        return error_create("%s: %s", cache->store, guarded_error_text(ETIMEDOUT));
    DESTROY(image) struct image *debug_file = find_hidden_debug_file(module, path, process);
    CLEANUP_FREE char *folder = choose_folder(cache, module, path, debug_file);
    TRY(save(cache, folder, STORE_EXECUTABLE, module->image));
    return debug_file ? save(cache, folder, STORE_DEBUG_FILE, debug_file) : NULL;
}

bool preserve_module(struct module_cache *cache, struct module *module, const char *path,
                     const struct target *process)
{
    if (!cache->store || module->store_refused)
        return true;
    if (clock_monotonic() < module->next_path_check)
        return false;
    struct file_facts file;
    CLEANUP_FD int fd = guarded_open(file_place_at(AT_FDCWD, path), COPY_NOTHING, &file);
    if (fd >= 0 && file.status.st_dev == module->key.device &&
        file.status.st_ino == module->key.inode) {
        if (file.is_remote) /* each look takes a process */
            module->next_path_check = clock_monotonic() + NS_PER_SECOND / 2;
        /* Rewritten in place, it has changed for us too, and there is nothing left to save. */
        return module_key_of_file(&file.status).modified != module->key.modified;
    }
    /* A module without a build-id is stored under each of its paths. */
    if (module->is_stored && module->build_id_size)
        return true;
    DESTROY(error) struct error *error = save_module(cache, module, path, process);
    module->is_stored = !error;
    if (error) {
        module->store_refused = true;
        module_cache_warn(cache, "not-stored", "%s was not saved for the report: %s", path,
                          error->message);
    }
    return true;
}
