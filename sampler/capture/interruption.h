/* What PTRACE_INTERRUPT does to a syscall, and how to hide it. */
#pragma once

#include "sampler/arch/arch.h"
#include "sampler/proc/thread.h"

/* For a thread in the stop that our interrupt caused. If its syscall failed with EINTR, arranges
 * that the kernel restarts it, unless a signal handler runs first. The call's timeout starts over.
 * Returns whether it did so. */
bool interruption_hide(pid_t tid, const struct stopped_registers *stopped);

/* Whether the thread is leaving a transfer that our interrupt cut short. */
bool interruption_cut_transfer(const struct proc_process *process,
                               const struct stopped_registers *stopped);
/* Whether an interrupt could cut this blocked call short. */
bool interruption_could_cut(const struct proc_process *process,
                            const struct thread_position *position);
/* Whether the kernel restarts this blocked call unseen, with its timeout kept. */
bool interruption_is_unseen(const struct proc_process *process,
                            const struct thread_position *position);
