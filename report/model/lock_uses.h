/* The locks that samples waited for, and how that time divides among waiters and among holders. */
#pragma once

#include "format/record_lock.h"

/* With neither an address nor an object: those of the process that could not be told apart. */
struct profile_lock {
    uint32_t process;
    uint64_t address;
    const char *object, *type; /* may be NULL */
    enum wait_kind kind;
};

/* One thread at one stack, waiting for a lock or holding it. A holder's amount is the time that
 * others waited meanwhile. */
struct profile_lock_use {
    uint32_t lock;
    bool holds;
    enum hold_evidence evidence;
    uint32_t thread, stack; /* PROFILE_NONE for a holder that is outside, or has no stack */
    char state;
    const char *syscall;
    pid_t tid;
    const char *name; /* of a holder that is outside */
    uint64_t samples; /* separate ones: a held sample is one */
    uint64_t amount;
};

/* A holder, in a round in which its lock was waited for. */
struct profile_lock_hold {
    uint32_t use;
    int64_t time;
    uint64_t amount; /* its part of the round */
};
