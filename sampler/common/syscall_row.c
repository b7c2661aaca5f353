#include "sampler/common/syscall_row.h"

#include "base/array.h"
#include "format/syscalls.h"

#include <linux/futex.h>
#include <string.h>
#include <time.h>

static const struct syscall_row no_row;

const struct syscall_row *syscall_row_named(const char *name)
{
    size_t length = name ? strlen(name) : 0;
    for (size_t i = 0; length && i < syscall_row_count; i++) {
        const char *names = syscall_rows[i].names;
        for (const char *at = names; (at = strstr(at, name)); at += length) {
            if ((at == names || at[-1] == ' ') && (!at[length] || at[length] == ' '))
                return &syscall_rows[i];
        }
    }
    return &no_row;
}

const struct syscall_row *syscall_row_of(enum machine machine, int64_t number)
{
    enum { CACHED = 512 };
    static const struct syscall_row *_Atomic known[MACHINE_COUNT][CACHED];
    if (number < 0 || number >= CACHED)
        return syscall_row_named(syscall_name(machine, number));
    if (!known[machine][number])
        known[machine][number] = syscall_row_named(syscall_name(machine, number));
    return known[machine][number];
}

struct socket_call socket_call_of(uint64_t number)
{
    static const struct socket_call calls[] = {
        {NULL, 0},         {"socket", 3},   {"bind", 3},        {"connect", 3},
        {"listen", 2},     {"accept4", 3},  {"getsockname", 3}, {"getpeername", 3},
        {"socketpair", 4}, {"sendto", 4},   {"recvfrom", 4},    {"sendto", 6},
        {"recvfrom", 6},   {"shutdown", 2}, {"setsockopt", 5},  {"getsockopt", 5},
        {"sendmsg", 3},    {"recvmsg", 3},  {"accept4", 4},     {"recvmmsg", 5},
        {"sendmmsg", 4}};
    return calls[number < COUNT_OF(calls) ? number : 0];
}

bool syscall_timeout_starts_over(const struct syscall_row *row, const uint64_t *arguments)
{
    const uint64_t *timeout = &arguments[row->timeout_argument];
    if (row->timeout_form == TIMEOUT_MILLISECONDS)
        return (int32_t)*timeout >= 0;
    if (row->timeout_form == TIMEOUT_NONE || !*timeout)
        return false;
    if (row->shape == SHAPE_FUTEX)
        return ((int)arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT;
    /* A sleep may write what remains over what it asked for. */
    return row->shape != SHAPE_SLEEP ||
           (timeout[0] != timeout[1] &&
            !(row->flags_argument && (arguments[row->flags_argument] & TIMER_ABSTIME)));
}
