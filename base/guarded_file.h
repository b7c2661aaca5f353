/* Opening files on file systems that may never answer, such as NFS and FUSE.
 *
 * Any call on such a file, even close or a page fault, can sleep beyond the reach of SIGKILL, and a
 * process cannot end before all its threads have. So a child process reads the file, and the caller
 * gets a copy in memory. A local file is simply opened. For any thread. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct file_place {
    int directory;
    bool is_root; /* as for file_open_in_root; otherwise as for file_open_regular */
    const char *path;
};

static inline struct file_place file_place_at(int directory, const char *path)
{
    return (struct file_place){directory, false, path};
}

/* A root of -1 is our own. */
static inline struct file_place file_place_in_root(int root, const char *path)
{
    return (struct file_place){root < 0 ? AT_FDCWD : root, root >= 0, path};
}

struct file_facts {
    struct stat status; /* of the file, not of a copy */
    bool is_remote;     /* the path meets a file system that could hang; set on failure too */
};

#define COPY_NOTHING UINT64_MAX

/* Opens a regular file for reading. A copy has the file's size and time, and its bytes from
 * `copy_from` on. A remote file that is too large to copy is opened once it has been seen to
 * answer. -1 with errno set: ETIMEDOUT if the file system does not answer, and from then on at
 * once, until it does. `facts` may be NULL. */
int guarded_open(struct file_place place, uint64_t copy_from, struct file_facts *facts);

/* For callers that need the file itself: false, with ETIMEDOUT, if asking for it would hang. */
bool guarded_answers(struct file_place place);

/* The type, device and inode of a file, with no question to a server. Before Linux 4.11 only a
 * local file has them. `located` may be O_PATH. */
bool guarded_identify(int located, struct stat *status);

/* strerror, for the errors of guarded_open. */
const char *guarded_error_text(int errno_value);
