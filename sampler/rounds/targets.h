/* The processes and threads that the rounds visit. Used on the capture thread only. */
#pragma once

#include "base/hash.h"
#include "base/intern.h"
#include "sampler/engine/engine.h"
#include "sampler/rounds/cpu_account.h"
#include "sampler/rounds/displacer.h"
#include "sampler/rounds/stop_policy.h"
#include "sampler/target/live/kept_files.h"
#include "sampler/target/live/own_thread.h"
#include "sampler/target/stack_plan.h"

enum { EARLY_LISTINGS = 32 };

struct target_thread {
    pid_t tid, inner_tid;
    struct target_process *process;
    char name[THREAD_NAME_SIZE];
    struct kept_files files;
    struct stack_plan plan;
    bool has_heap_plan;
    struct heap_plan heap_plan;
    struct stop_policy policy;
    struct lock_copies locks; /* as they were when its snapshot was requested */
    struct cpu_account account;
    int cpu; /* where it was last seen; -1 when unknown, or when we could not displace it */

    struct run_mark mark;         /* the latest reading */
    struct run_mark held_mark;    /* while this is current, so is the last sample; zero for none */
    struct run_mark first_mark;   /* while this is current, so are first_state and the name */
    struct run_mark listed_mark;  /* from before its children were last listed */
    struct run_mark running_mark; /* from before it was last seen to run */
    char first_state, held_state;
    bool held_is_blocked_at;
    struct thread_position blocked_at; /* where it was last read blocked */
    int64_t last_run;                  /* when it was last seen to have run */
    uint64_t counted_to; /* targets.total when it was last counted or, while requested, before */
    uint64_t running_samples;
    uint64_t recent_runs;        /* how often it was put on a CPU between the last two rounds */
    bool requested;              /* a snapshot is owed */
    bool awaits_visit;           /* for that, and the engine has not been asked */
    bool may_be_biased;          /* the interrupt did not come at a moment of our choosing */
    enum cpu_evidence evidence;  /* from the look that made the request */
    uint32_t evidence_count;     /* the intervals that that look stands for */
    uint32_t seen, seen_waiting; /* earlier ones of the request, which visits have divided */
    bool cold;                   /* not looked at unless the process's CPU clock says so */
    char unseen_state;    /* the request is for it as a blocked thread, in this state; or 0 */
    bool returns_to_call; /* from a stop, and has not been seen back in it */
    bool zombie, gone;
    uint64_t added_in; /* targets.total when it was first seen */

    /* Where it was last stopped, to name the call behind a restart_syscall. */
    int32_t stopped_syscall;
    uint64_t stopped_sp;
    UT_hash_handle hh;
};

struct target_process {
    pid_t pid;
    struct target *handle;
    bool root;    /* named by the user */
    bool related; /* read only because a target waits for it */
    bool in_pid_namespace;
    bool denial_noted;
    bool was_cut; /* a stop may have changed the result of a call */
    uint64_t stops;
    bool has_full_pipe;
    int64_t next_pipe_check;
    pid_t last_stopped;
    uint64_t last_stopped_in; /* targets.total then */
    int64_t crowded_until;    /* its threads have been waiting for CPUs */
    struct contended_locks locks;

    ARRAY(struct target_thread *) threads;
    ARRAY(struct target_thread *) warm;
    uint64_t cold_run_time;    /* the sum of the cold threads' marks */
    int64_t departed_run_time; /* at most the CPU time of threads that have exited */
    int64_t next_full_scan;    /* 0 when every thread must be read, whatever the clock says */
    int64_t scanned_run_time;  /* its CPU clock at the last full scan */
    int64_t next_clock_reading, cold_thread_ran_at;
    bool has_gone_threads;
    struct heap_plan first_heap_plan;
    unsigned early_listings; /* how many more samples come with a listing of its code */
    UT_hash_handle hh;
};

/* Of the running threads, in one segment. */
struct cpu_totals {
    uint64_t run_time, wait_time; /* by the scheduler */
    uint64_t on_cpu, waiting;     /* by the samples */
    uint64_t biased;              /* stops at a syscall's exit, of those that may be biased */
};

/* Which have been made in this segment. */
struct missing_notes {
    bool schedstat, syscall, stops, ids;
};

struct targets {
    struct engine_sink sink;
    const struct settings *settings;
    struct pipeline *pipeline;
    struct engine *engine;
    struct target_process *processes;
    struct target_thread *threads;
    size_t spare_files;
    size_t live_threads; /* that count in a round: no zombies, no related ones */

