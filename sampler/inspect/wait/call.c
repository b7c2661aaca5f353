#include "sampler/inspect/wait/call.h"

#include "base/array.h"
#include "base/clock.h"
#include "format/syscalls.h"

#include <linux/futex.h>
#include <linux/net.h>

enum timeout_form { UNTIMED, MILLISECONDS, TIMESPEC, TIMESPEC64, TIMEVAL, HIDDEN };

struct call_rule {
    const char *name;
    enum call_shape shape;
    enum wait_access access;
    unsigned subject;
    enum timeout_form timeout_form;
    unsigned timeout;
};

#define PLAIN(name, shape)                      \
    {                                           \
        name, shape, ACCESS_NONE, 0, UNTIMED, 0 \
    }
#define ON_FD(name, access)                           \
    {                                                 \
        name, SHAPE_DESCRIPTOR, access, 0, UNTIMED, 0 \
    }
#define ON_PATH(name, argument)                             \
    {                                                       \
        name, SHAPE_PATH, ACCESS_OPEN, argument, UNTIMED, 0 \
    }
#define TIMED(name, shape, form, argument)          \
    {                                               \
        name, shape, ACCESS_NONE, 0, form, argument \
    }

static const struct call_rule rules[] = {
    PLAIN("", SHAPE_OTHER),
    TIMED("futex", SHAPE_FUTEX, TIMESPEC, 3),
    TIMED("futex_time64", SHAPE_FUTEX, TIMESPEC64, 3),
    ON_FD("read", ACCESS_READ),
    ON_FD("readv", ACCESS_READ),
    ON_FD("pread64", ACCESS_READ),
    ON_FD("preadv", ACCESS_READ),
    ON_FD("preadv2", ACCESS_READ),
    ON_FD("recvfrom", ACCESS_READ),
    ON_FD("recvmsg", ACCESS_READ),
    ON_FD("recvmmsg", ACCESS_READ),
    ON_FD("getdents64", ACCESS_READ),
    ON_FD("write", ACCESS_WRITE),
    ON_FD("writev", ACCESS_WRITE),
    ON_FD("pwrite64", ACCESS_WRITE),
    ON_FD("pwritev", ACCESS_WRITE),
    ON_FD("pwritev2", ACCESS_WRITE),
    ON_FD("sendto", ACCESS_WRITE),
    ON_FD("sendmsg", ACCESS_WRITE),
    ON_FD("sendmmsg", ACCESS_WRITE),
    ON_FD("fsync", ACCESS_WRITE),
    ON_FD("fdatasync", ACCESS_WRITE),
    ON_FD("syncfs", ACCESS_WRITE),
    ON_FD("ftruncate", ACCESS_WRITE),
    ON_FD("fallocate", ACCESS_WRITE),
    ON_FD("sync_file_range", ACCESS_WRITE),
    ON_FD("accept", ACCESS_ACCEPT),
    ON_FD("accept4", ACCESS_ACCEPT),
    ON_FD("connect", ACCESS_CONNECT),
    ON_FD("ioctl", ACCESS_NONE),
    ON_FD("fstat", ACCESS_NONE),
    ON_FD("io_uring_enter", ACCESS_NONE),
    {"sendfile", SHAPE_SPLICE, ACCESS_WRITE, 0, UNTIMED, 0},
    {"sendfile64", SHAPE_SPLICE, ACCESS_WRITE, 0, UNTIMED, 0},
    PLAIN("splice", SHAPE_SPLICE),
    PLAIN("tee", SHAPE_SPLICE),
    PLAIN("copy_file_range", SHAPE_SPLICE),
    ON_PATH("open", 0),
    ON_PATH("creat", 0),
    ON_PATH("openat", 1),
    ON_PATH("openat2", 1),
    ON_PATH("stat", 0),
    ON_PATH("lstat", 0),
    ON_PATH("statfs", 0),
    ON_PATH("access", 0),
    ON_PATH("newfstatat", 1),
    ON_PATH("statx", 1),
    ON_PATH("execve", 0),
    ON_PATH("unlink", 0),
    ON_PATH("unlinkat", 1),
    ON_PATH("rename", 0),
    ON_PATH("mkdir", 0),
    TIMED("poll", SHAPE_POLL, MILLISECONDS, 2),
    TIMED("ppoll", SHAPE_POLL, TIMESPEC, 2),
    TIMED("ppoll_time64", SHAPE_POLL, TIMESPEC64, 2),
    TIMED("select", SHAPE_SELECT, TIMEVAL, 4),
    TIMED("_newselect", SHAPE_SELECT, TIMEVAL, 4),
    TIMED("pselect6", SHAPE_SELECT, TIMESPEC, 4),
    TIMED("pselect6_time64", SHAPE_SELECT, TIMESPEC64, 4),
    TIMED("epoll_wait", SHAPE_EPOLL, MILLISECONDS, 3),
    TIMED("epoll_pwait", SHAPE_EPOLL, MILLISECONDS, 3),
    TIMED("epoll_pwait2", SHAPE_EPOLL, TIMESPEC64, 3),
    PLAIN("flock", SHAPE_FLOCK),
    PLAIN("fcntl", SHAPE_FCNTL),
    PLAIN("fcntl64", SHAPE_FCNTL),
    PLAIN("wait4", SHAPE_WAIT4),
    PLAIN("waitpid", SHAPE_WAIT4),
    PLAIN("waitid", SHAPE_WAITID),
    PLAIN("vfork", SHAPE_CLONE),
    PLAIN("clone", SHAPE_CLONE),
    PLAIN("clone3", SHAPE_CLONE),
    TIMED("nanosleep", SHAPE_SLEEP, TIMESPEC, 0),
    TIMED("clock_nanosleep", SHAPE_SLEEP, TIMESPEC, 2),
    TIMED("clock_nanosleep_time64", SHAPE_SLEEP, TIMESPEC64, 2),
    PLAIN("pause", SHAPE_SIGNAL),
    PLAIN("rt_sigsuspend", SHAPE_SIGNAL),
    TIMED("rt_sigtimedwait", SHAPE_SIGNAL, TIMESPEC, 2),
    TIMED("rt_sigtimedwait_time64", SHAPE_SIGNAL, TIMESPEC64, 2),
    PLAIN("semop", SHAPE_SYSV_SEMAPHORE),
    TIMED("semtimedop", SHAPE_SYSV_SEMAPHORE, TIMESPEC, 3),
    TIMED("restart_syscall", SHAPE_RESTART, HIDDEN, 0),
    PLAIN("socketcall", SHAPE_OTHER),
};

