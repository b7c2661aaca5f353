/* Opening the processes that the user named, with errors that say what to do. */
#pragma once

#include "sampler/target/live/thread.h"

/* The id of a thread stands for its process. */
MUST_CHECK struct error *attach_open(pid_t pid, struct target **process);

/* The one process with this name. With `family` set, several match as their common ancestor. */
MUST_CHECK struct error *attach_find_by_name(const char *name, bool family, pid_t *pid);

/* Appends every process with this name. */
void attach_list_by_name(const char *name, struct id_array *pids);

/* Fails if Yama will not let us read even a child of ours. */
MUST_CHECK struct error *attach_check_child(pid_t pid, const char *name);

/* Whether the thread exists, but hidepid keeps it out of /proc. */
bool attach_is_hidden(pid_t pid, pid_t tid);

/* A new string: why live_target_open has failed with this error. */
char *attach_explain_failure(pid_t pid, const struct error *error);
/* A new string: why a process that could be read can be no longer. */
char *attach_explain_loss(const struct target *process, pid_t tid);

struct refusal {
    pid_t pid;
    uid_t own_uid, target_uid;
    bool has_capability; /* CAP_SYS_PTRACE */
    int yama_scope;      /* 0 without Yama */
};

/* Why the kernel refused access. */
struct error *attach_explain(const struct refusal *refusal);
