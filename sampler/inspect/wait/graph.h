/* Who waits for whom: each thread's latest sample, and what the inquiry last found about it. It
 * takes samples and gives records. When to look is for its user to decide. */
#pragma once

#include "base/hash.h"
#include "format/pace.h"
#include "format/record.h"
#include "sampler/inspect/wait/inferred.h"

/* A retry of a timed wait may be caught running this often without being a new wait. */
enum { RUNNING_SAMPLES_OF_A_RETRY = 2 };

struct graph_process {
    pid_t pid;
    const struct target *target;
    struct space *space; /* these two may be NULL */
    struct runtime *runtime;
    struct process_cache cache;
    struct process_inference inference;
    size_t free_threads; /* outside the knot */
    UT_hash_handle hh;
};

struct graph_thread {
    pid_t tid;
    struct graph_process *process;

    /* From its latest sample. */
    bool blocked; /* and neither stopped nor a zombie */
    char state;
    struct run_mark mark;
    bool hides_cpu_waits; /* its marks are stand-ins */
    struct wait_call call;
    bool may_want_lock;          /* by its call, or by its runtime */
    int64_t still_since;         /* it has not run since */
    int64_t trying_since;        /* it has been seen in no other call since; later by any breaks */
    uint64_t runs_before_trying; /* its run count then */
    uint64_t sleeps_before_trying; /* its voluntary switches then; 0 until they are needed */
    unsigned running_samples;      /* in a row */
    unsigned running_places;       /* among those, the ones with other registers than the last */
    uint64_t running_state;        /* a hash of those registers */

    /* From the latest look at that sample. */
    bool examined;
    struct finding finding;
    int64_t looked;
    uint64_t written; /* a hash of the last record */
    bool moved;       /* it has run since its sample */
    pid_t last_holder;
    int64_t holder_since;

    struct thread_inference inference;
    bool in_knot, deadlocked;
    UT_hash_handle hh;
};

/* When a thread last left a futex: a sign that the lock was released. One may replace another. */
struct futex_exit {
    pid_t pid;
    uint64_t futex;
    int64_t time;
};

enum { FUTEX_EXIT_SLOTS = 1024 };

/* A zeroed one with a sink is empty. */
struct wait_graph {
    struct record_sink sink; /* never fails */
    struct graph_thread *threads;
    struct graph_process *processes;
    struct host_cache host_cache;
    struct graph_inference inference;
    struct futex_exit exits[FUTEX_EXIT_SLOTS];
    bool changed; /* since the last search for deadlocks */
};

/* Its threads must have been removed. */
void wait_graph_deinit(struct wait_graph *graph);

/* The thread is the caller's memory, and zeroed. The target lasts until its process is removed. */
void wait_graph_add_thread(struct wait_graph *graph, struct graph_thread *thread,
                           const struct target *target, pid_t tid);
void wait_graph_remove_thread(struct wait_graph *graph, struct graph_thread *thread);
/* After its threads. */
void wait_graph_remove_process(struct wait_graph *graph, struct graph_process *process);
struct graph_thread *wait_graph_find_thread(const struct wait_graph *graph, pid_t tid);
struct graph_process *wait_graph_find_process(const struct wait_graph *graph, pid_t pid);

/* Reads only the snapshot. */
void wait_graph_take_sample(struct wait_graph *graph, struct graph_thread *thread,
                            const struct snapshot *snapshot, bool wants_lock);
/* Takes a break in the rounds out of the waits that only samples bear out. */
void wait_graph_skip_break(struct wait_graph *graph, struct pace_break pause);
/* Finds what a blocked thread waits for, and writes a record if that is news. */
void wait_graph_examine(struct wait_graph *graph, struct graph_thread *thread);

/* Whether the thread is still in the call of its sample, and has provably not run since. */
bool graph_thread_is_unmoved(const struct graph_thread *thread);
/* Whether it waits for a lock, or for what may be one in a library that is not known. */
bool graph_thread_wants_lock(const struct graph_thread *thread);

enum deadlock_search { DEADLOCK_NOTHING_NEW, DEADLOCK_NOT_PROVED, DEADLOCK_PROVED };

/* Looks for threads that can only be woken by each other, and examines them again. If that proves
 * it, it writes a record and marks them as deadlocked. */
enum deadlock_search wait_graph_search_deadlock(struct wait_graph *graph);
