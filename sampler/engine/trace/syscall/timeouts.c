#include "sampler/engine/trace/syscall/timeouts.h"

#include "base/array.h"
#include "base/clock.h"

#include <linux/futex.h>

enum timeout_form { TIMEOUT_NONE, TIMEOUT_MILLISECONDS, TIMEOUT_TIMESPEC, TIMEOUT_TIMESPEC64 };

/* A sleep that writes what remains over what it asked for keeps its own time. */
static bool sleep_is_relative(const uint64_t *arguments)
{
    return arguments[0] != arguments[1];
}

static bool clock_sleep_is_relative(const uint64_t *arguments)
{
    clockid_t clock = (clockid_t)arguments[0];
    return (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC || clock == CLOCK_BOOTTIME) &&
           sleep_is_relative(arguments + 2);
}

static bool futex_is_relative(const uint64_t *arguments)
{
    return ((int)arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT;
}

static const struct fragile_wait {
    const char *name;
    enum timeout_form form;
    unsigned argument;
    int result;
    bool (*is_relative)(const uint64_t *arguments); /* NULL for always */
} waits[] = {
    {"epoll_wait", TIMEOUT_MILLISECONDS, 3, 0, NULL},
    {"epoll_pwait", TIMEOUT_MILLISECONDS, 3, 0, NULL},
    {"epoll_pwait2", TIMEOUT_TIMESPEC64, 3, 0, NULL},
    {"rt_sigtimedwait", TIMEOUT_TIMESPEC, 2, -EAGAIN, NULL},
    {"rt_sigtimedwait_time64", TIMEOUT_TIMESPEC64, 2, -EAGAIN, NULL},
    {"semtimedop", TIMEOUT_TIMESPEC, 3, -EAGAIN, NULL},
    {"semtimedop_time64", TIMEOUT_TIMESPEC64, 3, -EAGAIN, NULL},
    {"io_getevents", TIMEOUT_TIMESPEC, 4, 0, NULL},
    {"semop", TIMEOUT_NONE, 0, 0, NULL},
    /* These start over only under a seccomp filter. */
    {"poll", TIMEOUT_MILLISECONDS, 2, 0, NULL},
    {"nanosleep", TIMEOUT_TIMESPEC, 0, 0, sleep_is_relative},
    {"clock_nanosleep", TIMEOUT_TIMESPEC, 2, 0, clock_sleep_is_relative},
    {"clock_nanosleep_time64", TIMEOUT_TIMESPEC64, 2, 0, clock_sleep_is_relative},
    {"futex", TIMEOUT_TIMESPEC, 3, -ETIMEDOUT, futex_is_relative},
    {"futex_time64", TIMEOUT_TIMESPEC64, 3, -ETIMEDOUT, futex_is_relative},
};

static const struct fragile_wait *find_wait(const struct syscall_kind *kind)
{
    for (size_t i = 0; i < COUNT_OF(waits); i++)
        if (syscall_kind_is(kind, waits[i].name))
            return &waits[i];
    return NULL;
}

bool syscall_is_fragile_wait(const struct syscall_kind *kind)
{
    return find_wait(kind) != NULL;
}

bool syscall_read_timeout(const struct syscall_kind *kind, struct argument call, int64_t *timeout,
                          int64_t *result)
{
    const struct fragile_wait *wait = find_wait(kind);
    if (!wait || wait->form == TIMEOUT_NONE ||
        (wait->is_relative && !wait->is_relative(call.values)))
        return false;
    *result = wait->result;
    if (wait->form == TIMEOUT_MILLISECONDS) {
        *timeout = (int32_t)call.values[wait->argument] * NS_PER_MS;
        return *timeout >= 0;
    }
    uint64_t time[2];
    if (wait->form == TIMEOUT_TIMESPEC64)
        call.word_size = sizeof *time;
    if (!argument_read_words(&call, call.values[wait->argument], time, 2) || time[0] > INT32_MAX)
        return false;
    *timeout = (int64_t)time[0] * NS_PER_SECOND + (uint32_t)time[1];
    return true;
}
