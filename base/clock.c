#include "base/clock.h"

#include <pthread.h>

static int64_t unix_offset;

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return ns_from_timespec(now);
}

static void measure_unix_offset(void)
{
    unix_offset = read_clock(CLOCK_REALTIME) - read_clock(CLOCK_MONOTONIC);
}

int64_t clock_monotonic(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_to_unix(int64_t monotonic)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, measure_unix_offset);
    return monotonic + unix_offset;
}

int64_t clock_unix(void)
{
    return clock_to_unix(clock_monotonic());
}
