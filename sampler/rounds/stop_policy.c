#include "sampler/rounds/stop_policy.h"

#include "base/clock.h"
#include "format/syscalls.h"
#include "sampler/common/syscall_row.h"
#include "sampler/rounds/missing.h"
#include "sampler/target/live/full_pipes.h"

#include <sys/param.h>

#define SPARED_FOR (5 * NS_PER_SECOND)
#define WATCH_INTERVAL NS_PER_SECOND
#define WATCH_LENGTH (2 * NS_PER_MS)
#define COUNT_INTERVAL (20 * NS_PER_MS)
#define CONFIRM_INTERVAL (100 * NS_PER_MS)
enum {
    FEW_SWITCHES = 3,
    FIRST_SAMPLES = 100,
    FIRST_STOPS = 8,
    SAMPLES_PER_COUNT = 12,
    VISITS_AFTER_CALL = 300,
    PERF_STACK_SIZE = 56 << 10
};
/* In ticks of 10 ms. */
enum { SHORTEST_COUNT = 3, LONGEST_COUNT = 50, TICKS_PER_SYSTEM_TICK = 16, TICKS_PER_CALL = 4 };

bool stop_policy_allows_stops(const struct targets *targets)
{
    const struct sampling_settings *sampling = &targets->settings->sampling;
    return !sampling->no_stop && sampling->engine != ENGINE_PERF;
}

static bool may_ever_stop(const struct targets *targets, const struct target_thread *thread)
{
    return stop_policy_allows_stops(targets) && !thread->process->related;
}

static bool may_be_in_large_write(struct targets *targets, struct target_process *process,
                                  int64_t now)
{
    if (targets->settings->sampling.engine == ENGINE_PTRACE || now < process->next_pipe_check)
        return process->has_full_pipe;
    int32_t fd = proc_find_full_pipe(process->handle);
    if (fd >= 0)
        missing_note_full_pipe(targets, process->pid, fd);
    process->next_pipe_check = clock_monotonic() + CONFIRM_INTERVAL;
    return process->has_full_pipe = fd >= 0;
}

/* In state D it would not stop, and in state t it has another tracer. */
bool stop_policy_stops_unseen(struct targets *targets, struct target_thread *thread, char state,
                              int64_t now)
{
    bool stops = may_ever_stop(targets, thread) && (state == 'S' || state == 'T') &&
                 thread->process->handle->machine != MACHINE_UNKNOWN && !thread->process->was_cut &&
                 now >= thread->policy.spared_until &&
                 !may_be_in_large_write(targets, thread->process, now);
    thread->policy.stops += stops;
    return stops;
}

static bool is_read_by_perf(const struct targets *targets, const struct target_thread *thread)
{
    return targets->settings->sampling.prefers_perf && !thread->policy.lacks_perf;
}

static void count_activity(struct target_thread *thread)
{
    struct stop_policy *policy = &thread->policy;
    const struct target *process = thread->process->handle;
    struct thread_stat stat;
    struct thread_status status;
    if (!kept_files_stat(&thread->files, &stat) ||
        !target_read_status(process, thread->tid, &status))
        return;
    struct activity_counts counts = {stat.user_ticks, stat.system_ticks,
                                     status.voluntary_switches - policy->stops +
                                         proc_count_transfers(process, thread->tid)};
    int64_t user = (int64_t)(counts.user_ticks - policy->counted.user_ticks),
            system = (int64_t)(counts.system_ticks - policy->counted.system_ticks),
            calls = (int64_t)(counts.calls - policy->counted.calls);
    /* One tick in the kernel, or one switch, can be our own doing. */
    bool is_quiet = (system - policy->computes) * TICKS_PER_SYSTEM_TICK <= user &&
                    (calls - policy->computes) * TICKS_PER_CALL <= user;
    policy->computes = is_quiet && (policy->computes || user >= SHORTEST_COUNT);
    if (!is_quiet || user >= LONGEST_COUNT)
        policy->counted = counts;
}

static bool is_seen_to_compute(struct target_thread *thread, int64_t now)
{
    struct stop_policy *policy = &thread->policy;
    if (now >= policy->next_count) {
        count_activity(thread);
        policy->next_count = now + (policy->computes ? CONFIRM_INTERVAL : COUNT_INTERVAL);
    }
    return policy->computes;
}

static bool needs_stop(const struct targets *targets, const struct target_thread *thread)
{
    enum stack_fit fit = thread->policy.fit;
    return may_ever_stop(targets, thread) &&
           (!is_read_by_perf(targets, thread) || fit == FIT_DOUBTED || fit == FIT_NEVER);
}

