/* For each lock: the time lost waiting for it, who waited where, and what its holders did
 * meanwhile. Times are in the profile's unit, and every list has the largest first. */
#pragma once

#include "report/model/profile.h"

/* The threads that waited at one stack, or that held the lock in one call path. */
struct lock_party {
    uint64_t amount; /* of waiting: a holder's is what others lost meanwhile */
    /* Of its heaviest thread. The stack is PROFILE_NONE for a holder whose stack was not caught
     * while it held the lock, and the thread too for one that was not sampled. */
    struct profile_activity activity;
    pid_t tid;
    const char *name; /* of that thread; may be "" */
    uint32_t threads;
    bool inferred; /* for most of the amount: see enum hold_evidence */
};

typedef ARRAY(struct lock_party) lock_parties;

struct lock_cost {
    uint32_t lock;      /* in profile.locks: the first, if rotated files have it again */
    const char *object; /* "ledger_lock", "0x7f12a0", a path; NULL for those not told apart */
    bool has_namesake;  /* a runtime gives another lock of its process that name too */
    enum wait_kind kind;
    uint64_t amount;
    uint64_t unexplained; /* the part with no holder: none is recorded, or it was changing hands */
    /* The part with a holder but not its stack. It is among the holders only if no other is. */
    uint64_t uncaught;
    uint32_t threads; /* that waited */
    /* The innermost function that most of the holders' time is in, if that is not where the waiters
     * are too; and its caller, likewise. PROFILE_NONE for none. */
    uint32_t culprit, culprit_caller;
    lock_parties waiters, holders;
};

struct locks {
    ARRAY(struct lock_cost) costs;
    uint64_t amount;
    uint64_t running; /* of all threads, to compare with */
    /* With no lock records, as in an old recording: the waits that the stacks show. */
    uint64_t unrecorded;
    struct interner names;
};

void locks_init(struct locks *locks, const struct profile *profile);
/* With other amounts than the profile's, one for each of its lock uses. Leaves `running` at 0. */
void locks_init_weighted(struct locks *locks, const struct profile *profile,
                         const uint64_t *amounts);
void locks_deinit(struct locks *locks);

/* The costliest lock, if it loses enough beside the work done to deserve a mention; or NULL. */
const struct lock_cost *locks_notable(const struct locks *locks, uint64_t duration);
/* As in a cost. The caller frees it. */
char *lock_object_name(const struct profile *profile, uint32_t index);
/* The kind of a lock, as far as the stack of a waiter tells where its memory did not. */
enum wait_kind lock_kind_at(const struct profile *profile, uint32_t lock,
                            const struct profile_activity *waiter);

struct weighted_use {
    const struct profile_lock_use *use;
    uint64_t amount;
};

/* Appends the parties that these uses, all of waiters or all of holders, add up to. */
void lock_parties_find(lock_parties *parties, const struct profile *profile,
                       const struct weighted_use *uses, size_t count);
