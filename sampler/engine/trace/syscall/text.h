/* A whole call's arguments and result, and a signal's details, as text. */
#pragma once

#include "sampler/engine/host/registers.h"
#include "sampler/engine/trace/syscall/table.h"

#include <signal.h>

enum { ERRNO_LIMIT = 4095 };

static inline bool syscall_failed(int64_t result)
{
    return result < 0 && result >= -ERRNO_LIMIT;
}

static inline bool syscall_will_restart(int64_t result)
{
    return (result <= -ERESTARTSYS && result >= -ERESTARTNOHAND) ||
           result == -ERESTART_RESTARTBLOCK;
}

/* Arguments are shown in two parts: at entry, those before the first that the kernel fills in, and
 * then the rest. `call` has all but an index and a value. */
void syscall_text_entry(const struct syscall_kind *kind, struct argument call);
void syscall_text_exit(const struct syscall_kind *kind, struct argument call);
/* "3</etc/passwd>", "-1 ENOENT (No such file or directory)". */
void syscall_text_result(const struct syscall_kind *kind, struct argument call);

/* "{si_signo=SIGCHLD, si_code=CLD_EXITED, ...}" */
void signal_text(const siginfo_t *info, struct buffer *out);
