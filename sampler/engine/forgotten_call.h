/* Where the kernel has forgotten a stopped thread's syscall, as on aarch64, it no longer weighs a
 * restart against the thread's signals, and so we must. Nor can we see whether the thread is
 * leaving that call, or coming back to it from a handler, with an EINTR that is real. */
#pragma once

#include "sampler/common/syscall_row.h"

#include <sys/types.h>

/* False if a handler is about to run, which would have ended the call with EINTR anyway. */
bool forgotten_call_may_restart(pid_t tid);

/* What the kernel has kept of the first argument of the thread's last syscall. That may have been
 * the return from a handler. False before Linux 5.3. */
bool forgotten_call_read_argument(pid_t tid, uint64_t *argument);

enum eintr_cause { EINTR_OF_STOP, EINTR_OF_SIGNAL, EINTR_OF_EITHER };

/* `has_signal_frame`: the stack shows that a handler has interrupted this very place. */
enum eintr_cause forgotten_call_find_cause(pid_t tid, const struct syscall_row *row,
                                           uint64_t argument, bool has_signal_frame);
/* Whether the EINTR that a stop gives to this call can, as a rule, be told for what it is. */
bool forgotten_call_is_recognisable(pid_t tid, const struct syscall_row *row);
