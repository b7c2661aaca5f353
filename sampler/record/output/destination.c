#include "sampler/record/output/destination.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/path_walk.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

enum { POLL_MILLISECONDS = 50 };

static struct error *cannot_write(const char *name)
{
    if (errno == EPIPE)
        return error_from_errno(errno, "cannot write %s: its reader has gone", name);
    if (errno == EXDEV)
        return error_create("cannot write %s: the path goes through another user's link", name);
    return error_from_errno(errno, "cannot write %s", name);
}

static bool is_planted(int directory, const struct stat *file)
{
    struct stat parent;
    return file->st_uid != geteuid() && !S_ISCHR(file->st_mode) && fstat(directory, &parent) == 0 &&
           (parent.st_mode & S_IWOTH);
}

struct error *destination_probe(const char *path, const atomic_bool *give_up, int *fd)
{
    *fd = -1;
    struct path_end end;
    if (!path_walk(&(struct path_rules){.root = -1, .own_links_only = true}, path, &end))
        return cannot_write(path);
    CLEANUP_FD int directory = end.directory;
    struct stat status;
    if (fstatat(directory, end.name, &status, 0) < 0) {
        bool can_create = errno == ENOENT && faccessat(directory, ".", W_OK, AT_EACCESS) == 0;
        return can_create ? NULL : cannot_write(path);
    }
    if (is_planted(directory, &status))
        return error_create("cannot write %s: another user's file in a shared directory", path);

    int flags = O_WRONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY | (end.is_proc_link ? 0 : O_NOFOLLOW);
    CLEANUP_FD int opened = openat(directory, end.name, flags);
    while (opened < 0 && errno == ENXIO && S_ISFIFO(status.st_mode)) {
        if (*give_up)
            return error_create("cannot write %s: nothing reads from that FIFO", path);
        poll(NULL, 0, POLL_MILLISECONDS);
        opened = openat(directory, end.name, flags);
    }
    if (opened < 0)
        return cannot_write(path);
    if (!S_ISREG(status.st_mode))
        *fd = take_fd(&opened);
    return NULL;
}

static bool await_room(int fd, const atomic_bool *give_up)
{
    int64_t patient_until = clock_monotonic() + NS_PER_SECOND;
    while (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, POLL_MILLISECONDS) <= 0) {
        if (*give_up && clock_monotonic() > patient_until)
            return false;
    }
    return true;
}

struct error *destination_write(int fd, const char *name, const atomic_bool *give_up,
                                const char *bytes, size_t size)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        return file_write_all(fd, bytes, size) ? NULL : cannot_write(name);

    /* Stdout is shared with others, so it stays blocking. A pipe with room takes PIPE_BUF bytes. */
    while (size) {
        if (!await_room(fd, give_up))
            return error_create("cannot write %s: its reader has stopped reading", name);
        ssize_t wrote = write(fd, bytes, size < PIPE_BUF ? size : PIPE_BUF);
        if (wrote < 0 && errno != EINTR && errno != EAGAIN)
            return cannot_write(name);
        if (wrote > 0) {
            bytes += wrote;
            size -= (size_t)wrote;
        }
    }
    return NULL;
}
