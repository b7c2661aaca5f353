/* The target that is a process in /proc, and what only such a one can tell. Nothing here may be
 * given any other target.
 *
 * It is held by descriptor, so a reused pid is never mistaken for it, and read through a live
 * thread, so a zombie leader does not hide it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "sampler/target/target.h"

/* Needs the right to ptrace the process. The error has an errno_value. */
MUST_CHECK struct error *live_target_open(pid_t pid, struct target **process);
/* /proc/PID */
int proc_directory(const struct target *process);
/* Cheaper than listing them; 0 when the process is gone. */
size_t proc_count_threads(const struct target *process);

/* False in the middle of an exec, when for a moment no thread can be read. */
bool proc_process_has_ended(const struct target *process);

/* Opens "maps", "root", "fd/3" and the like through a live thread. -1 with errno set. */
int proc_open(const struct target *process, const char *name, int flags);
/* Each replaces the buffer's contents and NUL-terminates them. False with errno set. */
bool proc_read_file(const struct target *process, const char *name, struct buffer *out);
bool proc_read_link(const struct target *process, const char *name, struct buffer *out);
bool proc_read_thread_file(const struct target *process, pid_t tid, const char *name,
                           struct buffer *out);
int proc_open_thread_file(const struct target *process, pid_t tid, const char *name);

/* Appends their numbers. */
void proc_list_descriptors(const struct target *process, struct id_array *fds);
/* What the function gives in the process's "ns/net" or "ns/ipc"; -1 if that may not be entered. */
int proc_call_in_namespace(const struct target *process, const char *name,
                           int (*function)(void *context), void *context);

/* False for a thread that has exited, or has begun to. */
bool proc_thread_has_memory(const struct target *process, pid_t tid);
/* Whether a thread is alive, but may no longer be read by us. */
bool proc_thread_denies_access(const struct target *process, pid_t tid);
/* Whether it is the right to attach that we have lost, which is all that Yama takes. */
bool proc_thread_denies_only_ptrace(const struct target *process, pid_t tid);
/* The leader, or another thread if that has exited. 0 when there is none. */
pid_t proc_live_thread(const struct target *process);
/* The start of it, with spaces between the words. NULL when there is none. */
char *proc_read_command_line(const struct target *process);
