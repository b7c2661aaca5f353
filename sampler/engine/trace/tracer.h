/* The state of the ptrace loop, shared by the files of this folder alone.
 *
 * stop_queue.c waits, stop.c classifies, and dispatch.c tells the probes and resumes. The probes
 * (syscall_probe.c, sample_probe.c, function/) never wait or resume. */
#pragma once

#include "base/clock.h"
#include "base/hash.h"
#include "sampler/engine/engine.h"
#include "sampler/engine/host/registers.h"
#include "sampler/engine/trace/function/functions.h"
#include "sampler/engine/trace/stop_queue.h"
#include "sampler/engine/trace/syscall_record.h"
#include "sampler/target/live/thread.h"

struct traced_process {
    pid_t pid;
    bool is_target;             /* else a child that we hold only until it can run by itself */
    bool before_exec;           /* the launched command, still running our own code */
    struct target *proc;        /* NULL when it cannot be read */
    struct probed_space *space; /* NULL without function probes */
    size_t thread_count;
    UT_hash_handle hh;
};

struct tracee {
    pid_t tid;
    struct traced_process *process;
    struct traced_syscall call;
    struct probed_thread *probes; /* NULL without function probes */

    bool has_stopped;   /* at least once */
    bool syscall_stops; /* it was last resumed with them on */
    bool disturbed;     /* our interrupt may yet break a syscall off */
    bool trap_follows;  /* a STOP_TRAP comes before it runs any of its own code */
    bool listening;     /* in a group stop */
    bool in_vfork;
    bool exiting;
    bool released; /* it runs free, but for signals, until our thread ends */

    /* Not interrupted yet, because that would cut a transfer short. */
    bool spared;
    bool spared_sleep; /* or make a timeout start over, under a seccomp filter */
    uint64_t spared_progress;
    int64_t spared_until;

    bool wants_sample, may_interrupt;
    int64_t sample_due;
    int64_t last_syscall_stop;
    UT_hash_handle hh;
};

struct tracer {
    struct engine engine;
    struct engine_host host;
    struct engine *sampler; /* runs beside us; NULL when we take the samples */
    struct stop_queue queue;
    struct tracee *tracees;
    struct traced_process *processes;
    ARRAY(struct stop) early_stops; /* of children whose parents have yet to report them */
    struct trace_writer writer;
    struct function_tracer *functions; /* NULL without --func */
    bool probing;                      /* attaching is over, and probes may be placed */
    bool leaving, warned_spared_sleep;
    int64_t next_due;
    struct error *failure;
};

static inline bool tracer_traces_syscalls(const struct tracer *tracer)
{
    return tracer->host.settings->trace.syscalls;
}

/* Asks that timed work be looked at by this monotonic time. */
static inline void tracer_schedule(struct tracer *tracer, int64_t time)
{
    if (time < tracer->next_due)
        tracer->next_due = time;
}

/* tracees.c */
struct traced_process *tracer_find_process(const struct tracer *tracer, pid_t pid);
struct traced_process *tracer_add_process(struct tracer *tracer, pid_t pid, bool is_target);
/* After an exec. */
void traced_process_reopen(struct traced_process *process);
/* `space` may be NULL. */
void tracer_give_space(struct tracer *tracer, struct traced_process *process,
                       struct probed_space *space);
void tracer_place_probes(struct tracer *tracer, struct traced_process *process);
struct tracee *tracer_find(const struct tracer *tracer, pid_t tid);
struct tracee *tracer_add(struct tracer *tracer, struct traced_process *process, pid_t tid);
void tracer_rename(struct tracer *tracer, struct tracee *tracee, pid_t tid);
/* Writes out what the thread was in the middle of. */
void tracer_finish_thread(struct tracer *tracer, struct tracee *tracee, enum call_end calls_end);
/* Also removes the process with its last thread. */
void tracer_remove(struct tracer *tracer, struct tracee *tracee);
void tracee_interrupt(struct tracee *tracee);
/* Keeps the first error, which ends the recording. Accepts NULL. */
void tracer_fail(struct tracer *tracer, struct error *error);

/* dispatch.c: handles the next stops, or none at the deadline or when woken. */
void tracer_handle_stops(struct tracer *tracer, int64_t deadline);
void tracer_expire_early_stops(struct tracer *tracer, int64_t now);

/* lifecycle.c: each is given the thread that reported the event. */
/* Returns the child, or NULL if there is no new one. */
struct tracee *lifecycle_spawn(struct tracer *tracer, struct tracee *parent, int64_t time);
/* Returns the thread that called exec, which now has the leader's id. */
struct tracee *lifecycle_exec(struct tracer *tracer, const struct stop *stop);
/* Returns a child that it made but was killed too soon to report, or NULL. */
struct tracee *lifecycle_exiting(struct tracer *tracer, struct tracee *tracee, int64_t time);
void lifecycle_gone(struct tracer *tracer, struct tracee *tracee, int status);
/* For a thread that no parent has reported. NULL if it is gone. */
struct tracee *lifecycle_adopt(struct tracer *tracer, pid_t tid);
bool syscall_spawns(enum machine machine, int32_t number);

/* attach.c */
MUST_CHECK struct error *tracer_attach(struct tracer *tracer);
void tracer_attend_spared(struct tracer *tracer, struct tracee *tracee, int64_t now);
void tracer_detach(struct tracer *tracer);
