/* --syscalls from the kernel's tracepoints, with samples from perf events. It stops no thread. */
#pragma once

#include "sampler/engine/engine.h"

/* The host has a trace_program. */
MUST_CHECK struct error *tracepoint_engine_create(const struct engine_host *host,
                                                  struct engine **engine);
