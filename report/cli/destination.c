#include "report/cli/destination.h"

#include "base/clock.h"
#include "base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio_ext.h>
#include <sys/stat.h>

static struct error *cannot_write(const struct destination *destination, int errno_value)
{
    return error_from_errno(errno_value, "cannot write %s",
                            destination->path ? destination->path : "the output");
}

static char *temporary_name(void)
{
    return mem_format(".psample-report-%d-%" PRIx64, getpid(), (uint64_t)clock_monotonic());
}

static char *descriptor_path(int fd)
{
    return mem_format("/proc/self/fd/%d", fd);
}

/* A file with no name leaves nothing behind if we are killed, but needs /proc to be given one. */
static int open_temporary(struct destination *destination, mode_t mode)
{
    int directory = destination->end.directory;
    CLEANUP_FD int fd = openat(directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    CLEANUP_FREE char *link = descriptor_path(fd);
    if (fd >= 0 && access(link, F_OK) == 0)
        return take_fd(&fd);
    CLEANUP_FREE char *name = temporary_name();
    int named = openat(directory, name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    if (named >= 0)
        destination->temporary = TAKE(name);
    return named;
}

static struct error *open_file(struct destination *destination, mode_t mode, int *fd)
{
    const struct path_rules rules = {.root = -1, .own_links_only = true};
    struct path_end *end = &destination->end;
    struct stat old;
    if (!path_walk(&rules, destination->path, end)) {
        end->directory = -1;
        return file_create(destination->path, mode, fd); /* which says why not */
    }
    bool exists = fstatat(end->directory, end->name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && !S_ISREG(old.st_mode)) {
        cleanup_fd(&end->directory);
        return file_create(destination->path, mode, fd);
    }
    if (exists && faccessat(end->directory, end->name, W_OK, AT_EACCESS) < 0)
        return cannot_write(destination, errno);
    *fd = open_temporary(destination, mode);
    if (*fd < 0 || (exists && fchmod(*fd, old.st_mode & mode) < 0))
        return cannot_write(destination, errno);
    return NULL;
}

struct error *destination_open(struct destination *destination, const char *path, mode_t mode)
{
    destination->path = path;
    if (path) {
        CLEANUP_FD int fd = -1;
        TRY(open_file(destination, mode, &fd));
        destination->out = fdopen(fd, "w");
        if (!destination->out)
            return cannot_write(destination, errno);
        take_fd(&fd);
    } else {
        destination->out = stdout;
    }
    __fsetlocking(destination->out, FSETLOCKING_BYCALLER);
    return NULL;
}

struct error *destination_commit(struct destination *destination)
{
    errno = 0;
    if (fflush(destination->out) != 0 || ferror(destination->out))
        return cannot_write(destination, errno ? errno : EIO);
    int directory = destination->end.directory;
    if (directory < 0)
        return NULL;
    if (!destination->temporary) {
        CLEANUP_FREE char *link = descriptor_path(fileno(destination->out));
        CLEANUP_FREE char *name = temporary_name();
        if (linkat(AT_FDCWD, link, directory, name, AT_SYMLINK_FOLLOW) < 0)
            return cannot_write(destination, errno);
        destination->temporary = TAKE(name);
    }
    if (fclose(TAKE(destination->out)) != 0 ||
        renameat(directory, destination->temporary, directory, destination->end.name) < 0)
        return cannot_write(destination, errno);
    free(TAKE(destination->temporary));
    return NULL;
}

void destination_deinit(struct destination *destination)
{
    if (destination->out && destination->path)
        fclose(destination->out);
    if (destination->temporary)
        unlinkat(destination->end.directory, destination->temporary, 0);
    free(destination->temporary);
    cleanup_fd(&destination->end.directory);
}
