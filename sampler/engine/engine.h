/* An engine gets the snapshots of running threads. Blocked ones are read without it.
 *
 * An engine is created, called and destroyed on the capture thread, which is thus the tracer.
 * When that thread ends, the kernel releases whatever the engine could not. */
#pragma once

#include "base/error.h"
#include "sampler/common/settings.h"
#include "sampler/engine/host/registers.h"
#include "sampler/engine/interruption.h"
#include "sampler/record/pipeline.h"
#include "sampler/target/snapshot.h"

struct targets;

/* What the session lends to its engine. */
struct engine_host {
    const struct settings *settings;
    struct pipeline *pipeline;
    struct targets *targets;
    /* The processes to begin with. None for -a. */
    const pid_t *pids;
    size_t pid_count;
    /* pids[0] is a command that we forked. It waits, before its exec, until the engine exists. */
    bool launched;
    /* Readable when the session wants `serve` to return early. The session drains it. At the same
     * moment the capture thread is sent ENGINE_WAKE_SIGNAL, which has an empty handler. */
    int wake_fd;
    /* A timerfd. While it fires, another thread calls stop_reap_for_tracer. */
    int reap_alarm_fd;
};

/* Blocked in every thread. An engine that sleeps in waitid unblocks it, and may also aim a timer
 * with it at its own thread. SIGCHLD is blocked in every thread too. */
#define ENGINE_WAKE_SIGNAL SIGUSR2

/* A thread that was seen running a moment ago. */
struct capture_request {
    struct proc_process *process;
    pid_t tid;
    bool may_interrupt;
    /* We are on its CPU, so it stays where it is until we sleep, and cannot stop before. */
    bool shares_cpu;
    bool is_first;   /* for this thread */
    bool is_new;     /* so it may be gone in a moment */
    bool is_in_call; /* so no sample from outside the kernel can stand for it */
};

struct engine {
    const struct engine_ops *ops;
    /* Set by an engine that holds a thread which only the end of the tracer can release. The
     * session then destroys it, and creates another on a new capture thread. */
    bool spent;
};

struct engine_ops {
    /* The engine answers each request once, by targets_deliver, now or from `serve`. The thread is
     * not asked for again until then, and the answer counts for every round in between. */
    void (*request)(struct engine *engine, const struct capture_request *request);
    /* Handles what happens until the monotonic deadline, which may have passed, or until woken. An
     * error ends the recording. */
    struct error *(*serve)(struct engine *engine, int64_t deadline);
    /* Sleeps until the thread's request is answered, or the deadline. May be NULL. */
    void (*await_answer)(struct engine *engine, pid_t tid, int64_t deadline);
    /* The rounds have lost sight of a thread. May be NULL. */
    void (*forget_thread)(struct engine *engine, pid_t tid);
    /* The call that it has seen the thread enter and not leave, or NO_SYSCALL. May be NULL. */
    int32_t (*current_syscall)(struct engine *engine, pid_t tid);
    /* Posts what is unfinished, and leaves every target as it was found. */
    void (*destroy)(struct engine *engine);

    /* The engine posts samples, processes and threads by itself, and there are no rounds. */
    bool replaces_rounds;
    /* The engine is attached between samples and sees every exit, fork and exec. It posts the exit
     * records, and Ctrl-Z does not pause it. */
    bool stays_attached;
};

/* Takes the snapshot, fills in its time and count, and posts it as a sample. */
void targets_deliver(struct targets *targets, struct snapshot *snapshot);
/* Answers a request with no stack. */
void targets_deliver_nothing(struct targets *targets, pid_t tid, enum stack_end why);
/* A snapshot of a thread in a ptrace stop, with its stack. Quick enough to call while it is held.
 * NULL when the thread is not a target's. */
struct snapshot *targets_snapshot_stopped(struct targets *targets, pid_t tid,
                                          const struct stopped_registers *stopped);
/* Copies as much stack as the thread's unwinding needs. The registers must be set, and the thread
 * stopped. Quick enough to call while it is. */
void targets_copy_stack(struct targets *targets, struct snapshot *snapshot);
/* For an answer from a perf event, before it is delivered. True when its stack may go on past the
 * copy, and the rounds will try to answer with a stop in its place. */
bool targets_retry_with_stop(struct targets *targets, const struct snapshot *snapshot,
                             bool copy_is_full);
/* Perf events cannot be had for the thread. True when the rounds will answer with a stop. */
bool targets_retry_without_perf(struct targets *targets, pid_t tid);
/* What our interrupt did to the call that the thread was in. */
void targets_notice_effect(struct targets *targets, pid_t tid, int32_t syscall,
                           enum interruption_effect effect);

/* For an engine that sees events before the rounds would. Each posts the process and thread
 * records that are due, and may be called for what is already known. */
void targets_notice_thread(struct targets *targets, pid_t pid, pid_t tid);
void targets_notice_exec(struct targets *targets, pid_t pid);
/* Posts the exit record. status is as from wait. */
void targets_notice_exit(struct targets *targets, pid_t pid, pid_t tid, int status);
/* The engine's wait has reaped a process. If it is the launched command, that is our status. */
void targets_notice_reaped(struct targets *targets, pid_t pid, int status);
/* NULL when the process is not a target. Valid until the next call that takes `targets`. */
struct proc_process *targets_find_process(struct targets *targets, pid_t pid);

/* Seizes, copies and releases one thread at a time, and reads the others through perf events. */
MUST_CHECK struct error *stop_engine_create(const struct engine_host *host, struct engine **engine);
/* Reads the kernel's ring buffers: --engine perf, -e and -a. */
MUST_CHECK struct error *perf_engine_create(const struct engine_host *host, struct engine **engine);
