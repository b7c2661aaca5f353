#include "sampler/engine/trace/syscall_probe.h"

#include "base/number.h"
#include "sampler/engine/host/probes.h"
#include "sampler/engine/interruption.h"
#include "sampler/engine/trace/sample_probe.h"
#include "sampler/engine/trace/syscall/text.h"

#include <sys/ptrace.h>

bool syscall_probe_wants_stops(const struct tracer *tracer, const struct tracee *tracee)
{
    return (tracer_traces_syscalls(tracer) && tracee->process->is_target) ||
           tracee->call.phase != PHASE_OUTSIDE;
}

static struct caller caller_of(const struct tracer *tracer, const struct tracee *tracee)
{
    const struct traced_process *process = tracee->process;
    return (struct caller){.pid = process->pid,
                           .tid = tracee->tid,
                           .process = process->proc,
                           .is_recorded = tracer_traces_syscalls(tracer) && process->is_target,
                           .is_before_exec = process->before_exec};
}

static void begin(struct tracer *tracer, struct tracee *tracee, enum machine machine,
                  const struct thread_position *position, int64_t time)
{
    struct traced_syscall *call = &tracee->call;
    syscall_record_begin(&tracer->writer, caller_of(tracer, tracee), call, machine, position, time);
    call->under_way = !tracee->has_stopped;
    if (call->unwritten && tracer->host.settings->trace.syscall_stacks &&
        !tracee->process->before_exec)
        syscall_record_add_stack(&tracer->writer, call,
                                 sample_probe_copy_syscall_stack(tracer, tracee));
}

static void finish(struct tracer *tracer, struct tracee *tracee, bool returned)
{
    syscall_record_write(&tracer->writer, caller_of(tracer, tracee), &tracee->call, returned);
    tracee->call.phase = PHASE_OUTSIDE;
    tracee->call.timeout_at = 0;
}

void syscall_probe_abandon(struct tracer *tracer, struct tracee *tracee)
{
    struct traced_syscall *call = &tracee->call;
    if (call->phase == PHASE_OUTSIDE)
        return;
    bool returned = call->phase == PHASE_BROKEN_OFF && !syscall_will_restart(call->result);
    if (!returned)
        call->left = clock_monotonic();
    finish(tracer, tracee, returned);
}

void syscall_probe_found_in_call(struct tracer *tracer, struct tracee *tracee,
                                 const struct thread_position *position)
{
    begin(tracer, tracee, tracee->process->proc->machine, position, clock_monotonic());
}

static bool is_restart(const struct tracer *tracer, const struct traced_syscall *call,
                       const struct thread_position *position)
{
    return call->phase == PHASE_BROKEN_OFF && syscall_will_restart(call->result) &&
           position->pc == call->pc &&
           (position->syscall == call->number ||
            syscall_kind_is(
                syscall_table_find(tracer->writer.table, call->machine, position->syscall),
                "restart_syscall"));
}

/* A call that only we broke off is one record. After a signal, the restart is a new one. */
static void enter(struct tracer *tracer, struct tracee *tracee, enum machine machine,
                  const struct thread_position *position, int64_t time)
{
    struct traced_syscall *call = &tracee->call;
    bool restarts = is_restart(tracer, call, position);
    if (restarts && call->unwritten) {
        call->phase = PHASE_INSIDE;
        call->eintr_hidden = false;
        return;
    }
    int64_t began = call->began, timeout_at = call->timeout_at;
    if (call->phase != PHASE_OUTSIDE)
        syscall_probe_abandon(tracer, tracee);
    begin(tracer, tracee, machine, position, time);
    if (restarts) {
        call->began = began;
        call->timeout_at = timeout_at;
    }
}

static bool was_broken_off(int64_t result)
{
    return result == -EINTR || syscall_will_restart(result);
}

static void leave(struct tracer *tracer, struct tracee *tracee, int64_t result, int64_t time)
{
    struct traced_syscall *call = &tracee->call;
    call->result = result;
    call->left = time;
    /* sigreturn's result is that of whatever the handler interrupted. */
    if (was_broken_off(result) && !syscall_kind_is(call->kind, "rt_sigreturn") &&
        !syscall_kind_is(call->kind, "sigreturn"))
        call->phase = PHASE_BROKEN_OFF;
    else
        finish(tracer, tracee, true);
}

