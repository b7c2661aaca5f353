/* Names the locks that record no holder, and finds their holders among the graph's threads. */
#pragma once

#include "sampler/inspect/wait/inquiry.h"

struct graph_thread;
struct wait_graph;

/* Each is part of the graph, of one of its processes, or of a thread. A zeroed one is empty. */
struct graph_inference {
    struct unwinder *unwinder;
    int64_t debt, debt_time; /* processor time that was used, and has not been made up for */
};

struct process_inference {
    struct program *program;
    int64_t program_time;
    int64_t keeps_stacks_until; /* for a holder that moves */
};

struct thread_inference {
    struct registers registers; /* of its sample */
    struct thread_evidence *evidence;
    bool is_pending; /* it may wait for a lock, and a later look will tell */
    uint64_t lock;   /* that it waits for; else 0 */
};

void graph_inference_deinit(struct graph_inference *inference);
void process_inference_deinit(struct process_inference *inference);
void thread_inference_deinit(struct thread_inference *inference);

/* Reads only the snapshot. */
void inference_take_sample(struct graph_thread *thread, const struct snapshot *snapshot,
                           bool has_run);
/* Improves on the finding that the inquiry has just made. */
void infer_lock(struct wait_graph *graph, struct graph_thread *thread);

struct futex_wait futex_wait_of(const struct target *target, const struct wait_call *call);
