#include "tests/support/perf.h"

#include "sampler/capture/perf/ring.h"
#include "tests/support/test.h"

#include <sched.h>
#include <unistd.h>

static void try_event(bool with_kernel, pid_t tid, const char *why_not)
{
    struct perf_event_attr attributes = perf_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    attributes.exclude_kernel = !with_kernel;
    int fd = perf_open(&attributes, tid, sched_getcpu());
    if (fd < 0)
        test_skip(why_not);
    close(fd);
}

void test_needs_perf(void)
{
    try_event(false, 0, "perf events are not allowed");
}

void test_needs_kernel_profiling(void)
{
    try_event(true, 0, "profiling the kernel is not allowed");
}

void test_needs_machine_wide_perf(void)
{
    try_event(true, -1, "machine-wide perf events are not allowed");
}
