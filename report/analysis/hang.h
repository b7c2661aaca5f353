/* Who waits for whom at the end of a profile, and what that amounts to. Works on a profile that is
 * still growing, and on one with no wait records. */
#pragma once

#include "report/analysis/hang_tasks.h"

/* Indexes into hang.threads. */
struct hang_list {
    uint32_t *items;
    size_t count, capacity;
};

/* A selected thread that is alive at the end, or a thread that one of them waits for. */
struct hang_thread {
    uint32_t thread;          /* in the profile */
    struct wait_record wait;  /* as recorded, or else as far as the stack tells */
    bool waits;               /* false for one that runs or is stopped: ignore `wait` */
    const char *object;       /* "ledger_lock", "0x7f12a0", "pipe:[7]"; may be NULL */
    const char *own_lock;     /* for an idle thread: see hang_own_lock_function */
    int64_t still;            /* how long it has been seen not to move, or to spin */
    enum verdict verdict;     /* its own: VERDICT_BLOCKED for one behind a deadlock */
    struct hang_list holders; /* the edges of the wait graph: the threads that it waits for */
    uint32_t next; /* the holder that a blocked or deadlocked thread's chain goes on to, or none */
    uint32_t root; /* where a blocked thread's chain ends; PROFILE_NONE otherwise */
    uint32_t behind; /* how many threads have this one as their root */
};

/* Threads with the same stack, state and wait. */
struct hang_group {
    struct hang_list threads;
    uint32_t stack;
    enum verdict verdict;
};

struct hang {
    enum verdict verdict;
    ARRAY(struct hang_thread) threads;
    ARRAY(struct hang_list)
    cycles;                 /* proven; each thread waits for the next, the last for the first */
    struct hang_list roots; /* where chains end outside a cycle, the longest queue first */
    ARRAY(struct hang_group) groups; /* the suspicious first, idle pools last */
    /* NULL unless the threads are a core's. Then nothing is known to have lasted: a wait is judged
     * as if it had, and a running thread is at work. */
    const struct core_record *core;
    const struct hang_thread *crashed; /* NULL for none */
    bool has_evidence;                 /* the recording has wait records */
    bool ended; /* the targets have ended, and this is how they were last seen */
    struct hang_tasks tasks;
    bool tasks_decide; /* the verdict is theirs */
    struct arena storage;
};

void hang_init(struct hang *hang, const struct profile *profile);
void hang_deinit(struct hang *hang);

/* Whether every thread waits with no timeout for another of its process. With no owners to go by,
 * that is all that shows a deadlock on semaphores or a lost wake-up. */
bool hang_is_closed(const struct hang *hang);
bool hang_never_paused(const struct profile *profile, const struct hang_thread *thread);

/* The innermost frame of the program's own code, past libc and the language's library; or NULL. */
const struct profile_frame *hang_own_frame(const struct profile *profile, uint32_t stack);
/* The same for the crashed thread, past a handler and a call to nowhere. */
const struct profile_frame *hang_crash_frame(const struct hang *hang,
                                             const struct profile *profile);
