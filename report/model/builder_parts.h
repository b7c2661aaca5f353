/* The inside of the builder: builder.c deals out the records, tasks.c follows processes and
 * threads, samples.c counts, traces.c places syscalls, signals and calls, waits.c keeps the
 * evidence of hangs, hosts.c tells hosts apart, lock_uses.c divides the time lost on locks, and
 * runtimes.c and task_list.c what language runtimes add. */
#pragma once

#include "format/pace.h"
#include "report/model/builder.h"
#include "report/model/code_space.h"
#include "report/model/communication.h"
#include "report/model/filter.h"

struct process_state {
    struct code_space space;
    bool announced;  /* by a process record */
    bool superseded; /* its pid has called exec or been used again */
    uint32_t live_threads;
};

/* A thread's latest sample, until the next record of that thread ends it. */
struct open_sample {
    bool open, held;
    uint32_t bucket;             /* PROFILE_NONE unless it passes every filter but time */
    struct sample_counts counts; /* in its own round */
    uint64_t round_mark;         /* round_total as it was at the end of that round */
    uint32_t lock_use;           /* PROFILE_NONE unless it waits for a lock */
    uint64_t lock_round, lock_counted_to;
};

/* A killed thread runs for a moment before it exits, which must not hide what it waited for. */
struct ended_wait {
    struct profile_last_sample last;
    struct wait_record *wait;
    bool deadlocked;
};

struct thread_state {
    bool passes;
    struct ended_wait *ended_wait; /* until it blocks again */
    struct open_sample sample;
    uint32_t syscall_stack; /* for its next syscall record */
    stack_entries named_frames;
};

/* The latest index in the profile for each id. */
struct id_table {
    struct interner ids;
    ARRAY(uint32_t) indexes;
};

/* What a header resets. */
struct recording_state {
    bool open;
    size_t first_process, first_thread;
    struct id_table processes, threads;
    bool has_window, past_window;
    int64_t from, to;
    uint64_t unit;  /* what a count of 1 stands for */
    bool in_rounds; /* a sample belongs to the window if its round does */
    /* The counts of the rounds in the window: those that are over, and the open one. */
    uint64_t round_total, round_count, rounds_closed;
    int64_t round_time, previous_round_time;
    struct pace pace;
};

/* What holds for all samples that found the same. */
struct bucket_slot {
    const char *syscall_name;
    uint32_t bucket; /* PROFILE_NONE until a sample passes every filter */
    char state;
    bool passes; /* the filters on state and names */
};

/* A round in which a lock was waited for. `mark` is round_total at its end. */
struct waited_round {
    uint64_t mark, count, waited;
    int64_t time;
};

struct open_hold {
    uint32_t use, thread;
    uint64_t sample, round; /* the thread's samples and rounds_closed when it began */
};

struct lock_state {
    bool is_active, is_named;
    uint64_t waited;                         /* by the samples of the open round */
    uint64_t held_waiters, new_held_waiters; /* the second are those of the open round */
    ARRAY(struct open_hold) holders;
    ARRAY(struct waited_round) unclaimed; /* the latest rounds with no holder */
};

struct lock_states {
    struct interner keys, use_keys;
    ARRAY(struct lock_state) all; /* as profile.locks */
    ARRAY(uint32_t) active;       /* those with a waiter or a holder */
};

struct host_table {
    struct interner keys; /* as profile.hosts */
    struct interner names;
    ARRAY(uint32_t) name_uses;
};

struct builder {
    struct profile *profile;
    struct builder_options options;
    struct frame_catalog catalog;
    struct binaries binaries;
    struct code_shared code;
    struct filter filter;

    const char *path;
    struct recording_state recording;
    ARRAY(struct process_state) processes;
    ARRAY(struct thread_state) threads;
    struct interner note_topics;
    struct interner bucket_keys;
    ARRAY(struct bucket_slot) bucket_slots; /* by bucket_keys */
    uint64_t first_unit;                    /* of the first recording with samples */
    bool units_differ;
    bool next_wait_is_named;
    struct lock_states locks;
    struct host_table hosts;
    struct call_sites call_sites;
    bool is_muddled;
};

