/* What the inputs add up to, after the filters. Things refer to each other by their index in the
 * profile's arrays. Strings are interned, live as long as the profile, and may hold any bytes.
 *
 * A view's streaming hooks see the profile while it grows: indexes and strings stay valid, pointers
 * into its arrays do not. Once it is built it never changes. */
#pragma once

#include "base/intern.h"
#include "format/record.h"
#include "report/model/lock_uses.h"
#include "report/model/task_list.h"

#define PROFILE_NONE UINT32_MAX

/* Where in the profile a record belongs. Each is PROFILE_NONE when it does not apply. */
struct record_place {
    uint32_t recording, process, thread;
    uint32_t stack; /* of a sample, or of a syscall that has one */
};

/* One space of pids: a machine, a container that psample ran in, or a core file. */
struct profile_host {
    const char *name;  /* its own; "[unknown]" for none */
    const char *label; /* that, and "#2" for the second of a name */
    uint64_t boot;     /* equal on one running kernel; 0 when unknown */
};

/* One header and what follows it, a classic file, or an imported trace. */
struct profile_recording {
    const char *path;
    struct header_record header; /* version 0 and no strings for a classic file */
    struct origin_record origin;
    uint32_t host;
    bool replaced;        /* once built: by a later collection of the same name on that host */
    int64_t run_begin;    /* once built: of the first of the rotated files that it is among */
    int64_t first_sample; /* on a slow machine, well after the first round began */
    int64_t last_round;   /* when it began, up to --to; 0 with none */
    int64_t unwatched;    /* in breaks of the rounds, from that sample or --from to that round */
    int64_t begin, end;   /* of its timed records, whatever the filters; 0 with none */
    int64_t from, to;     /* --from and --to as its own times; the extremes when not given */
    uint64_t rounds, intervals; /* they differ when the rate was lowered */
    /* Samples of running threads, and those that a stop found leaving a syscall. */
    uint64_t running_samples, syscall_exits;
    bool finished; /* it has totals */
    bool is_core;
    struct core_record core;
    struct totals_record totals;
    struct probe_cost_record probe_cost; /* engine is NULL when no functions were traced */
};

/* One pid of one recording, between one exec and the next. */
struct profile_process {
    uint32_t recording;
    pid_t pid, parent, inner_pid; /* 0 when unknown */
    enum machine machine;
    const char *name; /* "" when unknown */
    const char *executable, *command_line;
    bool related;      /* not a target: its threads have a last sample, and no buckets or spans */
    uint32_t function; /* a marker with its name: the root of its paths in a machine-wide profile */
    struct runtime_record runtime; /* language is NULL for none */
    struct profile_task_list task_list;
    struct symptom_record backlog, frozen; /* the latest, up to --to; zero with none */
    struct launch_record launch;           /* zero with none, as is the next */
    struct shared_memory_record shared_memory;
    bool outdated; /* once built: another recording tells how it was later */
};

struct profile_connection {
    struct connection_record record;
    uint32_t process;
};

/* What a sample found. Equal ones add up. */
struct profile_activity {
    uint32_t thread, stack;
    const char *syscall; /* its name, or "syscall_N"; NULL outside one */
    char state;          /* as in /proc. In a classic file: S in a syscall, otherwise R */
    bool in_kernel;
};

/* A thread's latest sample up to --to, whatever the other filters say. */
struct profile_last_sample {
    struct profile_activity activity; /* stack is PROFILE_NONE if it has had no sample */
    int64_t time;
    bool held;          /* the thread has provably not run from `time` until `until` */
    int64_t until;      /* the last round that it counted in */
    int64_t same_since; /* since when all its samples had this stack and state */
    bool over;          /* a later record has ended it: a wake, an exit or an exec */
    bool woken;         /* it has run since */
};

/* A rank's stay in one call of a communication library, up to its latest sample. */
struct profile_call {
    uint32_t samples; /* 0 if it is in none */
    uint32_t stack;
    int64_t since;
};

/* One thread of one process. An id that is used again makes another. */
struct profile_thread {
    uint32_t process;
    pid_t tid, inner_tid;
    const char *name;          /* the latest; "" when unknown */
    const char *runtime_state; /* NULL for none */
    bool named_by_runtime, internal;
    int64_t first_seen, last_seen;
    bool exited;               /* also when its process called exec, which starts a new thread */
    bool selected;             /* passes --pid, --tid and --thread, and is not merely related */
    uint64_t running, blocked; /* the counts of its buckets */
    uint64_t on_cpu;           /* a part of `running` */
    uint64_t samples;          /* separate ones, whatever the filters: a held sample is one */
    bool waited_for_lock;
    struct profile_last_sample last;
    struct profile_call call;
    /* Up to --to, like `last`. The first two end at its next sample or wake, and outlast its exit.
     */
    struct wait_record *wait;   /* its latest, or NULL */
    bool deadlocked;            /* a deadlock record names it */
    struct spin_record spin;    /* its latest; zero with none */
    struct symptom_record loop; /* likewise */
};

