/* CPU profiles, compared by the share of each innermost user function. */
#pragma once

#include "tests/support/test.h"

struct share_gap {
    const char *function;    /* of the reference's ten hottest, the one whose shares differ most */
    double reference, share; /* percent */
    double points;
};

/* Only the threads with this name count. */
struct share_gap share_gap_between(const char *reference_recording, const char *recording,
                                   const char *thread_glob);
/* The percentage of a recording's CPU time that is spent in the function itself. */
double cpu_share_of(const char *recording, const char *function);

/* Before a command: perf_event_open is refused, as in Docker. */
const char *without_perf(void);