static inline struct profile_recording *builder_recording(const struct builder *builder)
{
    return &builder->profile->recordings.items[builder->profile->recordings.count - 1];
}

static inline const char *builder_string(struct builder *builder, const char *text)
{
    return intern_string(&builder->profile->strings, text);
}

/* The first time in a recording is the origin of --from and --to. */
void builder_see_time(struct builder *builder, int64_t time, int64_t duration);

/* Each finds the current one with that id, or makes one. */
MUST_CHECK struct error *tasks_process(struct builder *builder, pid_t pid, uint32_t *process);
/* pid is 0 when the record does not say. Sets the place's process and thread. */
MUST_CHECK struct error *tasks_thread(struct builder *builder, pid_t pid, pid_t tid, int64_t time,
                                      struct record_place *place);
/* The latest with that id, alive or not; PROFILE_NONE for none. */
uint32_t tasks_find_thread(const struct builder *builder, pid_t tid);
MUST_CHECK struct error *tasks_add_process(struct builder *builder,
                                           const struct process_record *record,
                                           struct record_place *place);
MUST_CHECK struct error *tasks_add_thread(struct builder *builder,
                                          const struct thread_record *record,
                                          struct record_place *place);
MUST_CHECK struct error *tasks_add_spawn(struct builder *builder, const struct spawn_record *record,
                                         struct record_place *place);
MUST_CHECK struct error *tasks_add_exit(struct builder *builder, const struct exit_record *record,
                                        struct record_place *place);
MUST_CHECK struct error *tasks_describe_thread(struct builder *builder,
                                               const struct runtime_thread_record *record,
                                               struct record_place *place);
void tasks_end_recording(struct builder *builder);

MUST_CHECK struct error *samples_add_round(struct builder *builder,
                                           const struct round_record *round);
MUST_CHECK struct error *samples_add(struct builder *builder, const struct sample_record *sample,
                                     struct reader *lazy_reader, struct record_place *place,
                                     bool *passes);
/* Ends the thread's open sample. `next` is the time of what ends it, or INT64_MAX. */
MUST_CHECK struct error *samples_close(struct builder *builder, uint32_t index, int64_t next);
/* The thread has run: ends its open sample, and what was known of its wait. */
MUST_CHECK struct error *samples_interrupt(struct builder *builder, uint32_t index, int64_t time);
MUST_CHECK struct error *samples_end_recording(struct builder *builder);

MUST_CHECK struct error *traces_add(struct builder *builder, const struct record *record,
                                    struct record_place *place, bool *passes);

MUST_CHECK struct error *waits_add(struct builder *builder, const struct record *record,
                                   struct record_place *place);
/* Looks the address up in the mappings of this moment, unless a record has just named it. */
void waits_name_data(struct builder *builder, uint32_t process, uint64_t address);
/* The thread has run since its last sample. */
void waits_end(struct builder *builder, uint32_t index);
void waits_forget_ended(struct builder *builder, uint32_t index);
/* Gives a thread back its wait if it exits just after that ended. */
void waits_restore_at_exit(struct builder *builder, uint32_t index, int64_t time);

MUST_CHECK struct error *lock_uses_add(struct builder *builder, const struct record *record,
                                       struct record_place *place);
/* Brings a waiter's amount up to the rounds that are over. */
void lock_uses_count_repeats(struct builder *builder, struct open_sample *sample);
void lock_uses_end_wait(struct builder *builder, struct open_sample *sample);
void lock_uses_end_round(struct builder *builder);
void lock_uses_end_recording(struct lock_states *locks);
void lock_states_deinit(struct lock_states *locks);

/* Gives the recording its host, once no origin record can follow. */
void hosts_identify(struct builder *builder);
MUST_CHECK struct error *hosts_add(struct builder *builder, const struct record *record,
                                   struct record_place *place);
void hosts_finish(struct profile *profile);
void host_table_deinit(struct host_table *table);

MUST_CHECK struct error *runtimes_add(struct builder *builder, const struct record *record,
                                      struct record_place *place);
MUST_CHECK struct error *task_list_add(struct builder *builder, const struct record *record,
                                       struct record_place *place);