enum module_kind {
    MODULE_FILE,    /* an ELF file or the vdso: addresses are ELF addresses */
    MODULE_JIT,     /* anonymous code: runtime addresses */
    MODULE_KERNEL,  /* runtime addresses */
    MODULE_UNKNOWN, /* in no mapping: runtime addresses */
    MODULE_MARKER,  /* no code: "[incomplete: max-frames]", "[gap]", a process's name */
    MODULE_RUNTIME, /* a language's frames: `name` is the language, and addresses are lines */
    MODULE_NAMED,   /* from another tool's profile: only names, and addresses are lines */
};

/* The same build-id is the same module, whatever its path, host and load address. */
struct profile_module {
    enum module_kind kind;
    const char *path, *name; /* as first recorded, and its base name */
    const char *build_id;    /* in hex; "" for none */
    enum machine machine;
    struct resolved_module *resolved; /* the resolver's; NULL unless a frame lies in this file */
    bool carried;                     /* its names came with the recording */
    /* Once the profile is built: where its names came from, and what is wrong; may be NULL. */
    const char *names_source, *problem;
};

struct profile_function {
    const char *name; /* never NULL: "libc.so.6+0x2724a" when it has none */
    uint32_t module;
    const char *file; /* where it is declared, or else first seen; NULL when unknown */
    uint32_t line;    /* of its declaration; 0 when unknown */
    bool named;       /* false for a made-up name and for a marker */
    bool declared;    /* file is that of its declaration */
    bool library;     /* a runtime says that it is of the language's own library */
};

/* A function at a location. */
struct profile_frame {
    uint32_t location, function;
    const char *file; /* NULL when unknown */
    uint32_t line;    /* 0 when unknown */
    bool inlined;     /* into the next frame of its location */
    bool recovered;   /* it left the stack by a tail call, and was found again in the DWARF */
};

/* An instruction: the one that ran, or the call behind a return address. */
struct profile_location {
    uint32_t module;
    uint64_t address;
    uint32_t first_frame, frame_count; /* at least one; innermost first */
};

/* An address as stacks give it, in a file, and the location that it stands for. */
struct profile_site {
    uint64_t offset; /* in the file */
    uint32_t location;
    bool is_return;
    bool no_call; /* no call precedes the return address, so the location is one byte before it */
    /* For a recovered location: those that it lies between, and its place there from the inside. */
    uint32_t tail_caller, tail_callee, tail_position;
};

struct stack_entry {
    uint32_t location;
    uint32_t flags; /* FRAME_GUESSED and FRAME_INTERRUPTED */
};

/* Innermost first, and never empty: a stack that is not whole has a marker as its outermost entry,
 * and a marker stands for each frame that could not be rebuilt. */
struct profile_stack {
    const struct stack_entry *entries;
    const uint32_t *frames; /* those of each entry in turn */
    uint32_t entry_count, frame_count;
    enum stack_end end;
};

static inline bool profile_stack_has_guess(const struct profile_stack *stack)
{
    for (uint32_t i = 0; i < stack->entry_count; i++) {
        if (stack->entries[i].flags & FRAME_GUESSED)
            return true;
    }
    return false;
}

struct profile_bucket {
    struct profile_activity activity;
    uint64_t count;  /* samples: what every view's total is made of. Never 0 once built */
    uint64_t amount; /* what they stand for, in the profile's unit */
    uint64_t on_cpu, on_cpu_amount; /* the part of each that did not wait for a CPU, or block */
};

/* One sample, with all the rounds for which it was held. */
struct profile_span {
    struct profile_activity activity;
    int64_t start, end;
    uint64_t count, on_cpu;
    uint32_t lock;       /* that it waits for, or PROFILE_NONE */
    enum wait_kind kind; /* these two are from its wait record, if it has one */
    const char *object;
};

/* The notes of one topic, added up. */
struct profile_note {
    const char *topic, *text;
    uint64_t count;
};

enum profile_unit {
    UNIT_SAMPLES, /* the input does not say what a sample stands for: amount is count */
    UNIT_NANOSECONDS,
    UNIT_EVENTS,
};