static const struct call_rule *rule_named(const char *name)
{
    for (size_t i = 1; name && i < COUNT_OF(rules); i++) {
        if (rules[i].name[0] == name[0] && strcmp(rules[i].name, name) == 0)
            return &rules[i];
    }
    return &rules[0];
}

unsigned wait_call_futex_command(const struct wait_call *call)
{
    return (unsigned)call->arguments[1] & ~(unsigned)(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME);
}

static void apply_rule(struct wait_call *call, const struct call_rule *rule)
{
    uint64_t timeout = call->arguments[rule->timeout];
    call->rule = rule;
    call->shape = rule->shape;
    call->access = rule->access;
    call->subject = call->arguments[rule->subject];
    if (rule->timeout_form == MILLISECONDS) {
        call->timed = (int32_t)timeout >= 0;
        call->timeout = call->timed ? (int32_t)timeout * NS_PER_MS : 0;
    } else {
        call->timed = rule->timeout_form == HIDDEN || (rule->timeout_form != UNTIMED && timeout);
    }
}

/* The clock of a timeout that is a deadline; -1 for one that is a length. */
static int deadline_clock(const struct wait_call *call)
{
    if (call->shape == SHAPE_SLEEP && call->rule->timeout != 0)
        return call->arguments[1] & TIMER_ABSTIME ? (int)call->arguments[0] : -1;
    if (call->shape != SHAPE_FUTEX || wait_call_futex_command(call) == FUTEX_WAIT)
        return -1;
    bool realtime = (call->arguments[1] & FUTEX_CLOCK_REALTIME) ||
                    wait_call_futex_command(call) == FUTEX_LOCK_PI;
    return realtime ? CLOCK_REALTIME : CLOCK_MONOTONIC;
}

