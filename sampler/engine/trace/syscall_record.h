/* The record of the syscall in tracee->call. */
#pragma once

#include "sampler/engine/trace/tracer.h"

/* What is needed to read the call's arguments. */
struct argument syscall_record_arguments(struct tracer *tracer, struct tracee *tracee);
/* Reads what may be gone by the time that the call returns. */
void syscall_record_begin(struct tracer *tracer, struct tracee *tracee);
/* Does nothing unless a record is due. */
void syscall_record_write(struct tracer *tracer, struct tracee *tracee, bool returned);
void signal_record_write(struct tracer *tracer, const struct tracee *tracee, const siginfo_t *info,
                         int64_t time);
