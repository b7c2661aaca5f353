/* The threads and processes of an imported trace. Importers say what they saw, and this sends the
 * records: a thread is announced before its first record, and has exited before its id is reused.
 */
#pragma once

#include "base/buffer.h"
#include "base/hash.h"
#include "format/record.h"

enum { TASK_NAME_SIZE = 16 };

/* A syscall whose return has not been seen yet. */
struct pending_syscall {
    bool open;
    bool under_way;
    bool spawns, makes_thread; /* it is a clone, fork or vfork */
    pid_t child;               /* of that clone, if it has shown itself already */
    bool exec_sent;
    int64_t time;
    uint64_t epoch, cpu_period; /* the importer's own */
    struct buffer name, arguments;
    struct buffer path; /* of an exec */
};

struct task_group {
    pid_t pid, parent;
    int64_t start;
    bool announced;
    bool exiting; /* a thread has called exit_group */
    int64_t exit_time;
    struct task *members;
    UT_hash_handle hh;
};

struct task {
    pid_t tid;
    struct task_group *group;
    bool pid_guessed; /* nothing has said which process it belongs to */
    bool announced;
    bool exiting; /* it has called exit or exit_group itself */
    int64_t start, last_seen;
    char name[TASK_NAME_SIZE];
    struct pending_syscall call;
    struct task *prev, *next; /* in its group */
    UT_hash_handle hh;
};

/* Start with {.sink = sink}. */
struct tasks {
    const struct record_sink *sink;
    struct error *error; /* the sink's first; nothing is sent after it */
    bool untimed;        /* times are too coarse to give a duration */
    size_t open_spawns;
    struct task *by_tid; /* oldest first */
    struct task_group *by_pid;
};

void tasks_deinit(struct tasks *tasks);
/* Closes what is still open at the end of the trace, and returns the sink's error. */
MUST_CHECK struct error *tasks_finish(struct tasks *tasks, int64_t time);

void tasks_send(struct tasks *tasks, const struct record *record);
PRINTF_LIKE(4)
void tasks_send_note(struct tasks *tasks, const char *topic, uint64_t count, const char *format,
                     ...);

struct task *tasks_find(const struct tasks *tasks, pid_t tid);
/* A thread that was there already. Its id must be free. A pid or parent of 0 is unknown. */
struct task *tasks_add(struct tasks *tasks, int64_t time, pid_t tid, pid_t pid, pid_t parent);
/* A clone at `time` made the child. An older thread with that id has ended unseen. */
struct task *tasks_spawn(struct tasks *tasks, int64_t time, struct task *parent, pid_t child,
                         bool is_thread);
/* Corrects a guessed pid. */
void tasks_move(struct tasks *tasks, struct task *task, pid_t pid);
void tasks_rename(struct tasks *tasks, struct task *task, const char *name);
/* Call it before sending any record of the thread. */
void tasks_announce(struct tasks *tasks, struct task *task, int64_t time);

/* A thread other than the leader has called exec: it takes the leader's id, with its open call. */
struct task *tasks_take_over(struct tasks *tasks, int64_t time, struct task *task, pid_t leader);
/* Ends the other threads of the process. The command line may be NULL. */
void tasks_exec(struct tasks *tasks, int64_t time, struct task *task, const char *path,
                const char *command_line);
/* Frees the task. The status is as from wait, or -1. */
void tasks_end(struct tasks *tasks, int64_t time, struct task *task, int status);
/* Whether a call that starts at this time under the task's id must be another thread's. */
bool task_id_is_reused(const struct task *task, int64_t time);
/* Ends a thread, whose end was not seen, because its id is in use again. */
void tasks_free_id(struct tasks *tasks, struct task *task);

/* An earlier call that is still open is sent as unfinished. */
void tasks_open_call(struct tasks *tasks, struct task *task, int64_t time, const char *name,
                     const char *arguments);
/* Sends the open call with the duration, result, value and error of `outcome`. */
void tasks_close_call(struct tasks *tasks, struct task *task, struct syscall_record outcome);
/* Sends the open call, if there is one, as unfinished at this time. */
void tasks_abandon_call(struct tasks *tasks, struct task *task, int64_t time);
/* If the open call is exit or exit_group, sends it and marks who is leaving. */
void tasks_note_exit_call(struct tasks *tasks, struct task *task);

bool syscall_spawns(const char *name);
bool syscall_execs(const char *name);
