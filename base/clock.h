/* Time is int64_t nanoseconds throughout. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

#define CLOCK_OFFSET_UNKNOWN INT64_MIN

/* The kernel's own, which perf events have too, whatever time namespace we are in. */
int64_t clock_monotonic(void);
/* Such a time, for a call that takes a deadline by CLOCK_MONOTONIC. */
struct timespec clock_deadline(int64_t monotonic);
/* How far ahead of it that clock is for the process with this folder in /proc. */
int64_t clock_offset_of(int process_folder);
/* Unix time for a monotonic time. The offset is fixed at first use, so that setting the system
 * clock cannot reorder a recording. */
int64_t clock_to_unix(int64_t monotonic);
int64_t clock_unix(void);

static inline int64_t ns_from_timespec(struct timespec time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* A negative time becomes zero. */
static inline struct timespec timespec_from_ns(int64_t time)
{
    return time > 0 ? (struct timespec){time / NS_PER_SECOND, time % NS_PER_SECOND}
                    : (struct timespec){0};
}
