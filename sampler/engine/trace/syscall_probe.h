/* Follows each thread's syscall, writes its record, and keeps our presence from breaking it off.
 *
 * The last is needed with or without --syscalls: a signal that the program ignores still wakes a
 * traced thread. All times are monotonic. */
#pragma once

#include "sampler/engine/trace/tracer.h"

bool syscall_probe_wants_stops(const struct tracer *tracer, const struct tracee *tracee);

/* For a blocked thread that has not stopped yet. */
void syscall_probe_found_in_call(struct tracer *tracer, struct tracee *tracee,
                                 const struct thread_position *position);
void syscall_probe_stop(struct tracer *tracer, struct tracee *tracee, int64_t time);
/* For STOP_TRAP and STOP_GROUP. */
void syscall_probe_trap(struct tracer *tracer, struct tracee *tracee, const struct stop *stop);
void syscall_probe_signal(struct tracer *tracer, struct tracee *tracee, const siginfo_t *info,
                          int64_t time);
/* Ends a restarted call whose timeout is due. */
void syscall_probe_attend(struct tracer *tracer, struct tracee *tracee, int64_t now);
/* Writes the call that the thread is in, as unfinished. */
void syscall_probe_abandon(struct tracer *tracer, struct tracee *tracee);
