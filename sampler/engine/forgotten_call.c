#include "sampler/engine/forgotten_call.h"

#include "base/file.h"
#include "base/number.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/utsname.h>
#include <unistd.h>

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

struct signal_sets {
    uint64_t handled, blocked, pending;
};

static bool read_signal_sets(pid_t tid, struct signal_sets *sets)
{
    char path[48];
    CLEANUP(buffer_deinit) struct buffer text = {0};
    snprintf(path, sizeof path, "/proc/%d/task/%d/status", tid, tid);
    if (!file_read_at(AT_FDCWD, path, STATUS_SIZE_LIMIT, &text))
        return false;
    const char *status = buffer_string(&text);
    *sets =
        (struct signal_sets){signal_set(status, "\nSigCgt:\t"), signal_set(status, "\nSigBlk:\t"),
                             signal_set(status, "\nSigPnd:\t") | signal_set(status, "\nShdPnd:\t")};
    return true;
}

bool forgotten_call_may_restart(pid_t tid)
{
    struct signal_sets sets;
    return read_signal_sets(tid, &sets) &&
           !(sets.handled & ~sets.blocked & (sets.pending | signal_in_hand(tid)));
}

/* The kernel gives a call's arguments only at a stop of the right kind, and goes by the stop's
 * siginfo for that. Were we killed before we put it back, no handler would see the difference. */
bool forgotten_call_read_argument(pid_t tid, uint64_t *argument)
{
    siginfo_t info;
    if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) < 0 ||
        (info.si_code >> 8 != PTRACE_EVENT_STOP && !forgotten_call_may_restart(tid)))
        return false;
    siginfo_t of_seccomp = {.si_signo = SIGTRAP, .si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8};
    struct __ptrace_syscall_info call = {0};
    if (ptrace(PTRACE_SETSIGINFO, tid, NULL, &of_seccomp) < 0)
        return false;
    ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof call, &call);
    ptrace(PTRACE_SETSIGINFO, tid, NULL, &info);
    *argument = call.seccomp.args[0];
    return call.op == PTRACE_SYSCALL_INFO_SECCOMP;
}

/* Faults do not come in a wait, and the C library keeps the last two to itself. */
static bool may_be_signalled(pid_t tid)
{
    const uint64_t others = SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGABRT) |
                            SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSEGV) |
                            SIGNAL_BIT(32) | SIGNAL_BIT(33);
    struct signal_sets sets;
    return !read_signal_sets(tid, &sets) || (sets.handled & ~others);
}

static bool is_epoll_descriptor(pid_t tid, uint64_t argument)
{
    char path[64], name[32] = {0};
    snprintf(path, sizeof path, "/proc/%d/task/%d/fd/%d", tid, tid, (int)argument);
    return readlink(path, name, sizeof name - 1) > 0 && strcmp(name, "anon_inode:[eventpoll]") == 0;
}

/* A handler on an alternate stack leaves no frame that we could find. But what it leaves as the
 * argument is by chance, and so seldom an epoll descriptor. It could well be some socket's. */
enum eintr_cause forgotten_call_find_cause(pid_t tid, const struct syscall_row *row,
                                           uint64_t argument, bool has_signal_frame)
{
    bool is_epoll = row->shape == SHAPE_EPOLL;
    if (reaction_goes_on(row->reaction) || (is_epoll && !is_epoll_descriptor(tid, argument)))
        return EINTR_OF_SIGNAL;
    return has_signal_frame || (!is_epoll && may_be_signalled(tid)) ? EINTR_OF_EITHER
                                                                    : EINTR_OF_STOP;
}

bool forgotten_call_is_recognisable(pid_t tid, const struct syscall_row *row)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "5.3") >= 0 &&
           (row->shape == SHAPE_EPOLL || !may_be_signalled(tid));
}
