#include "sampler/engine/forgotten_call.h"

#include "base/file.h"
#include "base/number.h"
#include "base/text.h"
#include "sampler/common/syscall_row.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>

enum { STATUS_SIZE_LIMIT = 1 << 20 };

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

static uint64_t signal_set(const char *status, const char *field)
{
    const char *cursor = strstr(status, field);
    uint64_t set = 0;
    if (cursor) {
        cursor += strlen(field);
        scan_hex(&cursor, &set);
    }
    return set;
}

/* The one that the thread has taken from its queue, if it stopped for that. */
static uint64_t signal_in_hand(pid_t tid)
{
    siginfo_t info;
    if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) < 0 || info.si_code >> 8 == PTRACE_EVENT_STOP)
        return 0;
    return SIGNAL_BIT(info.si_signo);
}

static bool descriptor_is(pid_t tid, uint64_t fd, const char *kind)
{
    char path[64], link[64] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, (int)fd);
    return fd <= INT32_MAX && readlink(path, link, sizeof link - 1) > 0 &&
           text_starts_with(link, kind);
}

/* Only a few calls fail with no handler. After one has run, the first argument is whatever it left
 * in that register. */
static bool could_fail_for_us(pid_t tid, const struct stopped_registers *stopped)
{
    const struct syscall_row *row = syscall_row_of(stopped->machine, stopped->syscall);
    uint64_t first = stopped->registers.value[machine_info(stopped->machine)->syscall_arguments[0]];
    switch (row->shape) {
    case SHAPE_EPOLL:
        return descriptor_is(tid, first, "anon_inode:[eventpoll]");
    case SHAPE_RING:
        return descriptor_is(tid, first, "anon_inode:[io_uring]");
    case SHAPE_DESCRIPTOR:
    case SHAPE_SPLICE:
        return descriptor_is(tid, first, "socket:");
    case SHAPE_SYSV_SEMAPHORE: /* nothing tells an id from another number */
        return false;
    default:
        return (row->reaction == FAILS || row->reaction == COLLECTS) && first >= SMALLEST_PAGE;
    }
}

bool forgotten_call_may_restart(pid_t tid, const struct stopped_registers *stopped)
{
    /* Faults interrupt no call, and the C library keeps the last two to itself. */
    const uint64_t unsent = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) |
                            SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(32) | SIGNAL_BIT(33);
    char path[48];
    CLEANUP(buffer_deinit) struct buffer text = {0};
    snprintf(path, sizeof path, "/proc/%d/task/%d/status", tid, tid);
    if (!file_read_at(AT_FDCWD, path, STATUS_SIZE_LIMIT, &text))
        return false;
    const char *status = buffer_string(&text);
    uint64_t handled = signal_set(status, "\nSigCgt:\t") & ~signal_set(status, "\nSigBlk:\t");
    uint64_t pending = signal_set(status, "\nSigPnd:\t") | signal_set(status, "\nShdPnd:\t");
    if (handled & (pending | signal_in_hand(tid)))
        return false;
    if (stopped->forgotten == CALL_IS_REWOUND || stopped->was_seen_to_return)
        return true;
    /* A thread that returns from a handler to a real EINTR has the same registers. */
    return !arch_has_spent_signal_frame(tid, stopped) &&
           (!(signal_set(status, "\nSigCgt:\t") & ~unsent) || could_fail_for_us(tid, stopped));
}
