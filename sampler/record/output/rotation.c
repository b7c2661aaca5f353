#include "sampler/record/output/rotation.h"

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/message.h"
#include "base/path_walk.h"
#include "base/text.h"
#include "format/compressor.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

static const char stamp_shape[] = ".00000000T000000.000Z";

/* Where the time goes in a path. */
static size_t stem_length(const char *path)
{
    size_t length = strlen(path) - strlen(compression_suffix(path));
    const char *name = text_base_name(path);
    const char *dot = memrchr(name, '.', length - (size_t)(name - path));
    return dot && dot > name ? (size_t)(dot - path) : length;
}

char *rotation_path(const char *path, int64_t time)
{
    struct tm utc;
    char stamp[32];
    gmtime_r(&(time_t){time / NS_PER_SECOND}, &utc);
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%S", &utc);
    size_t stem = stem_length(path);
    return mem_format("%.*s.%s.%03dZ%s", (int)stem, path, stamp,
                      (int)(time % NS_PER_SECOND / NS_PER_MS), path + stem);
}

static bool is_rotated_name(const char *name, const char *base_name)
{
    size_t stem = stem_length(base_name);
    if (strncmp(name, base_name, stem) != 0)
        return false;
    const char *at = name + stem;
    for (const char *shape = stamp_shape; *shape; shape++, at++) {
        if (*shape == '0' ? !isdigit((unsigned char)*at) : *at != *shape)
            return false;
    }
    return strcmp(at, base_name + stem) == 0;
}

static bool is_our_file(int directory, const char *name)
{
    struct stat status;
    return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode) &&
           status.st_uid == geteuid();
}

static int compare_newest_first(const void *a, const void *b)
{
    return strcmp(*(char *const *)b, *(char *const *)a);
}

static DIR *open_directory_of(const char *path)
{
    CLEANUP_FREE char *inside = mem_format("%.*s.", (int)(text_base_name(path) - path), path);
    struct path_end end;
    if (!path_walk(&(struct path_rules){.root = -1, .own_links_only = true}, inside, &end))
        return NULL;
    CLEANUP_FD int located = end.directory;
    int fd = openat(located, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? NULL : fdopendir(fd);
}

void rotation_prune(const char *path, unsigned keep)
{
    CLEANUP_DIR DIR *directory = open_directory_of(path);
    if (!directory) {
        message_warning("cannot look for old recordings beside %s: %s", path, strerror(errno));
        return;
    }
    CLEANUP_ARRAY ARRAY(char *) names = {0};
    for (struct dirent *entry; (entry = readdir(directory));) {
        if (is_rotated_name(entry->d_name, text_base_name(path)) &&
            is_our_file(dirfd(directory), entry->d_name))
            ARRAY_PUSH(&names, mem_strdup(entry->d_name));
    }
    ARRAY_SORT(&names, compare_newest_first);
    for (size_t i = 0; i < names.count; i++) {
        if (i >= keep && unlinkat(dirfd(directory), names.items[i], 0) < 0 && errno != ENOENT)
            message_warning("cannot remove %s: %s", names.items[i], strerror(errno));
        free(names.items[i]);
    }
}
