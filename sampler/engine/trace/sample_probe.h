/* Stacks of traced threads: for the rounds' requests, and for --syscall-stacks. */
#pragma once

#include "sampler/engine/trace/tracer.h"

void sample_probe_request(struct tracer *tracer, const struct capture_request *request);
/* Brings about the stop that a request waits for, or answers it without one. */
void sample_probe_attend(struct tracer *tracer, struct tracee *tracee, int64_t now);
/* Answers the thread's request, in any stop. */
void sample_probe_take(struct tracer *tracer, struct tracee *tracee, const struct stop *stop);
/* Answers a request, if there is one, with no stack. */
void sample_probe_give_up(struct tracer *tracer, struct tracee *tracee);

/* For a thread that is entering tracee->call, or is blocked in it. */
struct snapshot *sample_probe_copy_syscall_stack(struct tracer *tracer, struct tracee *tracee);

/* For a stopped thread that leaves a call after our interrupt. If that cut a transfer short, says
 * so, and interrupts the thread for no more samples. `stopped` may be NULL. */
void sample_probe_check_transfer(struct tracer *tracer, struct tracee *tracee,
                                 const struct stopped_registers *stopped);
