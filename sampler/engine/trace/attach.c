/* Taking hold of the targets, and letting them go. Neither wakes a thread that need not be. */
#include "base/intern.h"
#include "sampler/engine/interruption.h"
#include "sampler/engine/trace/syscall_probe.h"

#include <linux/kcmp.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

static const int64_t settle_limit = 5 * NS_PER_SECOND, settle_step = 20 * NS_PER_MS;
static const int64_t spared_poll = 2 * NS_PER_MS, spared_patience = NS_PER_SECOND;
/* A wait that it has begun since the last look is prolonged by at most this. */
static const int64_t spared_sleep_poll = 10 * NS_PER_MS;

enum {
    SEIZE_OPTIONS = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
                    PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACEEXEC |
                    PTRACE_O_TRACEEXIT,
};

static bool read_position(const struct tracee *tracee, struct thread_position *position)
{
    return tracee->process->proc &&
           target_read_position(tracee->process->proc, tracee->tid, position);
}

static bool is_in_syscall(const struct thread_position *position)
{
    return !position->running && position->syscall != NO_SYSCALL;
}

/* Such a thread can be neither at a breakpoint nor about to make a child unseen. */
static bool is_safely_blocked(const struct tracee *tracee)
{
    struct thread_position position;
    return tracee->in_vfork || (read_position(tracee, &position) && is_in_syscall(&position) &&
                                !syscall_spawns(tracee->process->proc->machine, position.syscall));
}

/* In D state, an interrupt waits for as long as the call does. */
static bool cannot_stop(const struct tracee *tracee)
{
    struct thread_position position;
    struct thread_stat stat;
    return !read_position(tracee, &position) ||
           !target_read_stat(tracee->process->proc, tracee->tid, &stat) || stat.state == 'Z' ||
           (stat.state == 'D' && is_in_syscall(&position));
}

static bool is_settled(const struct tracer *tracer, const struct tracee *tracee, bool patient)
{
    bool awaited = tracee->disturbed || tracee->trap_follows ||
                   (tracer->leaving && tracee->probes && probed_thread_owes_trap(tracee->probes));
    return tracee->exiting || tracee->released || !awaited || (!patient && cannot_stop(tracee));
}

static bool all_are_settled(const struct tracer *tracer, bool patient)
{
    for (const struct tracee *tracee = tracer->tracees; tracee; tracee = tracee->hh.next)
        if (!is_settled(tracer, tracee, patient))
            return false;
    return true;
}

/* Handles stops until every interrupt has had its effect. */
static void settle(struct tracer *tracer)
{
    int64_t start = clock_monotonic(), deadline = 0;
    for (;;) {
        tracer->queue.woken = false;
        tracer_handle_stops(tracer, deadline);
        int64_t now = clock_monotonic();
        if (now > start + settle_limit || all_are_settled(tracer, now < start + settle_step))
            return;
        deadline = now + settle_step;
    }
}

/* A number that grows when the thread may have left its transfer. The kernel counts finished
 * writes, but not sends. */
static uint64_t read_progress(const struct tracee *tracee)
{
    const struct target *proc = tracee->process->proc;
    const char *name = tracee->call.kind->name;
    CLEANUP(buffer_deinit) struct buffer io = {0};
    const char *writes =
        name && strstr(name, "write") && proc_read_thread_file(proc, tracee->tid, "io", &io)
            ? strstr(io.data, "syscw:")
            : NULL;
    if (writes)
        return strtoull(writes + strlen("syscw:"), NULL, 10);
    struct run_mark mark = {0};
    target_read_run_mark(proc, tracee->tid, &mark);
    return mark.run_count;
}

static void spare(struct tracer *tracer, struct tracee *tracee)
{
    tracee->spared = true;
    tracee->spared_progress = read_progress(tracee);
    tracer_schedule(tracer, 0);
    pipeline_post_note(tracer->host.pipeline, "late-trace", tracee->tid, 1, true,
                       "thread %d is in a large blocking transfer, which attaching would cut "
                       "short; its syscalls are traced only from when it is next seen outside one",
                       tracee->tid);
}

