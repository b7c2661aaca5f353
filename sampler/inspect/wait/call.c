#include "sampler/inspect/wait/call.h"

#include "base/clock.h"

#include <linux/futex.h>
#include <string.h>

unsigned wait_call_futex_command(const struct wait_call *call)
{
    return (unsigned)call->arguments[1] & ~(unsigned)(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME);
}

static void apply_row(struct wait_call *call, const struct syscall_row *row)
{
    uint64_t timeout = call->arguments[row->timeout_argument];
    call->row = row;
    call->shape = row->shape;
    call->access = row->access;
    call->subject = call->arguments[row->subject_argument];
    if (row->timeout_form == TIMEOUT_MILLISECONDS) {
        call->timed = (int32_t)timeout >= 0;
        call->timeout = call->timed ? (int32_t)timeout * NS_PER_MS : 0;
    } else {
        call->timed =
            row->timeout_form == TIMEOUT_HIDDEN || (row->timeout_form != TIMEOUT_NONE && timeout);
    }
    /* Its timeout is a deadline, which a row cannot say. */
    call->timed |= row->shape == SHAPE_FUTEX_VECTOR && call->arguments[3];
}

/* The clock of a timeout that is a deadline; -1 for one that is a length. */
static int deadline_clock(const struct wait_call *call)
{
    if (call->shape == SHAPE_SLEEP && call->row->timeout_argument != 0)
        return call->arguments[1] & TIMER_ABSTIME ? (int)call->arguments[0] : -1;
    if (call->shape != SHAPE_FUTEX || wait_call_futex_command(call) == FUTEX_WAIT)
        return -1;
    bool realtime = (call->arguments[1] & FUTEX_CLOCK_REALTIME) ||
                    wait_call_futex_command(call) == FUTEX_LOCK_PI;
    return realtime ? CLOCK_REALTIME : CLOCK_MONOTONIC;
}

static bool read_time(const struct wait_call *call, struct memory_source memory, int64_t *time)
{
    enum timeout_form form = call->row->timeout_form;
    uint64_t address = call->arguments[call->row->timeout_argument];
    int64_t parts[2];
    if (form == TIMEOUT_TIMESPEC64 || machine_info(call->machine)->word_size == sizeof(int64_t)) {
        if (!memory.read(memory.context, address, parts, sizeof parts))
            return false;
    } else {
        int32_t narrow[2];
        if (!memory.read(memory.context, address, narrow, sizeof narrow))
            return false;
        parts[0] = narrow[0];
        parts[1] = narrow[1];
    }
    int64_t fraction = (uint32_t)parts[1] * (form == TIMEOUT_TIMEVAL ? NS_PER_US : 1);
    if (parts[0] < 0 || parts[0] >= INT64_MAX / NS_PER_SECOND - 1 || fraction > NS_PER_SECOND)
        return false;
    *time = parts[0] * NS_PER_SECOND + fraction;
    return true;
}

void wait_call_read_timeout(struct wait_call *call, struct memory_source memory)
{
    enum timeout_form form = call->row->timeout_form;
    int64_t time;
    if (!call->timed || call->timeout || form == TIMEOUT_NONE || form == TIMEOUT_MILLISECONDS ||
        form == TIMEOUT_HIDDEN || !read_time(call, memory, &time))
        return;
    int clock = deadline_clock(call);
    if (clock != -1 && !call->time)
        return;
    int64_t start = 0;
    if (clock == CLOCK_REALTIME)
        start = call->time;
    else if (clock == CLOCK_MONOTONIC && call->clock_offset != CLOCK_OFFSET_UNKNOWN)
        start = call->time - clock_to_unix(0) + call->clock_offset;
    else if (clock != -1)
        return;
    call->timeout = start >= 0 && time > start ? time - start : 0;
}

void wait_call_resolve_restart(struct wait_call *call, const char *wchan)
{
    enum { CLOCK_ID_LIMIT = 16 };
    if (strstr(wchan, "futex"))
        apply_row(call, syscall_row_named("futex"));
    else if (strstr(wchan, "poll"))
        apply_row(call, syscall_row_named("poll"));
    else if (strstr(wchan, "nanosleep"))
        apply_row(call, syscall_row_named(call->arguments[0] < CLOCK_ID_LIMIT ? "clock_nanosleep"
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
    const char *name = socket_call_of(call->arguments[0]).name;
    uint32_t fd;
    if (!name || !snapshot_read(snapshot, call->arguments[1], &fd, sizeof fd))
        return;
    call->arguments[0] = fd;
    apply_row(call, syscall_row_named(name));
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
        .time = snapshot->is_undated ? 0 : snapshot->time,
        .clock_offset = snapshot->clock_offset,
    };
    bool known = snapshot->syscall != NO_SYSCALL;
    for (unsigned i = 0; known && i < SYSCALL_ARGUMENT_COUNT; i++) {
        known = registers_has(registers, machine->syscall_arguments[i]);
        call->arguments[i] = registers->value[machine->syscall_arguments[i]] & mask;
    }
    apply_row(call, syscall_row_of(snapshot->machine, known ? snapshot->syscall : NO_SYSCALL));
    /* aarch64 has no pause, so a C library polls nothing for ever. */
    if (call->machine == MACHINE_AARCH64 && call->shape == SHAPE_POLL && !call->arguments[1] &&
        !call->timed)
        apply_row(call, syscall_row_named("pause"));
    if (call->row->reaction == MULTIPLEXES)
        unpack_socketcall(call, snapshot);
    wait_call_read_timeout(call, (struct memory_source){read_snapshot, snapshot});
}
