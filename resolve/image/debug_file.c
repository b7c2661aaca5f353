#include "resolve/image/debug_file.h"

#include "base/guarded_file.h"
#include "base/text.h"
#include "resolve/image/store.h"

#include <fcntl.h>
#include <libdeflate.h>

#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug"

/* Keeps the first reason: the first place tried is the likeliest. */
PRINTF_LIKE(2) static void reject(char **rejected, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (rejected && !*rejected)
        *rejected = mem_vformat(format, arguments);
    va_end(arguments);
}

struct image *debug_file_open(int root, const char *path, const char *build_id, char **rejected)
{
    return debug_file_open_member(root, path, 0, build_id, rejected);
}

struct image *debug_file_open_member(int root, const char *path, uint64_t offset,
                                     const char *build_id, char **rejected)
{
    CLEANUP_FD int fd = guarded_open(file_place_in_root(root, path), offset, NULL);
    if (fd < 0) {
        if (errno != ENOENT && errno != ENOTDIR)
            reject(rejected, "%s: %s", path, guarded_error_text(errno));
        return NULL;
    }
    DESTROY(image) struct image *image = NULL;
    DESTROY(error) struct error *error = image_from_member(fd, offset, path, &image);
    if (error) {
        reject(rejected, "%s", error->message);
        return NULL;
    }
    const char *found = image_info(image)->build_id;
    if (build_id && (!found || strcmp(found, build_id) != 0)) {
        reject(rejected, "%s " ANOTHER_BUILD ": its build-id is %s, not %s", path,
               found ? found : "missing", build_id);
        return NULL;
    }
    return TAKE(image);
}

static struct image *open_by_id(int root, const char *directory, const char *build_id,
                                char **rejected)
{
    CLEANUP_FREE char *path =
        mem_format("%s/.build-id/%.2s/%s.debug", directory, build_id, build_id + 2);
    return debug_file_open(root, path, build_id, rejected);
}

static struct image *find_by_id(const char *build_id, const struct debug_search *search,
                                char **rejected)
{
    if (!build_id_is_valid(build_id))
        return NULL;
    struct image *found = NULL;
    for (size_t i = 0; i < search->directory_count && !found; i++)
        found = open_by_id(-1, search->directories[i], build_id, rejected);
    return found ? found : open_by_id(search->root, SYSTEM_DEBUG_DIRECTORY, build_id, rejected);
}

struct debug_link {
    const struct image *image;
    const char *name;
    uint32_t checksum;
    char **rejected;
};

static bool read_link(const struct image *image, struct debug_link *link)
{
    Elf_Data *data = elf_rawdata(image_section(image, ".gnu_debuglink", NULL), NULL);
    if (!data || !data->d_buf)
        return false;
    struct cursor fields = {.next = data->d_buf, .left = data->d_size};
    link->name = text_base_name(cursor_string(&fields));
    cursor_take(&fields, (fields.left - data->d_size) & 3);
    link->checksum = (uint32_t)cursor_unsigned(&fields, 4);
    return !fields.failed && link->name[0];
}

static struct image *open_linked(const struct debug_link *link, int root, const char *prefix,
                                 const char *directory)
{
    CLEANUP_FREE char *path = mem_format("%s%s/%s", prefix, directory, link->name);
    DESTROY(image) struct image *file = debug_file_open(root, path, NULL, link->rejected);
    if (!file)
        return NULL;
    const struct image_info *ours = image_info(link->image), *theirs = image_info(file);
    /* A link may bear the binary's own name, and then the first place tried is the binary. */
    if (theirs->file_size == ours->file_size && !theirs->debug_only &&
        !image_has_debug_section(file, ".debug_info") && !image_section(file, ".symtab", NULL))
        return NULL;
    bool by_id = ours->build_id && theirs->build_id;
    if (by_id ? strcmp(ours->build_id, theirs->build_id) == 0
              : libdeflate_crc32(0, image_contents(file), theirs->file_size) == link->checksum)
        return TAKE(file);
    reject(link->rejected, "%s " ANOTHER_BUILD ": its %s does not match", path,
           by_id ? "build-id" : "CRC");
    return NULL;
}

static struct image *follow_link(const struct debug_link *link, const struct debug_search *search)
{
    const char *path = search->path ? search->path : "";
    const char *slash = strrchr(path, '/');
    CLEANUP_FREE char *home = slash ? mem_strndup(path, (size_t)(slash - path)) : mem_strdup(".");
    struct image *found = NULL;
    if (search->path) {
        found = open_linked(link, search->root, home, "");
        found = found ? found : open_linked(link, search->root, home, "/.debug");
    }
    for (size_t i = 0; i < search->directory_count && !found; i++) {
        if (path[0] == '/')
            found = open_linked(link, -1, search->directories[i], home);
        found = found ? found : open_linked(link, -1, search->directories[i], "");
    }
    if (!found && path[0] == '/')
        found = open_linked(link, search->root, SYSTEM_DEBUG_DIRECTORY, home);
    /* Where /lib is a link to /usr/lib, packages may still use the old place. */
    if (!found && text_starts_with(home, "/usr/"))
        found = open_linked(link, search->root, SYSTEM_DEBUG_DIRECTORY, home + strlen("/usr"));
    return found ? found : open_linked(link, search->root, SYSTEM_DEBUG_DIRECTORY, "");
}

struct image *debug_file_find(const struct image *image, const struct debug_search *search,
                              char **rejected)
{
    CLEANUP_FREE char *reason = NULL;
    struct debug_link link = {.image = image, .rejected = &reason};
    struct image *found = find_by_id(image_info(image)->build_id, search, &reason);
    if (!found && read_link(image, &link))
        found = follow_link(&link, search);
    if (!found && reason)
        reject(rejected, "%s", reason);
    return found;
}