static bool wants_stop(const struct targets *targets, struct target_thread *thread, int64_t now)
{
    if (!needs_stop(targets, thread) || now < thread->policy.spared_until)
        return false;
    bool must_compute = thread->process->was_cut ||
                        (is_read_by_perf(targets, thread) && !targets->sees_kernel_stacks);
    return !must_compute || is_seen_to_compute(thread, now);
}

/* A visit makes the pause several times as long, and gains nothing where there are no syscalls. */
bool stop_policy_wants_visit(const struct targets *targets, struct target_thread *thread,
                             int64_t now)
{
    return wants_stop(targets, thread, now) &&
           (is_read_by_perf(targets, thread) || targets->engine->ops->stays_attached ||
            thread->policy.stops < thread->policy.visited_until ||
            !is_seen_to_compute(thread, now));
}

void stop_policy_note_stop_in_call(struct stop_policy *policy)
{
    policy->visited_until = policy->stops + VISITS_AFTER_CALL;
}

/* A call that is safe whatever its arguments counts as none. Reading the kernel's stack is slow,
 * and we may have lost the CPU meanwhile. */
static enum kernel_position locate_in_kernel(struct target_thread *thread)
{
    char call[CALL_NAME_SIZE];
    enum kernel_position position =
        proc_read_kernel_position(thread->process->handle, thread->tid, call);
    if (position == KERNEL_POSITION_IN_CALL &&
        reaction_is_always_safe(syscall_row_named(call)->reaction))
        position = KERNEL_POSITION_OUTSIDE_CALLS;
    struct run_mark mark;
    return kept_files_run_mark(&thread->files, &mark) && run_mark_unchanged(&thread->mark, &mark)
               ? position
               : KERNEL_POSITION_UNKNOWN;
}

void stop_policy_decide(const struct targets *targets, struct target_thread *thread, int64_t now,
                        struct capture_request *request)
{
    request->may_interrupt = wants_stop(targets, thread, now);
    if (request->may_interrupt && is_read_by_perf(targets, thread)) {
        enum kernel_position position = request->shares_cpu && targets->sees_kernel_stacks
                                            ? locate_in_kernel(thread)
                                            : KERNEL_POSITION_UNKNOWN;
        request->is_in_call =
            position == KERNEL_POSITION_IN_CALL && thread->evidence == CPU_SEEN_ON;
        request->may_interrupt = position == KERNEL_POSITION_UNKNOWN
                                     ? is_seen_to_compute(thread, now)
                                     : position == KERNEL_POSITION_OUTSIDE_CALLS;
    }
    if (request->may_interrupt) {
        thread->policy.stops++;
        thread->process->stops++;
        thread->process->last_stopped = thread->tid;
        thread->process->last_stopped_in = targets->total;
    }
}

bool stop_policy_must_wait(struct targets *targets, struct target_thread *thread, int64_t now)
{
    if (thread->process->stops >= FIRST_STOPS || is_read_by_perf(targets, thread) ||
        targets->engine->ops->stays_attached)
        return false;
    const struct target_thread *other = targets_thread(targets, thread->process->last_stopped);
    if (!other || other == thread || !other->requested || other->awaits_visit)
        return false;
    /* On a crowded machine, each stop can take seconds to come. */
    if (thread->process->last_stopped_in != targets->total)
        thread->process->stops = FIRST_STOPS;
    return thread->process->stops < FIRST_STOPS && wants_stop(targets, thread, now) &&
           !is_seen_to_compute(thread, now);
}

static void assess(struct target_thread *thread, const struct thread_position *position,
                   int64_t now)
{
    struct stop_policy *policy = &thread->policy;
    if (position->pc && policy->spared_until - now < SPARED_FOR / 2 &&
        interruption_assess(thread->process->handle, position) != RISK_NONE)
        policy->spared_until = now + SPARED_FOR;
}

void stop_policy_note_blocked(const struct targets *targets, struct target_thread *thread,
                              const struct thread_position *position, int64_t now)
{
    /* Most threads that have not run yet never will. */
    if (!needs_stop(targets, thread) || !thread->last_run)
        return;
    thread->policy.next_watch = now + WATCH_INTERVAL;
    assess(thread, position, now);
}

