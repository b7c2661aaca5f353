/* Who waits for whom at the end of a profile, and what that amounts to. Works on a profile that is
 * still growing, and on one with no wait records. */
#pragma once

#include "format/wait_chains.h"
#include "report/analysis/hang_tasks.h"
#include "report/analysis/library_locks.h"

/* Why a thread that is not hung cannot be called idle. The weightiest is first. */
enum doubt {
    DOUBT_NONE,
    DOUBT_DENIED,       /* psample may not read it */
    DOUBT_UNSEEN,       /* only a stop could have shown where it is stuck */
    DOUBT_UNREAD_CHILD, /* it is stuck behind a child that psample may not read */
    DOUBT_OWN_LOCK,     /* see hang_own_lock_function */
    DOUBT_UNANSWERED,   /* it has sent something, and the peer may still be about to answer */
    DOUBT_RESULT,       /* it waits for a result, and which thread owes it is not known */
    DOUBT_AWAITED,      /* a thread waits for it, and it waits to be woken by some other */
    DOUBT_UNKNOWN_WAIT, /* in a call that psample does not know */
};

static inline bool doubt_hides_thread(enum doubt doubt)
{
    return doubt == DOUBT_DENIED || doubt == DOUBT_UNSEEN;
}

/* A runtime whose frames and locks psample cannot see. */
struct unseen_runtime {
    const char *name;    /* NULL for none */
    const char *tool;    /* that can */
    const char *problem; /* may be NULL */
};

/* A selected thread that is alive at the end, or a thread that one of them waits for. */
struct hang_thread {
    uint32_t thread;         /* in the profile */
    struct wait_record wait; /* as recorded, or else as far as the stack tells */
    bool waits;              /* false for one that runs or is stopped: ignore `wait` */
    const char *object;      /* "ledger_lock", "0x7f12a0", "pipe:[7]"; may be NULL */
    const struct library_lock *library_lock; /* NULL for any other object */
    const char *reentered;    /* the function that a signal handler has called from within itself */
    const char *own_lock;     /* for an idle thread: see hang_own_lock_function */
    int64_t still;            /* how long it has been seen not to move, or to spin */
    enum verdict verdict;     /* its own: VERDICT_BLOCKED for one behind a deadlock */
    enum certainty certainty; /* of a hang */
    enum doubt doubt;
    const struct symptom_record *symptom; /* as in struct thread_facts */
    bool by_symptom;                      /* it is hung for that alone */
    bool shares_fate;                     /* it is hung only if its holder is, as in a join */
    bool unwakeable; /* no thread of its process is at work, or waits for anything outside it */
    struct hang_list holders; /* the edges of the wait graph: the threads that it waits for */
    uint32_t next;            /* the holder that its chain goes on to, or PROFILE_NONE */
    uint32_t root;            /* where a blocked thread's chain ends; PROFILE_NONE otherwise */
    uint32_t behind;          /* how many threads have this one as their root */
    enum certainty surest;    /* of those, and itself */
    bool holds_up_main;       /* a main thread is among them */
};

/* Threads with the same stack, state and wait. */
struct hang_group {
    struct hang_list threads;
    uint32_t stack;
    enum verdict verdict;
    bool internal; /* a runtime's own, with no part in the verdict */
};

struct hang {
    enum verdict verdict;
    enum certainty certainty;
    uint32_t recording;
    struct fleet *fleet; /* NULL unless several recordings, or a collection, are judged as one */
    bool incomplete;     /* the fleet lacks something, or may be standing still */
    ARRAY(struct hang_thread) threads;
    hang_cycles cycles;     /* deadlocks; each thread waits for the next, the last for the first */
    struct hang_list roots; /* where chains end outside a cycle, the likeliest cause first */
    ARRAY(struct hang_group) groups; /* the suspicious first, idle pools last */
    /* NULL unless the threads are a core's. Then nothing is known to have lasted: a wait is judged
     * as if it had, and a running thread is at work. */
    const struct core_record *core;
    const struct hang_thread *crashed; /* NULL for none */
    const struct hang_thread *doubted; /* the one with the weightiest doubt; NULL for none */
    struct unseen_runtime unseen_runtime;
    /* No hang was found, but for want of evidence. There is then no verdict to give. */
    bool is_unknown;
    bool has_evidence; /* the recording has wait records */
    bool ended;        /* the targets have ended, and this is how they were last seen */
    struct hang_tasks tasks;
    bool tasks_decide; /* the verdict is theirs */
    struct arena storage;
};

void hang_init(struct hang *hang, const struct profile *profile);
void hang_deinit(struct hang *hang);

bool hang_never_paused(const struct profile *profile, const struct hang_thread *thread);

/* The innermost frame of the program's own code, past libc and the language's library; or NULL. */
const struct profile_frame *hang_own_frame(const struct profile *profile, uint32_t stack);
/* The same for the crashed thread, past a handler and a call to nowhere. */
const struct profile_frame *hang_crash_frame(const struct hang *hang,
                                             const struct profile *profile);
