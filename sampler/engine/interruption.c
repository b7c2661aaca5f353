#include "sampler/engine/interruption.h"

#include "base/guarded_file.h"
#include "sampler/common/syscall_row.h"
#include "sampler/engine/forgotten_call.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/io_uring.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <time.h>

enum { MEMORY_DEVICES = 1 };

struct call {
    const struct target *process;
    const struct syscall_row *row;
    uint64_t arguments[SYSCALL_ARGUMENT_COUNT];
};

/* Words that cannot be read stay as they were. */
static void read_words(const struct target *process, uint64_t address, uint64_t *words,
                       size_t count)
{
    size_t width = machine_info(process->machine)->word_size;
    CLEANUP_FREE uint8_t *bytes = mem_alloc(count * width);
    count = target_read_memory(process, address, bytes, count * width) / width;
    for (size_t i = 0; i < count; i++) {
        words[i] = 0;
        memcpy(&words[i], bytes + i * width, width);
    }
}

static struct call call_at(const struct target *process, int32_t syscall, const uint64_t *arguments)
{
    struct call call = {process, syscall_row_of(process->machine, syscall), {0}};
    memcpy(call.arguments, arguments, sizeof call.arguments);
    if (call.row->reaction == MULTIPLEXES) {
        call.row = syscall_row_named(socket_call_of(arguments[0]).name);
        read_words(process, arguments[1], call.arguments, 4);
    }
    return call;
}

static uint64_t vector_size(const struct target *process, uint64_t address, uint64_t count)
{
    if (count > IOV_MAX)
        return 0;
    CLEANUP_FREE uint64_t *pairs = mem_zalloc(2 * count, sizeof *pairs);
    read_words(process, address, pairs, 2 * count);
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += pairs[2 * i + 1];
    return total;
}

static uint64_t requested_size(const struct call *call)
{
    const uint64_t *argument = &call->arguments[call->row->size_argument];
    if (call->row->size_form == SIZE_PLAIN)
        return argument[0];
    if (call->row->size_form == SIZE_VECTOR)
        return vector_size(call->process, argument[0], argument[1]);
    uint64_t header[4] = {0};
    read_words(call->process, argument[0], header, COUNT_OF(header));
    return vector_size(call->process, header[2], header[3]);
}

static bool has_flag(const struct call *call, uint64_t flag)
{
    return call->row->flags_argument && (call->arguments[call->row->flags_argument] & flag);
}

static struct stat describe_descriptor(const struct call *call)
{
    char path[32];
    struct stat status = {0};
    snprintf(path, sizeof path, "fd/%d", (int)call->arguments[0]);
    CLEANUP_FD int located = proc_open(call->process, path, O_PATH);
    guarded_identify(located, &status);
    return status;
}

static bool descriptor_blocks(const struct call *call)
{
    char path[32];
    snprintf(path, sizeof path, "fdinfo/%d", (int)call->arguments[0]);
    CLEANUP(buffer_deinit) struct buffer text = {0};
    const char *flags =
        proc_read_file(call->process, path, &text) ? strstr(text.data, "flags:") : NULL;
    return flags && !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
}

static bool waits_for_peer(const struct call *call)
{
    if (has_flag(call, MSG_DONTWAIT) || !descriptor_blocks(call))
        return false;
    mode_t mode = describe_descriptor(call).st_mode;
    return !S_ISREG(mode) && !S_ISBLK(mode);
}

/* The memory devices look for signals between pages. A terminal may be waiting for more bytes. */
static enum interruption_risk risk_to_read(const struct call *call)
{
    struct stat file = describe_descriptor(call);
    if (!S_ISCHR(file.st_mode))
        return RISK_NONE;
    if (major(file.st_rdev) == MEMORY_DEVICES)
        return requested_size(call) > PIPE_BUF ? RISK_OF_CUT : RISK_NONE;
    return descriptor_blocks(call) && requested_size(call) > 1 ? RISK_UNKNOWN : RISK_NONE;
}

/* Whether a call that waits for a peer could stop after a part of this size. */
static bool can_split(const struct call *call, uint64_t part)
{
    return requested_size(call) > part && waits_for_peer(call);
}

/* `smallest_part` is the least that the call moves before a signal can end it. */
static enum interruption_risk risk_to(const struct call *call, uint64_t smallest_part)
{
    bool cuts = false;
    switch (call->row->reaction) {
    case UNVOUCHED:
    case MULTIPLEXES:
    case VARIES:
        return RISK_UNKNOWN;
    case READS:
        return risk_to_read(call);
    case SENDS:
        cuts = can_split(call, smallest_part);
        break;
    case RECEIVES:
        cuts = has_flag(call, MSG_WAITALL) && can_split(call, smallest_part);
        break;
    case MOVES_MESSAGES:
        cuts = !has_flag(call, MSG_WAITFORONE) && can_split(call, 1);
        break;
    case GENERATES:
        cuts = requested_size(call) > PIPE_BUF;
        break;
    case SENDS_FILE: /* whoever writes without blocking takes any count */
        cuts = descriptor_blocks(call);
        break;
    case COPIES:
        cuts = true;
        break;
    case COLLECTS:
        cuts = requested_size(call) > 1;
        break;
    case SUBMITS_AND_WAITS:
        cuts = has_flag(call, IORING_ENTER_GETEVENTS) && (uint32_t)requested_size(call);
        break;
    case FAILS:
        cuts = !reaction_is_always_safe(FAILS) &&
               !forgotten_call_is_recognisable(call->process->pid, call->row);
        break;
    case UNHARMED:
    case CLOSES:
    case RESTARTS:
    case SLEEPS:
    case POLLS:
    case WAITS_ON_FUTEX:
        break;
    }
    return cuts ? RISK_OF_CUT : RISK_NONE;
}

