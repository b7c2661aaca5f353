#include "sampler/engine/forgotten_call.h"

#include "base/file.h"
#include "base/number.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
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

bool forgotten_call_may_restart(pid_t tid)
{
    char path[48];
    CLEANUP(buffer_deinit) struct buffer text = {0};
    snprintf(path, sizeof path, "/proc/%d/task/%d/status", tid, tid);
    if (!file_read_at(AT_FDCWD, path, STATUS_SIZE_LIMIT, &text))
        return false;
    const char *status = buffer_string(&text);
    uint64_t handled = signal_set(status, "\nSigCgt:\t") & ~signal_set(status, "\nSigBlk:\t");
    uint64_t pending = signal_set(status, "\nSigPnd:\t") | signal_set(status, "\nShdPnd:\t");
    return !(handled & (pending | signal_in_hand(tid)));
}