void stop_policy_watch(const struct targets *targets, struct target_thread *thread, int64_t now)
{
    struct stop_policy *policy = &thread->policy;
    struct thread_status status;
    if (now < policy->next_watch || targets->engine->ops->stays_attached)
        return;
    if (!policy->next_watch)
        assess(thread, &thread->blocked_at, now);
    policy->next_watch = now + WATCH_INTERVAL;
    if (!target_read_status(thread->process->handle, thread->tid, &status))
        return;
    bool blocks =
        status.voluntary_switches > policy->voluntary_switches + policy->stops + FEW_SWITCHES;
    policy->voluntary_switches = status.voluntary_switches - policy->stops;
    for (int64_t end = clock_monotonic() + WATCH_LENGTH; blocks && clock_monotonic() < end;) {
        struct thread_position position;
        if (!kept_files_position(&thread->files, &position))
            return;
        if (!position.running && position.syscall != NO_SYSCALL) {
            assess(thread, &position, now);
            return;
        }
        /* It may need this CPU to get anywhere. */
        nanosleep(&(struct timespec){0, 10 * NS_PER_US}, NULL);
    }
}

void stop_policy_note_running(const struct targets *targets, struct target_thread *thread,
                              int64_t now)
{
    struct stop_policy *policy = &thread->policy;
    /* Counting is costly, and one that has been seen to block is unlikely to only compute. */
    bool is_due = thread->running_samples < FIRST_SAMPLES &&
                  (!thread->blocked_at.pc || thread->running_samples % SAMPLES_PER_COUNT == 0);
    if (policy->fit == FIT_ASSUMED && !policy->stops && is_due && may_ever_stop(targets, thread) &&
        is_read_by_perf(targets, thread) && is_seen_to_compute(thread, now))
        policy->fit = FIT_DOUBTED;
}

void stop_policy_learn(struct target_thread *thread, const struct unwind_outcome *outcome)
{
    struct stop_policy *policy = &thread->policy;
    bool is_too_large = outcome->whole
                            ? outcome->reach - outcome->sp > PERF_STACK_SIZE && outcome->reach
                            : outcome->missing_address != 0;
    /* A perf event's sample is too old for a process that keeps swapping its libraries. */
    if (outcome->was_running && (is_too_large || outcome->wants_listings))
        policy->fit = FIT_NEVER;
    else if (outcome->was_stopped && policy->fit == FIT_DOUBTED)
        policy->fit =
            thread->plan.anchor - outcome->sp <= PERF_STACK_SIZE ? FIT_ASSUMED : FIT_CONFIRMED;
}

static bool retry(struct targets *targets, struct target_thread *thread)
{
    thread->awaits_visit = thread->requested && wants_stop(targets, thread, clock_monotonic());
    return thread->awaits_visit;
}

bool targets_retry_with_stop(struct engine_sink *sink, const struct snapshot *snapshot,
                             bool copy_is_full)
{
    struct targets *targets = targets_of(sink);
    struct target_thread *thread = targets_thread(targets, snapshot->tid);
    if (!thread || !is_read_by_perf(targets, thread) || needs_stop(targets, thread) ||
        !snapshot->copy_count)
        return false;
    const struct stack_copy *copy = snapshot->copies;
    uint64_t anchor = thread->plan.anchor, interrupted_sp;
    if (anchor && anchor - copy->address <= copy->size)
        return false;
    if (arch_of(snapshot->machine)
            ->interrupted_sp(snapshot->machine, copy, copy->address, &interrupted_sp))
        thread->policy.fit = FIT_NEVER;
    else if (thread->policy.fit == FIT_ASSUMED && (anchor || copy_is_full))
        thread->policy.fit = FIT_DOUBTED;
    else
        return false;
    return retry(targets, thread);
}

bool targets_retry_without_perf(struct engine_sink *sink, pid_t tid)
{
    struct targets *targets = targets_of(sink);
    struct target_thread *thread = targets_thread(targets, tid);
    if (!thread || !is_read_by_perf(targets, thread))
        return false;
    thread->policy.lacks_perf = true;
    return retry(targets, thread);
}

void targets_notice_effect(struct engine_sink *sink, pid_t tid, int32_t syscall,
                           enum interruption_effect effect)
{
    struct targets *targets = targets_of(sink);
    struct target_thread *thread = targets_thread(targets, tid);
    if (thread && effect == EFFECT_NONE_THIS_TIME)
        thread->policy.spared_until =
            MAX(thread->policy.spared_until, clock_monotonic() + SPARED_FOR);
    if (effect != EFFECT_MAY_HAVE_CUT)
        return;
    const char *name = thread ? syscall_name(thread->process->handle->machine, syscall) : NULL;
    if (thread) {
        thread->policy.spared_until = INT64_MAX;
        thread->process->was_cut = true;
    }
    pipeline_post_note(
        targets->pipeline, "short-count", tid, 1, targets->short_counts++ == 0,
        "a stop may have given thread %d %s from %s; from now on only "
        "threads of its process that compute are interrupted. --no-stop never interrupts "
        "any thread",
        tid, syscall_row_named(name)->reaction == FAILS ? "EINTR" : "a short count",
        name ? name : "a syscall");
}
