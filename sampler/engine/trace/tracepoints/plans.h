/* Tells the kernel program which calls are wanted, and what to copy of each. */
#pragma once

#include "sampler/common/settings.h"
#include "sampler/engine/trace/syscall/table.h"
#include "sampler/engine/trace/tracepoints/events.h"

/* Fills in all but the ring's size and the brake. */
void plans_compile(const struct syscall_table *table, const struct trace_settings *trace,
                   struct program_settings *settings);
