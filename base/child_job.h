/* Runs a function that may never return in a child process, which can be left behind. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum { CHILD_JOB_FD_COUNT = 2 };

struct child_job {
    /* Must not allocate. It adds to *progress whenever it gets further. */
    void (*run)(const struct child_job *job, _Atomic unsigned *progress, void *result);
    const void *argument;
    int fds[CHILD_JOB_FD_COUNT]; /* the only ones that stay open; negative for none */
    size_t result_size;
};

/* Fills in *result, or returns false with errno set. With ETIMEDOUT, *stuck is the child, which the
 * caller may reap. It is killed when the calling thread ends. */
bool child_job_run(const struct child_job *job, void *result, pid_t *stuck);
