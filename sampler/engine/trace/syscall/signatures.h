/* What each syscall's arguments and result are, and which of strace's classes it is in. */
#pragma once

#include "format/machine.h"

#include <stddef.h>

enum syscall_class {
    CLASS_FILE = 1 << 0,
    CLASS_DESCRIPTOR = 1 << 1,
    CLASS_NETWORK = 1 << 2,
    CLASS_PROCESS = 1 << 3,
    CLASS_MEMORY = 1 << 4,
    CLASS_SIGNAL = 1 << 5,
    CLASS_IPC = 1 << 6,
    CLASS_CREDENTIALS = 1 << 7,
    CLASS_CLOCK = 1 << 8,
    CLASS_STAT = 1 << 9,
    CLASS_STATFS = 1 << 10,
    /* Not for users: after it, a descriptor's number may stand for another path. */
    CLASS_RENAMES_DESCRIPTORS = 1 << 11,
};

struct signature {
    const char *names; /* of the calls that share it, with spaces between */
    /* Each word is an argument type or a constant set. A last word "=TYPE" gives the result. */
    const char *types;
    unsigned classes;
    enum machine only; /* MACHINE_UNKNOWN for any */
};

/* A later row for a name wins. */
const struct signature *signatures_all(size_t *count);