static bool read_time(const struct wait_call *call, struct memory_source memory, int64_t *time)
{
    enum timeout_form form = call->rule->timeout_form;
    uint64_t address = call->arguments[call->rule->timeout];
    int64_t parts[2];
    if (form == TIMESPEC64 || machine_info(call->machine)->word_size == sizeof(int64_t)) {
        if (!memory.read(memory.context, address, parts, sizeof parts))
            return false;
    } else {
        int32_t narrow[2];
        if (!memory.read(memory.context, address, narrow, sizeof narrow))
            return false;
        parts[0] = narrow[0];
        parts[1] = narrow[1];
    }
    int64_t fraction = (uint32_t)parts[1] * (form == TIMEVAL ? NS_PER_US : 1);
    if (parts[0] < 0 || parts[0] >= INT64_MAX / NS_PER_SECOND - 1 || fraction > NS_PER_SECOND)
        return false;
    *time = parts[0] * NS_PER_SECOND + fraction;
    return true;
}

void wait_call_read_timeout(struct wait_call *call, struct memory_source memory)
{
    enum timeout_form form = call->rule->timeout_form;
    int64_t time;
    if (!call->timed || call->timeout || form == MILLISECONDS || form == HIDDEN ||
        !read_time(call, memory, &time))
        return;
    int clock = deadline_clock(call);
    int64_t start = 0;
    if (clock == CLOCK_REALTIME)
        start = call->time;
    else if (clock == CLOCK_MONOTONIC)
        start = call->time - clock_to_unix(0);
    else if (clock != -1)
        return;
    call->timeout = start >= 0 && time > start ? time - start : 0;
}

void wait_call_resolve_restart(struct wait_call *call, const char *wchan)
{
    enum { CLOCK_ID_LIMIT = 16 };
    if (strstr(wchan, "futex"))
        apply_rule(call, rule_named("futex"));
    else if (strstr(wchan, "poll"))
        apply_rule(call, rule_named("poll"));
    else if (strstr(wchan, "nanosleep"))
        apply_rule(call, rule_named(call->arguments[0] < CLOCK_ID_LIMIT ? "clock_nanosleep"
                                                                        : "nanosleep"));
    /* The kernel restarts a futex in this way only if it has a timeout. */
    call->timed |= call->shape != SHAPE_POLL;
}

static bool read_snapshot(const void *snapshot, uint64_t address, void *out, size_t size)
{
    return snapshot_read(snapshot, address, out, size);
}

/* i386 passes the arguments of socket calls in memory. */
static void unpack_socketcall(struct wait_call *call, const struct snapshot *snapshot)
{
    static const char *const names[] = {
        [SYS_CONNECT] = "connect", [SYS_ACCEPT] = "accept",     [SYS_ACCEPT4] = "accept",
        [SYS_SEND] = "sendto",     [SYS_SENDTO] = "sendto",     [SYS_SENDMSG] = "sendto",
        [SYS_RECV] = "recvfrom",   [SYS_RECVFROM] = "recvfrom", [SYS_RECVMSG] = "recvfrom",
    };
    uint32_t fd;
    if (call->arguments[0] >= COUNT_OF(names) ||
        !snapshot_read(snapshot, call->arguments[1], &fd, sizeof fd))
        return;
    const char *name = names[call->arguments[0]];
    call->arguments[0] = fd;
    apply_rule(call, rule_named(name));
}

void wait_call_init(struct wait_call *call, const struct snapshot *snapshot)
{
    const struct machine_info *machine = machine_info(snapshot->machine);
    const struct registers *registers = &snapshot->registers;
    uint64_t mask = machine->word_size == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX;
    *call = (struct wait_call){
        .machine = snapshot->machine,
        .sp = registers->value[machine->sp],
        .pc = registers->value[machine->pc],
        .time = snapshot->time,
    };
    bool known = snapshot->syscall != NO_SYSCALL;
    for (unsigned i = 0; known && i < SYSCALL_ARGUMENT_COUNT; i++) {
        known = registers_has(registers, machine->syscall_arguments[i]);
        call->arguments[i] = registers->value[machine->syscall_arguments[i]] & mask;
    }
    apply_rule(call, rule_named(known ? syscall_name(snapshot->machine, snapshot->syscall) : NULL));
    if (strcmp(call->rule->name, "socketcall") == 0)
        unpack_socketcall(call, snapshot);
    wait_call_read_timeout(call, (struct memory_source){read_snapshot, snapshot});
}