static bool has_filter(pid_t tid)
{
    struct thread_status status;
    return !proc_read_status_of(tid, &status) || status.filters_syscalls;
}

static bool uses_restart_syscall(const struct call *call)
{
    switch (call->row->reaction) {
    case SLEEPS:
        return !has_flag(call, TIMER_ABSTIME);
    case WAITS_ON_FUTEX:
        return call->arguments[call->row->timeout_argument] != 0;
    default:
        return call->row->reaction == POLLS;
    }
}

static void copy_arguments(const struct stopped_registers *stopped, uint64_t *arguments)
{
    for (size_t i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
        arguments[i] =
            stopped->registers.value[machine_info(stopped->machine)->syscall_arguments[i]];
}

static bool will_use_restart_syscall(const struct stopped_registers *stopped)
{
    if (stopped->forgotten != CALL_IS_REWOUND)
        return stopped->result == -ERESTART_RESTARTBLOCK;
    struct call call = {.row = syscall_row_of(stopped->machine, stopped->syscall)};
    copy_arguments(stopped, call.arguments);
    return uses_restart_syscall(&call);
}

bool interruption_meets_filter(pid_t tid, const struct stopped_registers *stopped)
{
    /* A thread that is in restart_syscall already is allowed to be. */
    return stopped->syscall != NO_SYSCALL && will_use_restart_syscall(stopped) &&
           syscall_row_of(stopped->machine, stopped->syscall)->reaction != RESTARTS &&
           has_filter(tid);
}

bool interruption_hide(pid_t tid, const struct stopped_registers *stopped)
{
    bool has_failed = stopped->syscall != NO_SYSCALL && stopped->result == -EINTR &&
                      syscall_row_of(stopped->machine, stopped->syscall)->reaction != CLOSES;
    return (has_failed || interruption_meets_filter(tid, stopped)) &&
           (stopped->forgotten == CALL_WAS_NONE || forgotten_call_may_restart(tid)) &&
           arch_restart_syscall(tid, stopped);
}

/* Whether a signal could be why the call has returned this. */
static bool may_be_partial(const struct call *call, int64_t result)
{
    enum reaction reaction = call->row->reaction;
    /* Its result is what it has submitted, and says nothing of the wait. */
    if (reaction == SUBMITS_AND_WAITS)
        return result >= 0;
    if (result <= 0)
        return false;
    return reaction == UNVOUCHED || reaction == VARIES || (uint64_t)result < requested_size(call);
}

enum interruption_effect interruption_judge(const struct target *process,
                                            const struct stopped_registers *stopped)
{
    if (stopped->syscall == NO_SYSCALL)
        return EFFECT_NONE;
    if (stopped->has_doubtful_eintr)
        return EFFECT_MAY_HAVE_CUT;
    uint64_t arguments[SYSCALL_ARGUMENT_COUNT];
    copy_arguments(stopped, arguments);
    struct call call = call_at(process, stopped->syscall, arguments);
    /* With its descriptor forgotten, we cannot tell whether it had to wait. */
    if (stopped->forgotten == CALL_HAS_RETURNED && arguments[0] == UINT64_MAX &&
        may_be_partial(&call, stopped->result) &&
        (call.row->reaction == SENDS || call.row->reaction == SENDS_FILE ||
         call.row->reaction == MOVES_MESSAGES || has_flag(&call, MSG_WAITALL)))
        return EFFECT_MAY_HAVE_CUT;
    if (may_be_partial(&call, stopped->result))
        return risk_to(&call, 0) == RISK_NONE ? EFFECT_NONE : EFFECT_MAY_HAVE_CUT;
    /* These are too common to hold against a thread that is not seen to block in them. */
    enum reaction reaction = call.row->reaction;
    if (reaction == SENDS || reaction == RECEIVES || reaction == VARIES)
        return EFFECT_NONE;
    return risk_to(&call, 0) == RISK_NONE ? EFFECT_NONE : EFFECT_NONE_THIS_TIME;
}

enum interruption_risk interruption_assess(const struct target *process,
                                           const struct thread_position *position)
{
    if (position->syscall == NO_SYSCALL)
        return RISK_NONE;
    struct call call = call_at(process, position->syscall, position->arguments);
    /* A small message is sent, and so arrives, in one piece. */
    return call.row->reaction == VARIES ? RISK_NONE : risk_to(&call, PIPE_BUF);
}

enum interruption_risk interruption_assess_for_tracer(const struct target *process,
                                                      const struct thread_position *position)
{
    return syscall_row_of(process->machine, position->syscall)->reaction == FAILS
               ? RISK_NONE
               : interruption_assess(process, position);
}

bool interruption_would_prolong(const struct target *process, pid_t tid,
                                const struct thread_position *position)
{
    struct call call = call_at(process, position->syscall, position->arguments);
    return uses_restart_syscall(&call) && syscall_timeout_starts_over(call.row, call.arguments) &&
           has_filter(tid);
}

bool interruption_is_unseen(const struct target *process, pid_t tid,
                            const struct thread_position *position)
{
    struct call call = call_at(process, position->syscall, position->arguments);
    switch (call.row->reaction) {
    case RESTARTS:
        return true;
    case SLEEPS:
    case POLLS:
    case WAITS_ON_FUTEX:
        return !uses_restart_syscall(&call) || !has_filter(tid);
    case READS: /* a socket may have a timeout, and a device may do anything */
        return S_ISFIFO(describe_descriptor(&call).st_mode);
    default:
        return false;
    }
}
