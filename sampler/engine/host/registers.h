/* What capturing a stopped thread needs to know of the processor that psample runs on. */
#pragma once

#include "sampler/arch/arch.h"

#include <sys/types.h>

#if !defined __x86_64__ && !defined __aarch64__
#error "psample runs on x86-64 and aarch64 only"
#endif

/* The kernel's own results for a call that a signal broke off. Programs never see them. The last
 * two mean "restart, unless a handler runs": the same call, or restart_syscall.
 * ERESTARTSYS would also restart after a handler with SA_RESTART, and so swallow a real signal's
 * EINTR. */
enum { ERESTARTSYS = 512, ERESTARTNOINTR, ERESTARTNOHAND, ERESTART_RESTARTBLOCK = 516 };

struct stopped_registers {
    enum machine machine;       /* the mode that the thread is in */
    struct registers registers; /* all general ones */
    uint64_t thread_pointer;    /* 0 when unknown */
    int32_t syscall;            /* the one being entered or left; NO_SYSCALL for none */
    int64_t result;             /* of that syscall, with its sign */
    enum forgotten_call forgotten;
    bool has_doubtful_eintr; /* the stop may have caused it, and yet it has to stand */
};

/* The thread is in a ptrace stop. Each is false, with errno set, when it is gone. */
bool arch_read_registers(pid_t tid, struct stopped_registers *out);
bool arch_set_syscall_result(pid_t tid, int64_t result);
/* Arranges that the thread makes the same call again. */
bool arch_restart_syscall(pid_t tid, const struct stopped_registers *stopped);
