/* Names the locks that record no holder, and finds their holders among the graph's threads. Also
 * finds the lock behind a loop that tries and sleeps. Both run the target's code on a copy. */
#pragma once

#include "base/intern.h"
#include "sampler/inspect/locks/holders/thread_view.h"
#include "sampler/inspect/wait/inquiry.h"

struct graph_process;
struct graph_thread;
struct wait_graph;

/* Each is part of the graph, of one of its processes, or of a thread. A zeroed one is empty. */
struct graph_inference {
    struct unwinder *unwinder;
    int64_t debt, debt_time; /* processor time that was used, and has not been made up for */
    bool is_last_look;
};

struct process_inference {
    struct program *program;
    int64_t program_time;
    int64_t keeps_stacks_until;      /* for a holder that moves */
    struct ownerless_lock confirmed; /* the latest, for its other waiters */
    int64_t confirmed_time;
    struct interner plain_sleeps; /* hashes of stacks that lead to no try of a lock */
};

struct thread_inference {
    struct registers registers; /* of its sample */
    struct thread_evidence *evidence;
    bool is_pending;       /* it may wait for a lock, and a later look will tell */
    uint64_t lock;         /* that it waits for; else 0 */
    struct lock_try tried; /* after the sleep that it is in */

    /* These outlast a sample. */
    uint64_t sleep_stack; /* a hash of the last that was asked about */
    int64_t next_retry_search;
    struct lock_try last_tried;
};

void graph_inference_deinit(struct graph_inference *inference);
void process_inference_deinit(struct process_inference *inference);
void thread_inference_deinit(struct thread_inference *inference);

/* Reads only the snapshot. */
void inference_take_sample(struct graph_thread *thread, const struct snapshot *snapshot,
                           bool has_run);
/* Improves on the finding that the inquiry has just made. */
void infer_lock(struct wait_graph *graph, struct graph_thread *thread);

/* After each sample. Returns whether it sleeps between tries of a lock. */
bool infer_retry(struct wait_graph *graph, struct graph_thread *thread,
                 const struct snapshot *snapshot, const struct call_stack *stack);

/* Work that nothing is known to need leaves time for the rest. */
enum emulation_need { EMULATION_SPECULATIVE, EMULATION_NEEDED };

/* What the two share. The first gives NULL if emulation is not possible, or has had its share of
 * time; otherwise the second must follow. */
struct program *emulation_begin(struct wait_graph *graph, struct graph_process *process,
                                int64_t now, enum emulation_need need);
void emulation_end(struct wait_graph *graph);

/* The view starts with only its snapshot. */
void emulation_unwind(struct wait_graph *graph, const struct graph_thread *thread, bool stays_put,
                      struct thread_view *view);

struct futex_wait futex_wait_of(const struct target *target, const struct wait_call *call);
