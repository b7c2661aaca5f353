/* Which lock a sample waits for, and which it holds. Unlike wait records, these come with every
 * sample, however short the wait, and have no part in the verdict on a hang. */
#pragma once

#include "format/record_wait.h"

#define LOCK_RECORD_KINDS(X) \
    X(LOCK_WAIT, lock_wait)  \
    X(LOCK_HOLD, lock_hold)

/* With neither an address nor an object, it stands for the locks that could not be told apart. */
struct lock_identity {
    pid_t pid; /* of its waiters */
    uint64_t address;
    const char *object; /* a path, or a name that a runtime gives */
};

/* The thread's latest sample waits for the lock, for as long as that sample counts. */
struct lock_wait_record {
    pid_t tid;
    struct lock_identity lock;
    enum wait_kind kind; /* WAIT_FUTEX for what may be a lock in a library that is not known */
    const char *type;
};

enum hold_evidence {
    HOLD_NO_STACK, /* it held the lock in that round, but its stack is from another moment */
    HOLD_INFERRED, /* the lock does not record it, or was read a moment apart from its stack */
    HOLD_RECORDED, /* the lock named it while it stood as its sample shows */
    HOLD_SKIPPED,  /* as the first, but no try was made: the tries of other rounds stand for it */
    HOLD_OUTSIDE,  /* it has no samples: this lasts until a waiter leaves */
};

/* The thread holds the lock, for as long as its latest sample counts. */
struct lock_hold_record {
    pid_t tid;
    struct lock_identity lock;
    enum hold_evidence evidence;
    const char *name; /* of one that is outside */
    /* With frames, it stands in for the sample's: the thread was running there. */
    struct call_stack stack;
};
