/* One process in /proc, from its start or an exec until its end or the next exec.
 *
 * It is held by descriptor, so a reused pid is never mistaken for it, and read through a live
 * thread, so a zombie leader does not hide it. Any thread may use it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "format/machine.h"

#include <sys/types.h>

struct proc_process {
    pid_t pid;
    enum machine machine;
    int directory;    /* /proc/PID */
    int memory;       /* reads nothing once the process has ended or called exec */
    bool awaits_exec; /* it was forked, and had not called exec when it was opened */
    _Atomic unsigned references;
};

/* Needs the right to ptrace the process. The error has an errno_value. */
MUST_CHECK struct error *proc_process_open(pid_t pid, struct proc_process **process);
struct proc_process *proc_process_share(struct proc_process *process);
/* Drops one reference. Both accept NULL. */
void proc_process_destroy(struct proc_process *process);
DEFINE_DESTROY(proc_process)

/* Returns how many bytes could be read. Never waits for userfaultfd. */
size_t proc_read_memory(const struct proc_process *process, uint64_t address, void *out,
                        size_t size);
/* Whether the page is in memory. Reading one that is not waits for its file, and meanwhile holds a
 * lock that the process needs. `page_map` is from proc_open(process, "pagemap", O_RDONLY). */
bool proc_page_is_resident(int page_map, uint64_t address);
/* False once the process has ended or called exec. */
bool proc_process_is_current(const struct proc_process *process);

/* False in the middle of an exec, when for a moment no thread can be read. */
bool proc_process_has_ended(const struct proc_process *process);

/* Opens "maps", "root", "fd/3" and the like through a live thread. -1 with errno set. */
int proc_open(const struct proc_process *process, const char *name, int flags);
/* Each replaces the buffer's contents and NUL-terminates them. False with errno set. */
bool proc_read_file(const struct proc_process *process, const char *name, struct buffer *out);
bool proc_read_link(const struct proc_process *process, const char *name, struct buffer *out);
bool proc_read_thread_file(const struct proc_process *process, pid_t tid, const char *name,
                           struct buffer *out);
int proc_open_thread_file(const struct proc_process *process, pid_t tid, const char *name);

/* False for a thread that has exited, or has begun to. */
bool proc_thread_has_memory(const struct proc_process *process, pid_t tid);
/* Whether a thread is alive, but may no longer be read by us. */
bool proc_thread_denies_access(const struct proc_process *process, pid_t tid);
/* The leader, or another thread if that has exited. 0 when there is none. */
pid_t proc_live_thread(const struct proc_process *process);
/* The start of it, with spaces between the words. NULL when there is none. */
char *proc_read_command_line(const struct proc_process *process);
