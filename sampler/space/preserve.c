#include "sampler/space/preserve.h"

#include "base/file.h"
#include "base/message.h"
#include "resolve/image/debug_file.h"
#include "resolve/image/store.h"

#include <fcntl.h>

/* A reader never sees half a file. */
static struct error *write_whole(int folder, const char *name, const struct image *image)
{
    CLEANUP_FREE char *partial = mem_format(".%s.%d", name, getpid());
    unlinkat(folder, partial, 0);
    CLEANUP_FD int fd = openat(folder, partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && file_write_all(fd, image_contents(image), image_info(image)->file_size) &&
        renameat(folder, partial, folder, name) == 0)
        return NULL;
    struct error *error = error_from_errno(errno, "cannot write to the store");
    unlinkat(folder, partial, 0);
    return error;
}

static struct error *save(struct module_cache *cache, const char *key, const char *name,
                          const struct image *image)
{
    uint64_t size = image_info(image)->file_size;
    CLEANUP_FREE char *folder_path = mem_format("%s/%s", cache->store, key);
    CLEANUP_FREE char *path = mem_format("%s/%s", folder_path, name);
    /* A smaller file of one build-id is stripped, or was rebuilt from memory. */
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) && (uint64_t)status.st_size >= size)
        return NULL;
    if (size > cache->store_room)
        return error_create("it would pass the limit for one recording; raise --store-limit");
    CLEANUP_FD int folder = -1;
    TRY(file_make_directories(folder_path, 0700, &folder));
    TRY(write_whole(folder, name, image));
    cache->store_room -= size;
    message_verbose("saved %s as %s", image_info(image)->name, path);
    return NULL;
}

static struct error *save_debug_file(struct module_cache *cache, const struct module *module,
                                     const char *key, const char *path,
                                     const struct proc_process *process)
{
    CLEANUP_FD int root = process ? proc_open(process, "root", O_PATH | O_DIRECTORY) : -1;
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
    return at_hand ? NULL : save(cache, key, STORE_DEBUG_FILE, found);
}

bool preserve_module(struct module_cache *cache, struct module *module, const char *path,
                     const struct proc_process *process)
{
    if (!cache->store || module->store_refused)
        return true;
    struct stat status;
    if (stat(path, &status) == 0 && status.st_dev == module->key.device &&
        status.st_ino == module->key.inode) {
        /* Rewritten in place, it has changed for us too, and there is nothing left to save. */
        return module_key_of_file(&status).modified != module->key.modified;
    }
    const struct image_info *info = image_info(module->image);
    CLEANUP_FREE char *key = store_key(info->build_id, path, info->file_size, info->modified);
    DESTROY(error) struct error *error = save(cache, key, STORE_EXECUTABLE, module->image);
    if (!error)
        error = save_debug_file(cache, module, key, path, process);
    if (error) {
        module->store_refused = true;
        module_cache_warn(cache, "not-stored", "%s was not saved for the report: %s", path,
                          error->message);
    }
    return true;
}