    uint64_t total; /* the counts of all rounds so far, this one too */
    uint32_t round_count;
    struct cpu_totals cpu;
    uint64_t short_counts, random;
    struct own_thread self;      /* the capture thread */
    struct displacer *displacer; /* NULL until it is needed */
    struct missing_notes missing;
    bool warned_of_syscall_file;
    bool sees_kernel_stacks, ticks_may_end;
    struct interner unreadable; /* pids that were refused, so that each is reported once */
    size_t refusals_seen, refusals_settled; /* counts of those; the rest are tried again */
    int64_t retry_until;

    pid_t launched;
    int64_t next_orphan_search;
    bool launched_reaped;
    int launched_status;
};

static inline struct targets *targets_of(struct engine_sink *sink)
{
    return (struct targets *)sink;
}

/* Returns for how many of these intervals of its request a running thread waited for a CPU. */
uint32_t targets_divide_running(const struct targets *targets, struct target_thread *thread,
                                uint32_t count);

extern const struct engine_sink_ops targets_sink_ops;
/* Those of its operations that are not in targets.c. */
void targets_deliver(struct engine_sink *sink, struct snapshot *snapshot);
void targets_deliver_nothing(struct engine_sink *sink, pid_t tid, enum stack_end why);
struct snapshot *targets_snapshot_stopped(struct engine_sink *sink, pid_t tid,
                                          const struct stopped_registers *stopped);
void targets_copy_stack(struct engine_sink *sink, struct snapshot *snapshot);
bool targets_retry_with_stop(struct engine_sink *sink, const struct snapshot *snapshot,
                             bool copy_is_full);
bool targets_retry_without_perf(struct engine_sink *sink, pid_t tid);
void targets_notice_effect(struct engine_sink *sink, pid_t tid, int32_t syscall,
                           enum interruption_effect effect);

void targets_deinit(struct targets *targets);

/* Takes the handle, and posts the process and its threads. */
struct target_process *targets_add_process(struct targets *targets, struct target *handle,
                                           bool related);
/* The same by pid, unless it is known. NULL when it cannot be read. */
struct target_process *targets_open_process(struct targets *targets, pid_t pid, bool related);
/* Starts afresh after an exec, or removes the process if it has ended. False when removed. In the
 * middle of an exec it does nothing. */
bool targets_reopen_process(struct targets *targets, struct target_process *process);
void targets_remove_process(struct targets *targets, struct target_process *process);
struct target_process *targets_process(struct targets *targets, pid_t pid);
/* Whether the engine is attached to the process, and so reports its exits, forks and execs. */
bool targets_engine_follows(const struct targets *targets, const struct target_process *process);

struct target_thread *targets_thread(struct targets *targets, pid_t tid);
/* It has appeared since the last round, and may be gone in a moment. */
static inline bool targets_is_new(const struct targets *targets, const struct target_thread *thread)
{
    return thread->added_in == targets->total && targets->total > targets->round_count;
}
static inline struct heap_plan targets_heap_plan(const struct target_thread *thread)
{
    struct heap_plan plan =
        thread->has_heap_plan ? thread->heap_plan : thread->process->first_heap_plan;
    plan.inner_tid = thread->inner_tid ? thread->inner_tid : thread->tid;
    return plan;
}
static inline struct lock_holder targets_lock_holder(const struct target_thread *thread)
{
    return (struct lock_holder){&thread->process->locks, thread->process->handle,
                                thread->inner_tid ? thread->inner_tid : thread->tid};
}
/* Does nothing if it is known, or gone. */
void targets_add_thread(struct targets *targets, struct target_process *process, pid_t tid);
/* Posts the thread's record if its name has changed. */
void targets_name_thread(struct targets *targets, struct target_thread *thread, const char *name);
/* The thread stays in its process's lists, marked, until targets_sweep. */
void targets_drop_thread(struct targets *targets, struct target_thread *thread);
/* A zombie leader stays listed in /proc, so it is kept, but counts no more. */
void targets_retire_thread(struct targets *targets, struct target_thread *thread);
/* Frees dropped threads, and sorts the rest into warm and cold. */
void targets_sweep(struct target_process *process);
/* Posts a wake record if the thread's last sample is held. */
void targets_end_hold(struct targets *targets, struct target_thread *thread);
