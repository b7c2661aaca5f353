/* The events of -e, and what stands in the way of opening one. */
#pragma once

#include "format/record.h"
#include "sampler/common/settings.h"
#include "sampler/engine/perf/ring.h"

struct perf_event_kind {
    const char *name, *alias;
    uint64_t config;
    uint32_t type;
    bool counts_time;    /* in nanoseconds */
    bool only_in_kernel; /* so it needs the right to profile the kernel */
};

/* NULL is cpu-clock. An unknown name is a usage error that lists the known ones. */
MUST_CHECK struct error *perf_event_find(const char *name, const struct perf_event_kind **kind);

/* The interval to use when the user gives no rate; 0 where the usual one serves. `name` may be
 * NULL. */
int64_t perf_default_interval(const char *name);

/* For -e and -a: sets the header's event, interval and period. */
void perf_describe_event(const struct sampling_settings *settings, struct header_record *header);

/* Tries an event on ourselves. Fails, with the setting that is to blame, if perf is not allowed. */
MUST_CHECK struct error *perf_check_access(bool *kernel_allowed);

/* Why `what` could not be opened for a thread, or for all (-1), and what to do about it. */
NEVER_NULL struct error *perf_explain_failure(int errno_value, const char *what, pid_t tid);
/* The value of the kernel's setting perf_event_NAME; `fallback` if it cannot be read. */
int64_t perf_setting(const char *name, int64_t fallback);
