#include "base/file.h"

#include "base/path_walk.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Goes through /proc, so that the file that was checked is the file that is opened. */
static int reopen(int path_fd, int flags)
{
    char link[48];
    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", path_fd);
    return open(link, flags | O_CLOEXEC | O_NOCTTY);
}

static bool is_regular(int fd)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    if (!S_ISREG(status.st_mode))
        errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    return S_ISREG(status.st_mode);
}

static int open_regular(int directory, const char *path, int flags)
{
    CLEANUP_FD int located = openat(directory, path, O_PATH | O_CLOEXEC | flags);
    if (!is_regular(located))
        return -1;
    CLEANUP_FD int fd = reopen(located, O_RDONLY);
    if (fd < 0 && errno == ENOENT) /* no /proc here */
        fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | flags);
    return is_regular(fd) ? take_fd(&fd) : -1;
}

int file_open_regular(int directory, const char *path)
{
    return open_regular(directory, path, 0);
}

int file_open_in_root(int root, const char *path)
{
    struct path_end end;
    if (!path_walk(&(struct path_rules){.root = root}, path, &end))
        return -1;
    CLEANUP_FD int directory = end.directory;
    return open_regular(directory, end.name, O_NOFOLLOW);
}

bool file_read_all(int fd, size_t limit, struct buffer *out)
{
    for (size_t total = 0; total <= limit;) {
        size_t step = total < 4096 ? 4096 : total;
        ssize_t got = read(fd, buffer_reserve(out, step), step);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return got == 0;
        out->length += (size_t)got;
        total += (size_t)got;
    }
    errno = EFBIG;
    return false;
}

bool file_read_at(int directory, const char *path, size_t limit, struct buffer *out)
{
    CLEANUP_FD int fd = file_open_regular(directory, path);
    out->length = 0;
    return fd >= 0 && file_read_all(fd, limit, out);
}

bool file_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = write(fd, (const char *)bytes + done, size - done);
        if (wrote < 0 && errno != EINTR)
            return false;
        done += wrote > 0 ? (size_t)wrote : 0;
    }
    return true;
}

static struct error *walk_for_writing(const char *path, mode_t directory_mode, struct path_end *end)
{
    struct path_rules rules = {
        .root = -1, .own_links_only = true, .create_directories = directory_mode};
    if (path_walk(&rules, path, end))
        return NULL;
    if (errno == EXDEV)
        return error_create("cannot write %s: the path goes through another user's link", path);
    return error_from_errno(errno, "cannot write %s", path);
}

struct error *file_create(const char *path, mode_t mode, int *fd)
{
    struct path_end end;
    TRY(walk_for_writing(path, 0, &end));
    CLEANUP_FD int directory = end.directory;
    int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | (end.is_proc_link ? 0 : O_NOFOLLOW);
    CLEANUP_FD int opened = openat(directory, end.name, flags, mode);
    struct stat status;
    if (opened < 0 || fstat(opened, &status) < 0)
        return error_from_errno(errno, "cannot write %s", path);
    if (S_ISREG(status.st_mode) && !end.is_proc_link) {
        struct stat parent;
        bool planted = status.st_uid != geteuid() && fstat(directory, &parent) == 0 &&
                       (parent.st_mode & S_IWOTH);
        if (planted)
            return error_create("cannot write %s: another user's file in a shared directory", path);
        if ((status.st_mode & 0777 & ~mode) && fchmod(opened, status.st_mode & mode) < 0)
            return error_from_errno(errno, "cannot set the permissions of %s", path);
        if (ftruncate(opened, 0) < 0)
            return error_from_errno(errno, "cannot write %s", path);
    }
    *fd = take_fd(&opened);
    return NULL;
}

struct error *file_make_directories(const char *path, mode_t mode, int *fd)
{
    CLEANUP_FREE char *inside = mem_format("%s/.", path);
    struct path_end end;
    TRY(walk_for_writing(inside, mode, &end));
    *fd = end.directory;
    return NULL;
}
