/* Tells the probes of each stop, and decides how the thread resumes. */
#include "sampler/engine/trace/sample_probe.h"
#include "sampler/engine/trace/syscall_probe.h"

#include <sys/ptrace.h>

static const int64_t early_stop_patience = 2 * NS_PER_SECOND;

static bool is_stepping(const struct tracee *tracee)
{
    return tracee->probes && probed_thread_is_stepping(tracee->probes);
}

/* An interrupt or a group stop can overtake the SIGTRAP of a breakpoint that has been hit. */
static bool has_trap_queued(const struct tracee *tracee, const struct stop *stop)
{
    return (stop->kind == STOP_TRAP || stop->kind == STOP_GROUP) && tracee->probes &&
           probed_thread_has_trap_queued(tracee->probes);
}

/* A child of vfork runs among its parent's breakpoints until its exec. */
static bool is_to_be_released(const struct tracer *tracer, const struct tracee *tracee)
{
    bool may_meet_probes = tracee->process->space || (tracer->functions && !tracer->probing);
    return tracer->leaving || (!tracee->process->is_target && !may_meet_probes);
}

/* A stop that is due to us must come first. */
static bool can_be_released(const struct tracee *tracee, const struct stop *stop)
{
    bool enters_disturbed =
        tracee->disturbed && tracee->call.phase == PHASE_INSIDE && stop->kind == STOP_SYSCALL;
    return !is_stepping(tracee) && !tracee->trap_follows && !enters_disturbed &&
           !has_trap_queued(tracee, stop);
}

static enum __ptrace_request choose_resumption(const struct tracer *tracer,
                                               const struct tracee *tracee, const struct stop *stop,
                                               bool release)
{
    /* At the end, targets stay ours until our thread exits and releases them all at once. Detaching
     * at a syscall's entry would break the call off. And while one thread is traced, a signal that
     * the program ignores can wake any other. */
    if (release)
        return tracee->process->is_target && stop->kind != STOP_GROUP ? PTRACE_CONT : PTRACE_DETACH;
    if (stop->kind == STOP_GROUP && !is_to_be_released(tracer, tracee))
        return PTRACE_LISTEN;
    if (is_stepping(tracee))
        return PTRACE_SINGLESTEP;
    return syscall_probe_wants_stops(tracer, tracee) ? PTRACE_SYSCALL : PTRACE_CONT;
}

static void resume(struct tracer *tracer, struct tracee *tracee, const struct stop *stop,
                   int signal)
{
    bool release = is_to_be_released(tracer, tracee) && can_be_released(tracee, stop);
    enum __ptrace_request request = choose_resumption(tracer, tracee, stop, release);
    tracee->listening = request == PTRACE_LISTEN;
    tracee->syscall_stops = request == PTRACE_SYSCALL;
    tracee->released = release;
    if (release) {
        syscall_probe_abandon(tracer, tracee);
        ptrace(PTRACE_SETOPTIONS, tracee->tid, 0, PTRACE_O_TRACESYSGOOD);
    }
    /* It fails only for a thread that has been killed, and whose end will be reported. */
    if (ptrace(request, tracee->tid, 0, (void *)(intptr_t)signal) == 0 && request == PTRACE_DETACH)
        tracer_remove(tracer, tracee);
}

/* Returns the signal to deliver. */
static int handle_signal(struct tracer *tracer, struct tracee *tracee, const struct stop *stop)
{
    siginfo_t info;
    if (ptrace(PTRACE_GETSIGINFO, tracee->tid, 0, &info))
        return stop->signal;
    if (tracee->probes && probed_thread_claims(tracee->probes, &info, stop->time))
        return 0;
    syscall_probe_signal(tracer, tracee, &info, stop->time);
    return stop->signal;
}

static bool take_early_stop(struct tracer *tracer, pid_t tid, struct stop *stop)
{
    ARRAY_FOR_EACH(early, &tracer->early_stops) {
        if (early->tid == tid) {
            *stop = *early;
            *early = tracer->early_stops.items[--tracer->early_stops.count];
            return true;
        }
    }
    return false;
}

static void keep_early_stop(struct tracer *tracer, const struct stop *stop)
{
    struct stop superseded;
    take_early_stop(tracer, stop->tid, &superseded);
    ARRAY_PUSH(&tracer->early_stops, *stop);
    tracer_schedule(tracer, stop->time + early_stop_patience);
}

/* Returns a child that the stop has made known, or NULL. */
static struct tracee *handle_stop(struct tracer *tracer, struct tracee *tracee,
                                  const struct stop *stop)
{
    struct tracee *child = NULL;
    int signal = 0;
    tracee->spared = tracee->trap_follows = false;
    tracee->in_vfork = stop->kind == STOP_VFORK;
    switch (stop->kind) {
    case STOP_SYSCALL:
        syscall_probe_stop(tracer, tracee, stop->time);
        break;
    case STOP_SIGNAL:
        signal = handle_signal(tracer, tracee, stop);
        tracee->disturbed = false;
        break;
    case STOP_GROUP:
    case STOP_TRAP:
        syscall_probe_trap(tracer, tracee, stop);
        tracee->disturbed = false;
        break;
    case STOP_SPAWN:
    case STOP_VFORK:
        child = lifecycle_spawn(tracer, tracee, stop->time);
        break;
    case STOP_EXITING:
        child = lifecycle_exiting(tracer, tracee, stop->time);
        break;
    case STOP_GONE:
        lifecycle_gone(tracer, tracee, stop->status);
        return NULL;
    case STOP_EXEC:
    case STOP_VFORK_DONE:
        break;
    }
    /* With no syscall stop to come, an event is the last that we hear of an interrupt. */
    if (stop->kind >= STOP_SPAWN && !tracee->syscall_stops)
        tracee->disturbed = false;
    tracee->has_stopped = true;
    if (tracee->wants_sample && !is_stepping(tracee) && !has_trap_queued(tracee, stop))
        sample_probe_take(tracer, tracee, stop);
    resume(tracer, tracee, stop, signal);
    return child;
}

static void dispatch(struct tracer *tracer, struct stop stop)
{
    struct tracee *tracee =
        stop.kind == STOP_EXEC ? lifecycle_exec(tracer, &stop) : tracer_find(tracer, stop.tid);
    if (!tracee)
        keep_early_stop(tracer, &stop);
    while (tracee) {
        tracee = handle_stop(tracer, tracee, &stop);
        if (tracee && !take_early_stop(tracer, tracee->tid, &stop))
            break;
    }
}

void tracer_handle_stops(struct tracer *tracer, int64_t deadline)
{
    stop_queue_wait(&tracer->queue, deadline, HASH_COUNT(tracer->tracees) != 1);
    ARRAY_FOR_EACH(stop, &tracer->queue.stops)
        dispatch(tracer, *stop);
}

void tracer_expire_early_stops(struct tracer *tracer, int64_t now)
{
    for (size_t i = tracer->early_stops.count; i-- > 0;) {
        if (i >= tracer->early_stops.count)
            continue;
        struct stop stop = tracer->early_stops.items[i];
        if (now < stop.time + early_stop_patience) {
            tracer_schedule(tracer, stop.time + early_stop_patience);
            continue;
        }
        take_early_stop(tracer, stop.tid, &stop);
        if (stop.kind != STOP_GONE && lifecycle_adopt(tracer, stop.tid))
            dispatch(tracer, stop);
    }
}
