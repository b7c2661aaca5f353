#include "base/path_walk.h"

#include "base/cleanup.h"
#include "base/number.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum { LINK_LIMIT = 40, EXPANDED_SIZE = 2 * PATH_MAX, LOCATE = O_PATH | O_CLOEXEC };

static bool fail(int errno_value)
{
    errno = errno_value;
    return false;
}

static bool is_trusted_owner(uid_t owner)
{
    const char *sudo_user = getenv("SUDO_UID");
    int64_t sudo_uid;
    return owner == 0 || owner == geteuid() ||
           (sudo_user && parse_integer(sudo_user, 0, UINT32_MAX, &sudo_uid) && owner == sudo_uid);
}

static bool is_same_directory(int one, int other)
{
    struct stat a, b;
    return fstat(one, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool is_in_proc(int fd)
{
    struct statfs status;
    return fstatfs(fd, &status) == 0 && status.f_type == PROC_SUPER_MAGIC;
}

static bool may_enter(const struct path_rules *rules, int fd)
{
    return !rules->may_enter || rules->may_enter(rules->context, fd) || fail(ECANCELED);
}

static int open_start(const struct path_rules *rules, int start, const char *path)
{
    if (rules->root < 0 && path[0] == '/')
        return open("/", LOCATE);
    start = rules->root < 0 ? start : rules->root;
    return may_enter(rules, start) ? openat(start, ".", LOCATE) : -1;
}

static bool move_to(int *directory, int next)
{
    cleanup_fd(directory);
    *directory = next;
    return next >= 0;
}

/* Moves the first name of *rest to name. A trailing slash gives a last name of ".". */
static bool next_name(const char **rest, char name[NAME_MAX + 1])
{
    *rest += strspn(*rest, "/");
    size_t length = strcspn(*rest, "/");
    if (length > NAME_MAX)
        return fail(ENAMETOOLONG);
    snprintf(name, NAME_MAX + 1, "%.*s", length ? (int)length : 1, length ? *rest : ".");
    *rest += length;
    return true;
}

/* The link's target followed by the rest of the path, which may lie in `expanded`. */
static bool expand_link(int link, const char *rest, char expanded[EXPANDED_SIZE])
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(link, "", target, sizeof target);
    size_t rest_size = strlen(rest) + 1;
    if (length < 0 || rest_size > EXPANDED_SIZE - (size_t)length)
        return fail(length < 0 ? errno : ENAMETOOLONG);
    memmove(expanded + length, rest, rest_size);
    memcpy(expanded, target, (size_t)length);
    return true;
}

bool path_walk(const struct path_rules *rules, const char *path, struct path_end *end)
{
    return path_walk_at(rules, AT_FDCWD, path, end);
}

bool path_walk_at(const struct path_rules *rules, int start, const char *path, struct path_end *end)
{
    CLEANUP_FD int directory = open_start(rules, start, path);
    char expanded[EXPANDED_SIZE];
    if (directory < 0 || !*path)
        return fail(*path ? errno : ENOENT);
    for (int links = 0; next_name(&path, end->name);) {
        bool last = !*path;
        if (rules->root >= 0 && strcmp(end->name, "..") == 0 &&
            is_same_directory(directory, rules->root))
            end->name[1] = '\0';
        if (rules->create_directories && !last)
            mkdirat(directory, end->name, rules->create_directories);

        CLEANUP_FD int entry = openat(directory, end->name, LOCATE | O_NOFOLLOW);
        if (entry >= 0 && !may_enter(rules, entry))
            return false;
        struct stat status;
        bool is_link = entry >= 0 && fstat(entry, &status) == 0 && S_ISLNK(status.st_mode);
        /* Links in /proc lead to objects, not to paths, so only the kernel can follow them. */
        end->is_proc_link = is_link && rules->root < 0 && is_in_proc(entry);
        if (!is_link || end->is_proc_link) {
            if (last) {
                end->directory = take_fd(&directory);
                return true;
            }
            if (!move_to(&directory,
                         is_link ? openat(directory, end->name, LOCATE) : take_fd(&entry)) ||
                (is_link && !may_enter(rules, directory)))
                return false;
            continue;
        }

        if (rules->own_links_only && !is_trusted_owner(status.st_uid))
            return fail(EXDEV);
        if (++links > LINK_LIMIT)
            return fail(ELOOP);
        if (!expand_link(entry, path, expanded))
            return false;
        path = expanded;
        if (path[0] == '/' && !move_to(&directory, open_start(rules, start, path)))
            return false;
    }
    return false;
}
