#include "tests/support/perf.h"

#include "sampler/engine/perf/ring.h"
#include "tests/support/test.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAMESPACE_MARK "PSAMPLE_TEST_IN_NAMESPACE"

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

void tests_enter_pid_namespace(char *program)
{
    if (getenv(NAMESPACE_MARK))
        return;
    pid_t trial = fork();
    if (trial == 0)
        _exit(unshare(CLONE_NEWPID | CLONE_NEWNS) != 0);
    int status;
    if (trial < 0 || waitpid(trial, &status, 0) < 0 || status != 0)
        return;
    setenv(NAMESPACE_MARK, "1", 1);
    execlp("unshare", "unshare", "--pid", "--kill-child", "--mount-proc", program, NULL);
    unsetenv(NAMESPACE_MARK);
}

void test_needs_machine_wide_perf(void)
{
    if (!getenv(NAMESPACE_MARK))
        test_skip("pid namespaces are not allowed");
    try_event(true, -1, "machine-wide perf events are not allowed");
}
