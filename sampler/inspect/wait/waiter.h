/* The observer's threads, and what it last found out about each. */
#pragma once

#include "sampler/inspect/wait/inquiry.h"
#include "sampler/inspect/wait/observer.h"
#include "sampler/inspect/wait/spin.h"

struct waiter {
    pid_t tid;
    struct waiting_process *process;
    uint64_t samples;

    /* From its latest sample. */

    bool blocked; /* and neither stopped nor a zombie */
    char state;
    struct run_mark mark;
    struct wait_call call;
    int64_t still_since;  /* it has not run since */
    int64_t trying_since; /* it has been seen in no other call since */

    /* From the latest look at that sample. */
    bool examined;
    struct finding finding;
    int64_t looked, next_look, since;
    uint64_t written; /* a hash of the last record */
    bool moved;       /* it has run since its sample */
    pid_t last_holder;
    int64_t holder_since;

    bool in_knot, deadlocked;

    unsigned running_samples; /* in a row */
    struct spin_watch *spin;
    struct spin_record spinning; /* as last written */
    UT_hash_handle hh;
};

/* When a waiter last left a futex: a sign that the lock was released. Entries may push others out.
 */
struct departure {
    pid_t pid;
    uint64_t futex;
    int64_t time;
};

/* A process that is no target, and holds something that a target waits for. */
struct watched_process {
    pid_t pid;
    bool awaited; /* its samples were asked for */
};

enum { DEPARTURE_SLOTS = 1024 };

struct wait_observer {
    struct wait_observer_host host;
    struct waiter *waiters;
    struct waiting_process *processes;
    struct survey survey;
    struct departure departures[DEPARTURE_SLOTS];
    ARRAY(struct watched_process) watched;
    int64_t first_sample, now, next_proof;
    int64_t allowance; /* the time that may be spent on looks that could wait */
    bool graph_changed;
};

struct waiter *waiter_find(const struct wait_observer *observer, pid_t tid);
struct waiting_process *waiting_process_find(const struct wait_observer *observer, pid_t pid);
struct departure *waiter_departure_slot(struct wait_observer *observer,
                                        const struct waiter *waiter);

/* Whether the thread is still in the call of its sample, and has provably not run since. */
bool waiter_is_unmoved(const struct waiter *waiter);
/* Finds what it waits for, and writes a record if that is news. */
void waiter_examine(struct wait_observer *observer, struct waiter *waiter);
/* Whether it waits for a lock, or for what may be one in a library that is not known. */
bool waiter_wants_lock(const struct waiter *waiter);

/* Looks for threads that can only be woken by each other. If it can prove that, it writes a record
 * and marks them as deadlocked. */
void deadlock_search(struct wait_observer *observer);
