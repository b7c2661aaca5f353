/* What PTRACE_INTERRUPT does to a syscall, and how to hide it. A call is taken to be unsafe unless
 * it is known not to be. */
#pragma once

#include "sampler/engine/host/registers.h"
#include "sampler/target/live/thread.h"

/* For a thread in the stop that our interrupt caused. If its syscall failed with EINTR, or would go
 * on as a restart_syscall that a seccomp filter might punish, arranges that the kernel makes the
 * same call again, unless a signal handler runs first. A relative timeout starts over. Returns
 * whether it did so. */
bool interruption_hide(pid_t tid, const struct stopped_registers *stopped);
/* Whether the stopped thread has a seccomp filter, and would go on with restart_syscall. */
bool interruption_meets_filter(pid_t tid, const struct stopped_registers *stopped);

enum interruption_effect {
    EFFECT_NONE,
    EFFECT_NONE_THIS_TIME, /* the call could have been cut short */
    EFFECT_MAY_HAVE_CUT,   /* it has returned less than it might have */
};

/* Of our interrupt on the call that the thread is leaving, if any. */
enum interruption_effect interruption_judge(const struct target *process,
                                            const struct stopped_registers *stopped);

enum interruption_risk {
    RISK_NONE,    /* the call goes on, or is made again */
    RISK_UNKNOWN, /* no row vouches for it */
    RISK_OF_CUT,  /* it returns what it has done so far */
};

/* Of an interrupt to this blocked call. */
enum interruption_risk interruption_assess(const struct target *process,
                                           const struct thread_position *position);
/* The same for a tracer that keeps the call's arguments, and so can always hide an EINTR. */
enum interruption_risk interruption_assess_for_tracer(const struct target *process,
                                                      const struct thread_position *position);
/* Whether hiding an interrupt from a seccomp filter would make this blocked call's timeout start
 * over. */
bool interruption_would_prolong(const struct target *process, pid_t tid,
                                const struct thread_position *position);
/* Whether the kernel restarts this blocked call unseen, with its timeout kept, even if we die. */
bool interruption_is_unseen(const struct target *process, pid_t tid,
                            const struct thread_position *position);
