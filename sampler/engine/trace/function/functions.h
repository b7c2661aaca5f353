/* Function tracing as the ptrace loop sees it. With breakpoints, hits come as its signal stops.
 * With uprobes they come through ring buffers, and the loop only tells of threads, forks and execs.
 * Times are monotonic. */
#pragma once

#include "sampler/engine/engine.h"

#include <signal.h>

struct function_tracer;
struct probed_space;  /* an address space, which a child of vfork shares */
struct probed_thread; /* a thread's open calls */

/* Chooses the engine and measures its cost. Records go to the sink, which never fails. */
MUST_CHECK struct error *function_tracer_create(const struct engine_host *host,
                                                struct record_sink sink,
                                                struct function_tracer **tracer);
/* After its spaces and threads. */
void function_tracer_destroy(struct function_tracer *tracer);
/* Reads what has been buffered. Returns whether it should be called again soon. */
bool function_tracer_poll(struct function_tracer *tracer);
/* An error when a probe could not be placed, or when it is clear that a pattern matches nothing. */
MUST_CHECK struct error *function_tracer_check(struct function_tracer *tracer, bool targets_ended);
/* Restores all code, and places no more probes. Traps that are on their way are still claimed. */
void function_tracer_withdraw(struct function_tracer *tracer);

/* Places probes in a process whose threads are all traced. */
struct probed_space *probed_space_create(struct function_tracer *tracer, struct target *process);
/* For a child that has not run yet. NULL when it is not followed and can be let go, clean. */
struct probed_space *probed_space_inherit(struct probed_space *parent, struct target *child,
                                          bool shares_memory, bool followed);
void probed_space_destroy(struct probed_space *space);

struct probed_thread *probed_thread_create(struct probed_space *space, pid_t pid, pid_t tid,
                                           bool recorded);
/* Its open calls end in this way. */
void probed_thread_destroy(struct probed_thread *thread, enum call_end end);
/* At every signal stop. True if the signal is a probe's, and must not be delivered. */
bool probed_thread_claims(struct probed_thread *thread, const siginfo_t *info, int64_t time);
/* Whether it must be resumed with a single step. */
bool probed_thread_is_stepping(const struct probed_thread *thread);
/* Whether its probes raise SIGTRAP, which would kill it once it is let go. */
bool probed_thread_can_trap(const struct probed_thread *thread);
/* For a stopped thread: whether such a SIGTRAP waits to be delivered. */
bool probed_thread_has_trap_queued(struct probed_thread *thread);
/* Whether it is stepping, or was last found with a trap queued. */
bool probed_thread_owes_trap(const struct probed_thread *thread);