/* False unless the call has a timeout that starts over, and that follows the time of day. */
static bool read_timeout(const struct syscall_row *row, struct argument call, int64_t *timeout)
{
    uint64_t value = call.values[row->timeout_argument], time[2];
    clockid_t clock = row->shape == SHAPE_SLEEP && row->flags_argument ? (clockid_t)call.values[0]
                                                                       : CLOCK_MONOTONIC;
    if (!syscall_timeout_starts_over(row, call.values) ||
        (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC && clock != CLOCK_BOOTTIME))
        return false;
    if (row->timeout_form == TIMEOUT_MILLISECONDS) {
        *timeout = (int32_t)value * NS_PER_MS;
        return true;
    }
    if (row->timeout_form == TIMEOUT_TIMESPEC64)
        call.word_size = sizeof *time;
    if (row->timeout_form == TIMEOUT_HIDDEN || !argument_read_words(&call, value, time, 2) ||
        time[0] > INT32_MAX)
        return false;
    *timeout = (int64_t)time[0] * NS_PER_SECOND +
               (uint32_t)time[1] * (row->timeout_form == TIMEOUT_TIMEVAL ? NS_PER_US : 1);
    return true;
}

/* A restarted wait would begin its timeout afresh, so we keep the time and end it ourselves. */
static void keep_timeout(struct tracer *tracer, struct tracee *tracee, int64_t time)
{
    struct traced_syscall *call = &tracee->call;
    int64_t timeout, result = -call->kind->row->timeout_errno;
    call->result = -ERESTARTNOHAND;
    if (!read_timeout(call->kind->row,
                      syscall_record_arguments(&tracer->writer, caller_of(tracer, tracee), call),
                      &timeout))
        return;
    /* The call that a thread was found in may have ended unseen, and this be a later one. */
    if (call->under_way && !call->timeout_at)
        call->began = time;
    call->timeout_at = call->began + timeout;
    if (time < call->timeout_at)
        tracer_schedule(tracer, call->timeout_at);
    else if (arch_set_syscall_result(tracee->tid, result))
        leave(tracer, tracee, result, time);
}

/* A seccomp filter may kill for a restart_syscall, which only we would have caused. */
static void avoid_restart_syscall(struct tracer *tracer, struct tracee *tracee,
                                  const struct stopped_registers *stopped, int64_t time)
{
    if (syscall_will_restart(stopped->result) && interruption_hide(tracee->tid, stopped) &&
        tracee->call.phase == PHASE_BROKEN_OFF)
        keep_timeout(tracer, tracee, time);
}

static void handle_exit(struct tracer *tracer, struct tracee *tracee, int64_t result, int64_t time)
{
    struct traced_syscall *call = &tracee->call;
    bool disturbed = tracee->disturbed;
    tracee->disturbed = false;
    if (call->phase != PHASE_INSIDE)
        return;
    if (disturbed && result > 0)
        sample_probe_check_transfer(tracer, tracee, NULL);
    leave(tracer, tracee, result, time);
    struct stopped_registers stopped = {
        .machine = call->machine, .syscall = call->number, .result = result};
    if (call->phase == PHASE_BROKEN_OFF)
        avoid_restart_syscall(tracer, tracee, &stopped, time);
    /* A call can be restarted only from a stop on the kernel's signal path, so we ask for one. An
     * ignored signal that woke this thread may be taken by another, and give us none. */
    if (call->phase == PHASE_BROKEN_OFF && result == -EINTR &&
        (disturbed || call->kind->row->reaction == FAILS || call->kind->row->reaction == COLLECTS))
        tracee->trap_follows = ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0) == 0;
}

void syscall_probe_stop(struct tracer *tracer, struct tracee *tracee, int64_t time)
{
    struct __ptrace_syscall_info info;
    if (ptrace(PTRACE_GET_SYSCALL_INFO, tracee->tid, sizeof info, &info) < 0) {
        if (errno == EIO)
            tracer_fail(tracer, error_create("tracing needs Linux 5.3 or later"));
        return;
    }
    tracee->last_syscall_stop = time;
    if (info.op == PTRACE_SYSCALL_INFO_ENTRY) {
        struct thread_position position = {.syscall = (int32_t)info.entry.nr,
                                           .sp = info.stack_pointer,
                                           .pc = info.instruction_pointer};
        memcpy(position.arguments, info.entry.args, sizeof position.arguments);
        enter(tracer, tracee, arch_machine_from_audit(info.arch), &position, time);
    } else if (info.op == PTRACE_SYSCALL_INFO_EXIT) {
        handle_exit(tracer, tracee, info.exit.rval, time);
    }
}

/* For a stop on the kernel's signal path, which a thread reaches with no exit stop when syscall
 * stops are off. */
