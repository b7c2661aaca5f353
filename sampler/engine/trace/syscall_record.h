/* From a call's entry and return to its record, for both ways of tracing. Times are monotonic. */
#pragma once

#include "sampler/engine/engine.h"
#include "sampler/engine/trace/syscall/table.h"

#include <signal.h>

struct trace_writer {
    const struct trace_settings *settings;
    struct pipeline *pipeline;
    struct syscall_table *table;
    struct descriptor_cache descriptors;
    struct buffer scratch;
    uint64_t dropped;
};

enum syscall_phase {
    PHASE_OUTSIDE,
    PHASE_INSIDE,
    PHASE_BROKEN_OFF, /* by a signal or an interrupt; the next stops tell whether it restarts */
};

struct traced_syscall {
    enum syscall_phase phase;
    enum machine machine;
    int32_t number;
    const struct syscall_kind *kind;
    uint64_t arguments[SYSCALL_ARGUMENT_COUNT], pc, sp;
    int64_t entered, left;
    int64_t result;
    bool under_way;
    bool unwritten; /* a record is due */
    struct buffer text;
    struct snapshot *stack; /* until the filter has decided */

    /* For ptrace, which has to repair what its stops break. */
    bool eintr_hidden;
    bool eintr_is_real; /* the program would have seen it without us */
    int64_t began;      /* the first entry, across restarts */
    int64_t timeout_at; /* when a restarted call is due to time out; 0 for never */
};

/* The thread, and where its memory and descriptors are read at this moment. */
struct caller {
    pid_t pid, tid;
    const struct target *process;
    const struct copies *copies;
    bool is_recorded;
    bool is_before_exec; /* the launched command, still running our own code */
};

MUST_CHECK struct error *trace_writer_init(struct trace_writer *writer,
                                           const struct engine_host *host);
/* Posts a note of what was dropped. */
void trace_writer_deinit(struct trace_writer *writer);
/* Drops and counts the record when the recording has fallen far behind. */
void trace_writer_post(struct trace_writer *writer, const struct record *record);

void traced_syscall_deinit(struct traced_syscall *call);

/* What is needed to read the call's arguments. */
struct argument syscall_record_arguments(struct trace_writer *writer, struct caller caller,
                                         struct traced_syscall *call);
/* Starts `call` afresh, and reads what may be gone by the time that it returns. */
void syscall_record_begin(struct trace_writer *writer, struct caller caller,
                          struct traced_syscall *call, enum machine machine,
                          const struct thread_position *position, int64_t time);
/* Takes the snapshot. */
void syscall_record_add_stack(struct trace_writer *writer, struct traced_syscall *call,
                              struct snapshot *stack);
/* At an exec, after which the stack could no longer be unwound. */
void syscall_record_leave_program(struct trace_writer *writer, struct traced_syscall *call,
                                  int64_t time);
/* Does nothing unless a record is due, and passes the filter. */
void syscall_record_write(struct trace_writer *writer, struct caller caller,
                          struct traced_syscall *call, bool returned);
void signal_record_write(struct trace_writer *writer, struct caller caller, const siginfo_t *info,
                         int64_t time);
