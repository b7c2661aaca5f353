#include "resolve/remote_cache.h"

#include "base/cleanup.h"
#include "base/memory.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

/* The library does not tell where its cache is, so this follows its manual. */
static char *folder_of(const char *build_id)
{
    const char *cache = setting("DEBUGINFOD_CACHE_PATH"), *caches = setting("XDG_CACHE_HOME");
    const char *home = setting("HOME") ?: "";
    CLEANUP_FREE char *old_cache = mem_format("%s/.debuginfod_client_cache", home);
    if (!cache && access(old_cache, F_OK) == 0)
        cache = old_cache;
    return cache    ? mem_format("%s/%s", cache, build_id)
           : caches ? mem_format("%s/debuginfod_client/%s", caches, build_id)
                    : mem_format("%s/.cache/debuginfod_client/%s", home, build_id);
}

char *remote_cache_find(const char *build_id, const char *kind)
{
    CLEANUP_FREE char *folder = folder_of(build_id), *path = mem_format("%s/%s", folder, kind);
    struct stat status;
    return stat(path, &status) == 0 && status.st_size ? TAKE(path) : NULL;
}

/* Versions of the library spell a path in different ways, but each ends with the file's name, in
 * which # may stand for any character. */
static bool may_stand_for(const char *entry, const char *source)
{
    const char *name = text_base_name(source);
    if (strlen(entry) < strlen(name))
        return false;
    for (entry += strlen(entry) - strlen(name); *name; entry++, name++)
        if (*entry != *name && *entry != '#')
            return false;
    return true;
}

void remote_cache_forget_miss(const char *build_id, const char *kind, const char *source)
{
    CLEANUP_FREE char *path = folder_of(build_id);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *name = entry->d_name;
        bool matches = source ? text_starts_with(name, kind) && may_stand_for(name, source)
                              : strcmp(name, kind) == 0;
        struct stat status;
        if (matches && fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            status.st_size == 0)
            unlinkat(dirfd(folder), name, 0);
    }
    closedir(folder);
}
