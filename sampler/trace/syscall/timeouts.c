#include "sampler/trace/syscall/timeouts.h"

#include "base/array.h"
#include "base/clock.h"

enum timeout_form { TIMEOUT_NONE, TIMEOUT_MILLISECONDS, TIMEOUT_TIMESPEC, TIMEOUT_TIMESPEC64 };

static const struct fragile_wait {
    const char *name;
    enum timeout_form form;
    unsigned argument;
    int result;
} waits[] = {
    {"epoll_wait", TIMEOUT_MILLISECONDS, 3, 0},
    {"epoll_pwait", TIMEOUT_MILLISECONDS, 3, 0},
    {"epoll_pwait2", TIMEOUT_TIMESPEC64, 3, 0},
    {"rt_sigtimedwait", TIMEOUT_TIMESPEC, 2, -EAGAIN},
    {"rt_sigtimedwait_time64", TIMEOUT_TIMESPEC64, 2, -EAGAIN},
    {"semtimedop", TIMEOUT_TIMESPEC, 3, -EAGAIN},
    {"semtimedop_time64", TIMEOUT_TIMESPEC64, 3, -EAGAIN},
    {"io_getevents", TIMEOUT_TIMESPEC, 4, 0},
    {"semop", TIMEOUT_NONE, 0, 0},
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
    if (!wait || wait->form == TIMEOUT_NONE)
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
