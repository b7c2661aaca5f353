/* Compares the report on fixtures/programs/libc_waits.c with what the program says of itself. */
#pragma once

#include "tests/support/hang_report.h"

/* Of no waiter may the report say anything false. Of most it must say everything. */
struct libc_build {
    const char *program;
    const char *partly_known; /* the names of the other waiters, between spaces; "*" for all */
    const char *once_ready;   /* a shell command, or NULL */
    const char *runner;       /* words before psample, or NULL */
};

#define GLIBC_PARTLY_KNOWN " malloc once "
#define MUSL_PARTLY_KNOWN \
    " normal shared reader writer behind-reader condvar woken semaphore barrier once "

enum libc_view {
    VIEW_LIVE = 0,
    VIEW_CORE = 1,
    VIEW_GCORE = 2,
    VIEW_IN_NAMESPACE = 4, /* with any of them */
};

/* Returns the report. Without the right to make a pid namespace, such a view skips the test. */
json_object *check_libc_waits(struct libc_build build, const char *mode, enum libc_view view);
/* Copies a library into the test's folder, with another version of the same length in it. */
void copy_with_version(const char *library, const char *copy, const char *version,
                       const char *other);
