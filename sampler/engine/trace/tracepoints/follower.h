/* The threads that the kernel program follows, as its events tell of them. That is some time after
 * the fact, so /proc is asked only for what is proved not to have changed since. */
#pragma once

#include "base/hash.h"
#include "sampler/engine/trace/syscall_record.h"
#include "sampler/engine/trace/tracepoints/program.h"

struct heard_process {
    pid_t pid, parent;
    enum machine machine;
    char *executable, *command_line; /* for its children; may be NULL */
    bool is_before_exec;             /* the launched command, still running our own code */
    bool is_sampled;                 /* the rounds have it */
    bool was_counted;                /* by a census */
    size_t thread_count;
    /* Posted last, as wait would have it. */
    bool has_leader_exit;
    int leader_status;
    UT_hash_handle hh;
};

struct heard_thread {
    pid_t tid;
    struct heard_process *process;
    struct buffer parts; /* pieces that were sent ahead of its next event */

    /* An entry is decoded at the return, which may bring pages that were absent. */
    bool has_entry;
    struct event entry;
    struct buffer entry_pieces;
    struct traced_syscall call; /* PHASE_INSIDE once decoded */
    bool has_signal;            /* that comes after the call */
    struct event signal;
    bool was_seen_alive, is_suspected; /* by the census */
    UT_hash_handle hh;
};

/* A thread's exit is posted once /proc lacks it, or a round would find it again. */
struct ending_thread {
    pid_t pid, tid;
    int status;
    int64_t time;
};

struct follower {
    struct engine_host host;
    struct trace_writer writer;
    bool announces;    /* processes, threads and exits; else the sampler does */
    bool doubts_lives; /* an exit may have been lost */
    int64_t attached, search_ended;
    struct heard_process *processes;
    struct heard_thread *threads;
    ARRAY(struct ending_thread) endings;
};

/* calls.c */
void follower_enter(struct follower *follower, struct heard_thread *thread,
                    const struct event *event, const struct copies *copies);
/* Does nothing if it has been decoded. `reread` may be NULL. */
void follower_decode_entry(struct follower *follower, struct heard_thread *thread,
                           const struct copies *reread);
void follower_return(struct follower *follower, struct heard_thread *thread,
                     const struct event *event, const struct copies *copies);
void follower_signal(struct follower *follower, struct heard_thread *thread,
                     const struct event *event);
/* Completes the entry of an exec from what the new program was given. */
void follower_complete_exec(struct follower *follower, struct heard_thread *thread,
                            const struct event *event, const struct copies *copies);
/* Writes the thread's call as unfinished if the kernel says that it is in that one. Otherwise its
 * return was lost. */
void follower_abandon(struct follower *follower, struct heard_thread *thread, bool is_in_call,
                      uint32_t sequence, int64_t time);

/* lives.c */
struct heard_process *follower_find_process(const struct follower *follower, pid_t pid);
struct heard_process *follower_add_process(struct follower *follower, pid_t pid);
struct heard_thread *follower_find(const struct follower *follower, pid_t tid);
struct heard_thread *follower_add(struct follower *follower, struct heard_process *process,
                                  pid_t tid);
void follower_spawn(struct follower *follower, struct heard_thread *parent,
                    const struct event *event, const struct copies *copies);
void follower_exec(struct follower *follower, struct heard_thread *thread,
                   const struct event *event, const struct copies *copies);
void follower_exit(struct follower *follower, struct heard_thread *thread,
                   const struct event *event);
void follower_post_mappings(struct follower *follower, pid_t pid, int64_t time,
                            const struct copies *copies);
/* Those that are due, or all of one process, or all. */
enum { ENDINGS_DUE = 0, ENDINGS_ALL = -1 };
void follower_post_endings(struct follower *follower, pid_t which);
/* Makes up for events that were lost. For when the ring is empty, and not often. */
void follower_take_census(struct follower *follower);
void follower_deinit(struct follower *follower);

/* attach.c */
MUST_CHECK struct error *follower_attach(struct follower *follower);
/* Once the program is detached and its ring empty. */
void follower_write_unfinished(struct follower *follower, int64_t end);