static void spare_sleep(struct tracer *tracer, struct tracee *tracee)
{
    tracee->spared = tracee->spared_sleep = true;
    tracee->spared_progress = read_progress(tracee);
    tracer_schedule(tracer, 0);
    pipeline_post_note(tracer->host.pipeline, "late-trace", tracee->tid, 1,
                       !tracer->warned_spared_sleep,
                       "thread %d is in a timed wait under a seccomp filter, where attaching would "
                       "prolong the wait or kill it; its syscalls are traced from when it wakes",
                       tracee->tid);
    tracer->warned_spared_sleep = true;
}

static bool could_cut(const struct tracee *tracee, const struct thread_position *position)
{
    return interruption_assess_for_tracer(tracee->process->proc, position) == RISK_OF_CUT;
}

static void begin_tracing(struct tracer *tracer, struct tracee *tracee)
{
    struct thread_position position;
    if (!tracer_traces_syscalls(tracer)) {
        if (!is_safely_blocked(tracee))
            tracee_interrupt(tracee);
        return;
    }
    if (read_position(tracee, &position) && is_in_syscall(&position)) {
        syscall_probe_found_in_call(tracer, tracee, &position);
        if (could_cut(tracee, &position))
            spare(tracer, tracee);
        else if (interruption_would_prolong(tracee->process->proc, tracee->tid, &position))
            spare_sleep(tracer, tracee);
    }
    if (!tracee->spared)
        tracee_interrupt(tracee);
}

/* A thread that hangs in a large transfer is left there. One that streams has a second in which to
 * be seen outside of one: it could not be traced at all otherwise. */
void tracer_attend_spared(struct tracer *tracer, struct tracee *tracee, int64_t now)
{
    struct thread_position position;
    if (tracee->spared_sleep && read_progress(tracee) == tracee->spared_progress) {
        tracer_schedule(tracer, now + spared_sleep_poll);
        return;
    }
    if (!read_position(tracee, &position))
        return;
    if (!tracee->spared_until && read_progress(tracee) != tracee->spared_progress)
        tracee->spared_until = now + spared_patience;

    bool is_at_risk = position.running ? !tracee->spared_sleep : could_cut(tracee, &position);
    if (is_at_risk && (!tracee->spared_until || now < tracee->spared_until)) {
        tracer_schedule(tracer, now + spared_poll);
        return;
    }
    syscall_probe_abandon(tracer, tracee);
    if (is_in_syscall(&position))
        syscall_probe_found_in_call(tracer, tracee, &position);
    tracee_interrupt(tracee);
}

/* NULL for a thread that is ending, or is ours already as the child of one that we hold. */
static struct error *explain_refusal(pid_t tid, int cause)
{
    struct thread_status status;
    struct thread_stat stat;
    if (cause == ESRCH || !proc_read_status_of(tid, &status) || !proc_read_stat_of(tid, &stat) ||
        stat.state == 'Z' || stat.state == 'X' || status.tracer == gettid())
        return NULL;
    if (!status.tracer)
        return error_from_errno(cause, "cannot attach to thread %d", tid);
    return error_create("cannot trace thread %d: it is already traced by %s (%d)", tid,
                        proc_read_stat_of(status.tracer, &stat) ? stat.name : "another process",
                        status.tracer);
}

static struct error *seize_new_threads(struct tracer *tracer, pid_t pid, bool is_target,
                                       bool *found)
{
    DESTROY(target) struct target *proc = NULL;
    CLEANUP_ARRAY struct id_array tids = {0};
    CLEANUP_ARRAY ARRAY(struct tracee *) seized = {0};
    DESTROY(error) struct error *error = live_target_open(pid, &proc);
    if (error)
        return error->errno_value == ENOENT || error->errno_value == ESRCH ? NULL : TAKE(error);
    target_list_threads(proc, &tids);
    ARRAY_FOR_EACH(tid, &tids) {
        if (tracer_find(tracer, *tid))
            continue;
        if (ptrace(PTRACE_SEIZE, *tid, 0, SEIZE_OPTIONS)) {
            TRY(explain_refusal(*tid, errno));
            continue;
        }
        struct traced_process *process = tracer_find_process(tracer, pid);
        if (!process) {
            process = tracer_add_process(tracer, pid, is_target);
            process->before_exec = tracer->host.launched && pid == tracer->host.pids[0];
        }
        ARRAY_PUSH(&seized, tracer_add(tracer, process, *tid));
        *found = true;
    }
    /* A signal for a stopped thread wakes another, which should be ours by then. */
    ARRAY_FOR_EACH(tracee, &seized)
        begin_tracing(tracer, *tracee);
    return NULL;
}

