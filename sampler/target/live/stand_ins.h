/* What stands in for a thread's schedstat and syscall files, on a kernel that lacks them. */
#pragma once

#include "sampler/arch/arch.h"
#include "sampler/target/live/thread.h"

/* Where the last stop of each thread of one process found it. For any thread of psample. */
struct found_calls;

struct found_calls *found_calls_create(void);
void found_calls_destroy(struct found_calls *calls);
struct found_calls *proc_found_calls(const struct target *process);

/* From the thread's state, its CPU time and its context switches. With no count of those, from its
 * reads and writes and the top of its stack. `stat` has just been read. */
bool stand_in_run_mark(const struct target *process, pid_t tid, const struct thread_stat *stat,
                       struct run_mark *mark);
/* The call that its last stop found, if it shows no sign of having left it. */
void stand_in_position(const struct target *process, pid_t tid, const struct thread_stat *stat,
                       struct thread_position *position);

/* Whether a position has had to be stood in for. */
bool proc_lacks_syscall_file(const struct target *process);
/* The thread is in a ptrace stop, and will go back to this place. `may_stop_again` says that
 * another stop there would do it no harm. */
void proc_keep_call(const struct target *process, pid_t tid, const struct thread_position *position,
                    const struct registers *registers, bool may_stop_again);
/* Whether a thread that seems to run may only be waiting for a CPU, to get back into that call. */
bool proc_is_returning(const struct target *process, pid_t tid, const struct run_mark *mark,
                       struct thread_position *position);
/* Replaces restart_syscall by the call that an earlier stop found in that place. */
void proc_recall_restarted(const struct target *process, pid_t tid,
                           struct thread_position *position);
/* Replaces the registers by all those of the stop that gave the thread's position, if one did. */
void proc_recall_registers(const struct target *process, pid_t tid, struct registers *registers);
void proc_forget_call(const struct target *process, pid_t tid);
