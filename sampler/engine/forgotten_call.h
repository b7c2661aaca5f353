/* Where the kernel has forgotten a stopped thread's syscall, as on aarch64, it no longer weighs a
 * restart against a signal's handler. This does that in its place. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether making the call again takes no real signal's EINTR from the thread. */
bool forgotten_call_may_restart(pid_t tid);
