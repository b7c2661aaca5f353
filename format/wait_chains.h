/* From what each thread does to a verdict on each. The report and --until-hang both judge by this,
 * so they agree. */
#pragma once

#include "base/array.h"
#include "format/verdict.h"
#include "format/wait_rules.h"

#define NO_THREAD UINT32_MAX

/* Indexes into a list of threads. */
struct hang_list {
    uint32_t *items;
    size_t count, capacity;
};

struct thread_facts {
    pid_t pid, tid, parent; /* the parent of its process; 0 when unknown */
    char state;
    const struct wait_record *wait; /* NULL for one that runs or is stopped */
    const struct symptom_record
        *symptom;         /* its own, or one that it bears for its process; or NULL */
    int64_t still;        /* how long it has been seen not to move, or to spin */
    bool stuck;           /* that is long enough to go by */
    bool wait_is_guessed; /* from its stack, so a timeout would not show */
    bool working, never_paused;
    bool spins, spin_repeats;
    bool in_knot;    /* the recorder proved that it can never go on */
    bool is_instant; /* it is a core's: nothing is known to have lasted */
    bool ended;      /* its recording's targets have ended, and this is how they were last seen */
    bool internal;   /* a runtime's own */
    bool has_hidden_peers; /* its process has tasks, or threads, that are not in the list */
};

/* Which of a process's symptoms, and its own, a thread bears. Any may be NULL, or over. The main
 * thread bears that of a listener. */
static inline const struct symptom_record *thread_symptom(const struct symptom_record *frozen,
                                                          const struct symptom_record *loop,
                                                          const struct symptom_record *backlog,
                                                          bool is_main_thread)
{
    if (frozen && frozen->since)
        return frozen;
    if (loop && loop->since)
        return loop;
    return backlog && backlog->since && is_main_thread ? backlog : NULL;
}

struct thread_judgement {
    enum verdict verdict;     /* its own: VERDICT_BLOCKED for one behind a deadlock */
    enum certainty certainty; /* of a hang */
    enum dependence dependence;
    bool in_knot;
    bool awaits_mover; /* its chain leads to a thread that runs, or wakes by itself */
    bool by_symptom;   /* it is hung for that alone */
    bool unwakeable;   /* no thread of its process is at work, or waits for anything outside it */
    struct hang_list holders; /* the threads that it waits for */
    uint32_t next;            /* the holder that its chain goes on to, or NO_THREAD */
    uint32_t root;            /* where a blocked thread's chain ends; NO_THREAD otherwise */
};

typedef ARRAY(struct hang_list) hang_cycles;

/* The caller fills in the facts. */
struct wait_chains {
    ARRAY(struct thread_facts) facts;

    struct thread_judgement *judged; /* one for each of `facts` */
    hang_cycles cycles; /* deadlocks; each thread waits for the next, the last for the first */
};

void wait_chains_judge(struct wait_chains *chains);
void wait_chains_deinit(struct wait_chains *chains);
