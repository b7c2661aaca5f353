/* An engine gets the snapshots of running threads. Blocked ones are read without it.
 *
 * An engine is created, called and destroyed on the capture thread, which is thus the tracer.
 * When that thread ends, the kernel releases whatever the engine could not. */
#pragma once

#include "base/error.h"
#include "sampler/common/control.h"
#include "sampler/common/settings.h"
#include "sampler/engine/sink.h"
#include "sampler/record/pipeline.h"
#include "sampler/target/snapshot.h"

/* What the session lends to its engine. */
struct engine_host {
    const struct settings *settings;
    struct pipeline *pipeline;
    struct engine_sink *sink;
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
    /* Loaded, if --syscalls is to use tracepoints. */
    struct trace_program *trace_program;
};

/* A thread that was seen running a moment ago. */
struct capture_request {
    struct target *process;
    pid_t tid;
    bool may_interrupt;
    /* We are on its CPU, so it stays where it is until we sleep, and cannot stop before. */
    bool shares_cpu;
    bool is_first;   /* for this thread */
    bool is_new;     /* so it may be gone in a moment */
    bool is_in_call; /* so no sample from outside the kernel can stand for it */
    struct heap_plan heap_plan;
    /* It holds a lock. If its sample is from an earlier tick, also deliver a prompt snapshot. */
    bool wants_prompt;
};

struct engine {
    const struct engine_ops *ops;
    /* Set by an engine that holds a thread which only the end of the tracer can release. The
     * session then destroys it, and creates another on a new capture thread. */
    bool spent;
};

struct engine_ops {
    /* The engine answers each request once, through its sink, now or from `serve`. The thread is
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
    /* Whether any target lives, for an engine that knows of some that the rounds do not. May be
     * NULL. */
    bool (*has_targets)(const struct engine *engine);
    /* Posts what is unfinished, and leaves every target as it was found. */
    void (*destroy)(struct engine *engine);

    /* The engine posts samples, processes and threads by itself, and there are no rounds. */
    bool replaces_rounds;
    /* The engine is attached between samples and sees every exit, fork and exec. It posts the exit
     * records, and Ctrl-Z does not pause it. */
    bool stays_attached;
};

/* Seizes, copies and releases one thread at a time, and reads the others through perf events. */
MUST_CHECK struct error *stop_engine_create(const struct engine_host *host, struct engine **engine);
/* Reads the kernel's ring buffers: --engine perf, -e and -a. */
MUST_CHECK struct error *perf_engine_create(const struct engine_host *host, struct engine **engine);