static bool is_psample(pid_t pid)
{
    return pid == getpid() || pid == getppid();
}

static bool share_memory(pid_t one, pid_t other)
{
    return syscall(SYS_kcmp, one, other, KCMP_VM, 0, 0) == 0;
}

/* Threads that are seized meanwhile join the end of the list, and so this reaches all descendants.
 * One that cannot be traced is no reason to give up on the others. */
static void seize_children(struct tracer *tracer, struct interner *refused, bool *found)
{
    bool follows = tracer->host.settings->targets.follow_children;
    for (const struct tracee *tracee = tracer->tracees; tracee; tracee = tracee->hh.next) {
        CLEANUP_ARRAY struct id_array children = {0};
        if (tracee->process->proc)
            proc_list_children(tracee->process->proc, tracee->tid, &children);
        ARRAY_FOR_EACH(pid, &children) {
            if (!(follows || share_memory(tracee->tid, *pid)) || is_psample(*pid) ||
                intern_find(refused, pid, sizeof *pid) != INTERN_NONE)
                continue;
            DESTROY(error) struct error *error = seize_new_threads(tracer, *pid, follows, found);
            if (!error)
                continue;
            intern(refused, pid, sizeof *pid, NULL);
            pipeline_post_note(tracer->host.pipeline, "not-traced", *pid, 1, true, "%s",
                               error->message);
        }
    }
}

/* A child of vfork runs its parent's very code, breakpoints included. Parents come first. */
static void place_first_probes(struct tracer *tracer)
{
    for (struct traced_process *process = tracer->processes; process; process = process->hh.next) {
        struct traced_process *owner = tracer->processes;
        while (owner != process && !(owner->space && share_memory(owner->pid, process->pid)))
            owner = owner->hh.next;
        if (owner == process)
            tracer_place_probes(tracer, process);
        else
            tracer_give_space(
                tracer, process,
                probed_space_inherit(owner->space, process->proc, true, process->is_target));
    }
}

struct error *tracer_attach(struct tracer *tracer)
{
    CLEANUP(interner_deinit) struct interner refused = {0};
    /* A thread that is not yet ours may be making another. */
    for (bool found = true; found;) {
        found = false;
        for (size_t i = 0; i < tracer->host.pid_count; i++)
            TRY(seize_new_threads(tracer, tracer->host.pids[i], true, &found));
        if (tracer->host.settings->targets.follow_children || tracer->functions)
            seize_children(tracer, &refused, &found);
        if (found)
            settle(tracer);
    }
    tracer->probing = tracer->functions != NULL;
    if (tracer->probing)
        place_first_probes(tracer);
    return NULL;
}

/* The end of our thread releases the others as they are. That is harmless unless one has hit a
 * breakpoint, or has stopped on its way into a syscall. */
static bool must_stop_to_leave(const struct tracee *tracee)
{
    if (tracee->exiting || tracee->released || tracee->disturbed || tracee->trap_follows)
        return false;
    const struct traced_syscall *call = &tracee->call;
    if (tracee->syscall_stops && call->phase != PHASE_INSIDE)
        return true;
    if (tracee->syscall_stops && !syscall_spawns(call->machine, call->number))
        return false;
    return tracee->probes && probed_thread_can_trap(tracee->probes) && !is_safely_blocked(tracee);
}

void tracer_detach(struct tracer *tracer)
{
    tracer->leaving = true;
    tracer->probing = false;
    if (tracer->functions)
        function_tracer_withdraw(tracer->functions);
    /* Uprobes are slow to close, and stops must still be served after that. */
    for (struct tracee *tracee = tracer->tracees; tracee; tracee = tracee->hh.next)
        if (tracee->probes && !probed_thread_can_trap(tracee->probes))
            probed_thread_destroy(TAKE(tracee->probes), CALL_UNFINISHED);
    settle(tracer);
    for (struct tracee *tracee = tracer->tracees; tracee; tracee = tracee->hh.next)
        if (must_stop_to_leave(tracee))
            tracee_interrupt(tracee);
    settle(tracer);
    while (tracer->tracees)
        tracer_remove(tracer, tracer->tracees);
}