static void catch_up(struct tracer *tracer, struct tracee *tracee,
                     const struct stopped_registers *stopped, int64_t time)
{
    struct traced_syscall *call = &tracee->call;
    if (call->phase == PHASE_INSIDE && call->number != stopped->syscall)
        syscall_probe_abandon(tracer, tracee);
    if (stopped->syscall == NO_SYSCALL || tracee->syscall_stops || tracee->listening)
        return;
    bool matters =
        tracer_traces_syscalls(tracer)
            ? was_broken_off(stopped->result)
            : stopped->result == -EINTR || interruption_meets_filter(tracee->tid, stopped);
    if (call->phase == PHASE_OUTSIDE && matters) {
        const struct machine_info *machine = machine_info(stopped->machine);
        struct thread_position position =
            thread_position_of(stopped->machine, &stopped->registers, stopped->syscall);
        begin(tracer, tracee, stopped->machine, &position, time);
        /* Without its first argument it cannot be made again. */
        call->eintr_is_real = !registers_has(&stopped->registers, machine->syscall_arguments[0]);
    }
    if (call->phase == PHASE_INSIDE)
        leave(tracer, tracee, stopped->result, time);
    avoid_restart_syscall(tracer, tracee, stopped, time);
}

static void hide_eintr(struct tracer *tracer, struct tracee *tracee,
                       struct stopped_registers *stopped, int64_t time)
{
    struct traced_syscall *call = &tracee->call;
    if (stopped->forgotten == CALL_HAS_RETURNED)
        registers_set(&stopped->registers, machine_info(stopped->machine)->syscall_arguments[0],
                      call->arguments[0]);
    if (call->phase != PHASE_BROKEN_OFF || call->result != -EINTR || call->eintr_is_real ||
        !interruption_hide(tracee->tid, stopped))
        return;
    call->eintr_hidden = true;
    keep_timeout(tracer, tracee, time);
}

/* An untraced thread too is woken by a signal that stops it or runs a handler. */
static void let_eintr_stand(struct tracee *tracee)
{
    struct traced_syscall *call = &tracee->call;
    if (call->phase != PHASE_BROKEN_OFF)
        return;
    if (call->eintr_hidden && arch_set_syscall_result(tracee->tid, -EINTR))
        call->result = -EINTR;
    call->eintr_hidden = false;
    call->eintr_is_real = true;
    call->timeout_at = 0;
}

void syscall_probe_trap(struct tracer *tracer, struct tracee *tracee, const struct stop *stop)
{
    struct stopped_registers stopped;
    if (!arch_read_registers(tracee->tid, &stopped))
        return;
    if (tracee->disturbed && !tracee->syscall_stops)
        sample_probe_check_transfer(tracer, tracee, &stopped);
    catch_up(tracer, tracee, &stopped, stop->time);
    if (stop->kind == STOP_GROUP)
        let_eintr_stand(tracee);
    else
        hide_eintr(tracer, tracee, &stopped, stop->time);
}

static bool status_has_signal(const char *status, const char *field, int signal)
{
    const char *cursor = strstr(status, field);
    uint64_t mask;
    if (!cursor)
        return false;
    cursor += strlen(field);
    return scan_hex(&cursor, &mask) && mask >> (signal - 1) & 1;
}

static bool signal_is_ignored(const struct tracee *tracee, int signal)
{
    CLEANUP(buffer_deinit) struct buffer status = {0};
    if (!tracee->process->proc ||
        !proc_read_thread_file(tracee->process->proc, tracee->tid, "status", &status))
        return false;
    bool by_default =
        signal == SIGCHLD || signal == SIGCONT || signal == SIGURG || signal == SIGWINCH;
    return status_has_signal(status.data, "\nSigIgn:\t", signal) ||
           (by_default && !status_has_signal(status.data, "\nSigCgt:\t", signal));
}

void syscall_probe_signal(struct tracer *tracer, struct tracee *tracee, const siginfo_t *info,
                          int64_t time)
{
    struct traced_syscall *call = &tracee->call;
    struct stopped_registers stopped;
    if (arch_read_registers(tracee->tid, &stopped)) {
        catch_up(tracer, tracee, &stopped, time);
        if (call->phase == PHASE_BROKEN_OFF && (call->result == -EINTR || call->eintr_hidden)) {
            if (signal_is_ignored(tracee, info->si_signo))
                hide_eintr(tracer, tracee, &stopped, time);
            else
                let_eintr_stand(tracee);
        }
    }
    if (call->phase == PHASE_BROKEN_OFF)
        syscall_record_write(&tracer->writer, caller_of(tracer, tracee), &tracee->call, true);
    signal_record_write(&tracer->writer, caller_of(tracer, tracee), info, time);
}

void syscall_probe_attend(struct tracer *tracer, struct tracee *tracee, int64_t now)
{
    const struct traced_syscall *call = &tracee->call;
    if (!call->timeout_at)
        return;
    if (now >= call->timeout_at && call->phase == PHASE_INSIDE && !tracee->disturbed)
        tracee_interrupt(tracee);
    tracer_schedule(tracer, now < call->timeout_at ? call->timeout_at : now + NS_PER_MS);
}
