/* Where an engine takes what it finds. The rounds implement it. */
#pragma once

#include "sampler/engine/interruption.h"
#include "sampler/target/snapshot.h"

enum { NO_EXIT_STATUS = -1 };

/* An implementation starts with this. */
struct engine_sink {
    const struct engine_sink_ops *ops;
};

struct engine_sink_ops {
    /* Takes the snapshot, fills in its time and count, and posts it as a sample. */
    void (*deliver)(struct engine_sink *sink, struct snapshot *snapshot);
    /* Answers a request with no stack. */
    void (*deliver_nothing)(struct engine_sink *sink, pid_t tid, enum stack_end why);
    /* A snapshot of a thread in a ptrace stop, with its stack. Quick enough to call while it is
     * held. NULL when the thread is not a target's. */
    struct snapshot *(*snapshot_stopped)(struct engine_sink *sink, pid_t tid,
                                         const struct stopped_registers *stopped);
    /* Copies as much stack as the thread's unwinding needs. The registers must be set, and the
     * thread stopped. Quick enough to call while it is. */
    void (*copy_stack)(struct engine_sink *sink, struct snapshot *snapshot);
    /* For an answer from a perf event, before it is delivered. True when its stack may go on past
     * the copy, and the rounds will try to answer with a stop in its place. */
    bool (*retry_with_stop)(struct engine_sink *sink, const struct snapshot *snapshot,
                            bool copy_is_full);
    /* Perf events cannot be had for the thread. True when the rounds will answer with a stop. */
    bool (*retry_without_perf)(struct engine_sink *sink, pid_t tid);
    /* What our interrupt did to the call that the thread was in. */
    void (*notice_effect)(struct engine_sink *sink, pid_t tid, int32_t syscall,
                          enum interruption_effect effect);

    /* For an engine that sees events before the rounds would. Each posts the process and thread
     * records that are due, and may be called for what is already known. */
    void (*notice_thread)(struct engine_sink *sink, pid_t pid, pid_t tid);
    void (*notice_exec)(struct engine_sink *sink, pid_t pid);
    /* For an engine that hears of a fork or an exec late, and so has its own record of it. The
     * handle is shared, and NULL if that program is gone. Its threads are noticed next. */
    void (*notice_program)(struct engine_sink *sink, const struct process_record *record,
                           struct target *handle, bool inherits_code);
    /* Posts the exit record. status is as from wait, or NO_EXIT_STATUS. */
    void (*notice_exit)(struct engine_sink *sink, pid_t pid, pid_t tid, int status, int64_t time);
    /* The engine's wait has reaped a process. If it is the launched command, that is our status. */
    void (*notice_reaped)(struct engine_sink *sink, pid_t pid, int status);
};

/* SINK(sink, deliver, snapshot) */
#define SINK(sink, operation, ...) (sink)->ops->operation(sink, __VA_ARGS__)
