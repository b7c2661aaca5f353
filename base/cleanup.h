/* Scope-bound release of resources. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* For a struct with a _deinit function: CLEANUP(buffer_deinit) struct buffer text = {0}; */
#define CLEANUP(function) __attribute__((cleanup(function)))

/* For a pointer with a _destroy function: DEFINE_DESTROY(image) in the header, then
 * DESTROY(image) struct image *image = NULL; */
#define DEFINE_DESTROY(type)                                \
    static inline void type##_cleanup(struct type **object) \
    {                                                       \
        if (*object)                                        \
            type##_destroy(*object);                        \
    }
#define DESTROY(type) CLEANUP(type##_cleanup)

#define CLEANUP_FREE CLEANUP(cleanup_free)
#define CLEANUP_FD CLEANUP(cleanup_fd)
#define CLEANUP_FILE CLEANUP(cleanup_file)
#define CLEANUP_DIR CLEANUP(cleanup_dir)

/* Moves a value out of a variable, so that its cleanup does nothing. */
#define TAKE(pointer)                   \
    ({                                  \
        __auto_type taken_ = (pointer); \
        (pointer) = NULL;               \
        taken_;                         \
    })

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void cleanup_free(void *pointer)
{
    free(*(void **)pointer);
}

/* Closes an open descriptor and sets it to -1. Keeps errno. */
static inline void cleanup_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(take_fd(fd));
    errno = saved;
}

static inline void cleanup_file(FILE **file)
{
    if (*file)
        fclose(*file);
}

static inline void cleanup_dir(DIR **directory)
{
    if (*directory)
        closedir(*directory);
}
