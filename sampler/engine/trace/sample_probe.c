#include "sampler/engine/trace/sample_probe.h"

#include "sampler/engine/interruption.h"
#include "sampler/target/stack_plan.h"

/* An interrupt that meets a syscall's entry breaks the call off. A thread that is in a call, or
 * makes them this often on another CPU, is given this long to stop by itself. */
static const int64_t natural_stop_wait = 200 * NS_PER_US;

void sample_probe_request(struct tracer *tracer, const struct capture_request *request)
{
    struct tracee *tracee = tracer_find(tracer, request->tid);
    if (!tracee || tracee->exiting) {
        SINK(tracer->host.sink, deliver_nothing, request->tid, STACK_END_MISSED);
        return;
    }
    int64_t now = clock_monotonic();
    tracee->wants_sample = true;
    tracee->may_interrupt = request->may_interrupt;
    if (tracee->call.phase == PHASE_INSIDE)
        tracee->sample_due = now + natural_stop_wait;
    else
        tracee->sample_due = request->shares_cpu || !request->may_interrupt
                                 ? now
                                 : tracee->last_syscall_stop + natural_stop_wait;
    sample_probe_attend(tracer, tracee, now);
}

static void answer_with_nothing(struct tracer *tracer, struct tracee *tracee, enum stack_end why)
{
    if (tracee->wants_sample)
        SINK(tracer->host.sink, deliver_nothing, tracee->tid, why);
    tracee->wants_sample = false;
}

void sample_probe_give_up(struct tracer *tracer, struct tracee *tracee)
{
    answer_with_nothing(tracer, tracee, STACK_END_MISSED);
}

/* With -e there are no rounds, and so nothing is known of the thread's stack. */
static struct snapshot *copy_unknown_thread(const struct tracee *tracee,
                                            const struct stopped_registers *stopped)
{
    struct snapshot *snapshot =
        snapshot_create(tracee->process->pid, tracee->tid, stopped->machine);
    snapshot->syscall = stopped->syscall;
    snapshot->registers = stopped->registers;
    if (tracee->process->proc)
        stack_plan_copy(&(struct stack_plan){.anchor = stopped->thread_pointer},
                        tracee->process->proc, snapshot);
    return snapshot;
}

static struct snapshot *copy_thread(struct tracer *tracer, const struct tracee *tracee,
                                    const struct stopped_registers *stopped)
{
    struct snapshot *snapshot = SINK(tracer->host.sink, snapshot_stopped, tracee->tid, stopped);
    return snapshot ? snapshot : copy_unknown_thread(tracee, stopped);
}

/* A thread in a call cannot touch its stack before it has stopped again. */
static struct stopped_registers registers_at_entry(const struct traced_syscall *call)
{
    const struct machine_info *machine = machine_info(call->machine);
    struct stopped_registers known = {.machine = call->machine, .syscall = call->number};
    registers_set(&known.registers, machine->pc, call->pc);
    registers_set(&known.registers, machine->sp, call->sp);
    return known;
}

static void deliver(struct tracer *tracer, struct tracee *tracee, struct snapshot *snapshot)
{
    tracee->wants_sample = false;
    SINK(tracer->host.sink, deliver, snapshot);
}

void sample_probe_take(struct tracer *tracer, struct tracee *tracee, const struct stop *stop)
{
    struct stopped_registers stopped;
    if (!arch_read_registers(tracee->tid, &stopped)) {
        sample_probe_give_up(tracer, tracee);
        return;
    }
    struct snapshot *snapshot = copy_thread(tracer, tracee, &stopped);
    if (stop->kind == STOP_GROUP)
        snapshot->state = 'T';
    deliver(tracer, tracee, snapshot);
    if (stop->kind == STOP_TRAP)
        pipeline_count_pause(tracer->host.pipeline, clock_monotonic() - stop->time);
}

void sample_probe_attend(struct tracer *tracer, struct tracee *tracee, int64_t now)
{
    if (!tracee->wants_sample)
        return;
    if (now < tracee->sample_due) {
        tracer_schedule(tracer, tracee->sample_due);
    } else if (tracee->trap_follows || stop_queue_is_pending(tracee->tid)) {
        tracer_schedule(tracer, now + natural_stop_wait);
    } else if (tracee->call.phase == PHASE_INSIDE && tracee->syscall_stops) {
        struct stopped_registers known = registers_at_entry(&tracee->call);
        deliver(tracer, tracee, copy_thread(tracer, tracee, &known));
    } else if (tracee->spared || !(tracee->may_interrupt || tracee->listening)) {
        answer_with_nothing(tracer, tracee, STACK_END_NOT_STOPPED);
    } else if (!tracee->disturbed) {
        tracee_interrupt(tracee);
    }
}

struct snapshot *sample_probe_copy_syscall_stack(struct tracer *tracer, struct tracee *tracee)
{
    struct stopped_registers stopped;
    if (!arch_read_registers(tracee->tid, &stopped))
        stopped = registers_at_entry(&tracee->call);
    return copy_thread(tracer, tracee, &stopped);
}

void sample_probe_check_transfer(struct tracer *tracer, struct tracee *tracee,
                                 const struct stopped_registers *stopped)
{
    struct stopped_registers read;
    if (!stopped && arch_read_registers(tracee->tid, &read))
        stopped = &read;
    if (stopped && tracee->process->proc)
        SINK(tracer->host.sink, notice_effect, tracee->tid, stopped->syscall,
             interruption_judge(tracee->process->proc, stopped));
}
