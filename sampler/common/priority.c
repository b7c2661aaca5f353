#include "sampler/common/priority.h"

#include "base/clock.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { RAISED_NICE = -10 };

/* The first version of struct sched_attr, which older C libraries do not declare. */
struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
};

bool priority_is_default(void)
{
    return sched_getscheduler(0) == SCHED_OTHER && getpriority(PRIO_PROCESS, 0) == 0;
}

void priority_prefer_latency(void)
{
    prctl(PR_SET_TIMERSLACK, 1000);
    /* A policy or nice value that the user chose stands. */
    if (sched_getscheduler(0) != SCHED_OTHER)
        return;
    if (getpriority(PRIO_PROCESS, 0) == 0)
        setpriority(PRIO_PROCESS, 0, RAISED_NICE);
    /* Since Linux 6.12 a short slice lets any user's thread preempt others when it wakes. */
    struct scheduling short_slice = {.size = sizeof short_slice,
                                     .policy = SCHED_OTHER,
                                     .nice = getpriority(PRIO_PROCESS, 0),
                                     .runtime = 500 * NS_PER_US};
    syscall(SYS_sched_setattr, 0, &short_slice, 0);
}

void priority_prefer_throughput(void)
{
    if (sched_getscheduler(0) == SCHED_OTHER)
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
}

bool thread_pin(pthread_t thread, int cpu)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET((size_t)cpu, &only);
    return pthread_setaffinity_np(thread, sizeof only, &only) == 0;
}