struct profile {
    ARRAY(struct profile_host) hosts;
    ARRAY(struct profile_recording) recordings;
    ARRAY(struct profile_process) processes;
    ARRAY(struct profile_thread) threads;
    ARRAY(struct profile_module) modules;
    ARRAY(struct profile_function) functions;
    ARRAY(struct profile_frame) frames;
    ARRAY(struct profile_location) locations;
    ARRAY(struct profile_site) sites;
    ARRAY(struct profile_stack) stacks; /* some are in no bucket */
    ARRAY(struct profile_bucket) buckets;
    ARRAY(struct profile_span) timeline; /* only for VIEW_TIMELINE; each thread's in time order */
    ARRAY(struct profile_note) notes;
    ARRAY(struct profile_lock) locks;
    ARRAY(struct profile_lock_use) lock_uses;
    ARRAY(struct profile_lock_hold) lock_holds;   /* only for VIEW_TIMELINE */
    ARRAY(struct profile_connection) connections; /* only for VIEW_JUDGES */
    ARRAY(const char *) unread;         /* why inputs, or the rest of them, were left out */
    const struct expectation *expected; /* NULL for none */

    const char *event; /* "wall", or a perf event */
    enum profile_unit unit;
    bool machine_wide;
    bool awaits_hosts;                 /* a look ahead at the inputs found several */
    bool is_collection;                /* --collect made a part of it */
    int64_t begin, end;                /* of all recordings, narrowed by --from and --to */
    uint64_t count, amount;            /* of all buckets */
    uint64_t filtered_out;             /* samples that the filters dropped */
    uint64_t syscalls, signals, calls; /* records that passed the filters */
    uint64_t waits;                    /* wait records */

    struct interner strings, data_keys;
    ARRAY(const char *) data_names; /* by data_keys: see profile_data_name */
    struct arena storage;
};

void profile_deinit(struct profile *profile);

/* Otherwise only running threads were sampled. */
static inline bool profile_is_wall_clock(const struct profile *profile)
{
    return strcmp(profile->event, "wall") == 0;
}

/* Another tool's profile or trace. */
static inline bool recording_is_imported(const struct profile_recording *recording)
{
    return recording->header.source && !recording->header.engine;
}

/* On a CPU, or waiting for one. */
static inline bool activity_is_running(const struct profile_activity *activity)
{
    return activity->state == 'R';
}

static inline const struct profile_process *profile_process_of(const struct profile *profile,
                                                               uint32_t thread)
{
    return &profile->processes.items[profile->threads.items[thread].process];
}

static inline const struct profile_host *profile_host_of(const struct profile *profile,
                                                         const struct profile_process *process)
{
    return &profile->hosts.items[profile->recordings.items[process->recording].host];
}

/* Whether an id is shown with its host. */
static inline bool profile_names_hosts(const struct profile *profile)
{
    return profile->hosts.count > 1 || profile->awaits_hosts || profile->is_collection;
}

/* The label of the process's host, or NULL if hosts are not named. */
static inline const char *profile_host_label(const struct profile *profile,
                                             const struct profile_process *process)
{
    return profile_names_hosts(profile) ? profile_host_of(profile, process)->label : NULL;
}

/* A key to intern. It is the same for a thread on both sides of an exec, and in rotated files. With
 * `tid` zeroed it stands for the process. */
struct task_key {
    uint64_t host, source, pid, tid;
};

static inline struct task_key profile_task_key(const struct profile *profile, uint32_t thread)
{
    const struct profile_process *process = profile_process_of(profile, thread);
    const struct profile_recording *recording = &profile->recordings.items[process->recording];
    return (struct task_key){recording->host, (uintptr_t)recording->header.source,
                             (uint64_t)process->pid,
                             (uint64_t)profile->threads.items[thread].tid + 1};
}

/* Depth 0 is the innermost. */
static inline const struct profile_frame *profile_stack_frame(const struct profile *profile,
                                                              uint32_t stack, uint32_t depth)
{
    return &profile->frames.items[profile->stacks.items[stack].frames[depth]];
}

static inline const struct profile_function *profile_function_of(const struct profile *profile,
                                                                 const struct profile_frame *frame)
{
    return &profile->functions.items[frame->function];
}

static inline const struct profile_module *profile_module_of(const struct profile *profile,
                                                             const struct profile_frame *frame)
{
    return &profile->modules.items[profile->locations.items[frame->location].module];
}

static inline bool profile_frame_is_marker(const struct profile *profile,
                                           const struct profile_frame *frame)
{
    return profile_module_of(profile, frame)->kind == MODULE_MARKER;
}

/* "ledger_lock" or "bank+0x28" for a runtime address that a wait record of the process names, by
 * the mappings of that moment. NULL when it is not in static data. */
const char *profile_data_name(const struct profile *profile, uint32_t process, uint64_t address);
/* For the builder. */
void profile_set_data_name(struct profile *profile, uint32_t process, uint64_t address,
                           const char *name);

/* What symbol records call the module. */
static inline const char *profile_module_key(const struct profile_module *module)
{
    return module->build_id[0] ? module->build_id : module->path;
}

/* Whether one of the patterns is a glob for its path or base name, or a prefix of its build-id.
 * True when there are no patterns. */
bool profile_module_is_chosen(const struct profile_module *module, const char *const *patterns,
                              size_t pattern_count);
