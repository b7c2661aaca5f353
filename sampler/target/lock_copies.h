/* Which locks a thread holds at the moment of its sample. By the time that a snapshot is unwound a
 * lock may have changed hands many times, so the capture thread copies the few that are being
 * waited for, and the snapshot keeps those in which the thread's id appears. */
#pragma once

#include "sampler/target/target.h"

enum { LOCK_COPY_LIMIT = 4, LOCK_COPY_WORDS = 12, LOCK_COPY_FUTEX_WORD = 4 };

/* How a copy relates to the thread's stack. */
enum lock_timing {
    LOCK_WITH_STACK,   /* the thread did not run between the two */
    LOCK_BEFORE_STACK, /* the lock named it just before a prompt stack */
    LOCK_APART,        /* the stack says nothing of the hold */
    LOCK_SKIPPED,      /* the same, and no prompt stack is asked for, to save time */
};

struct lock_copy {
    uint64_t futex;
    uint32_t words[LOCK_COPY_WORDS];
    enum lock_timing timing;
};

struct lock_copies {
    struct lock_copy items[LOCK_COPY_LIMIT];
    size_t count;
    int64_t time; /* monotonic */
};

struct contended_lock {
    uint64_t futex;
    uint32_t busy_value; /* what its waiters sleep on */
    int64_t last_waiter, last_busy;
    int outlasts; /* the recent holds that outlasted a prompt stack, less those that did not */
};

/* Of one process. A zeroed one is empty. */
struct contended_locks {
    struct contended_lock items[LOCK_COPY_LIMIT];
    int64_t prompts_paid_until;
};

/* A thread, as its process and its locks know it. */
struct lock_holder {
    struct contended_locks *locks;
    const struct target *process;
    pid_t inner_tid;
};

struct snapshot;

/* While the snapshot's thread stands still. Notes the lock that it waits for too. */
void lock_copies_take(const struct lock_holder *holder, struct snapshot *snapshot);
/* For a thread that will not be stopped. True if it seems to hold a lock, and so a prompt
 * snapshot is wanted: the last tick of its clock may be from anywhere. */
bool lock_copies_prepare(const struct lock_holder *holder, struct lock_copies *copies);
/* Gives a prompt snapshot those of the locks that it can stand for. False for none. */
bool lock_copies_confirm(const struct lock_holder *holder, const struct lock_copies *copies,
                         struct snapshot *snapshot);

static inline uint64_t lock_copy_start(uint64_t futex)
{
    return futex - LOCK_COPY_FUTEX_WORD * sizeof(uint32_t);
}
