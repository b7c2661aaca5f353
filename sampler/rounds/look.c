#include "sampler/rounds/look.h"

#include "base/clock.h"
#include "format/syscalls.h"
#include "sampler/capture/interruption.h"

#define SPARED_FOR (5 * NS_PER_SECOND)
#define RISK_CHECK_INTERVAL NS_PER_SECOND
#define RISK_CHECK_LENGTH (2 * NS_PER_MS)
/* A look older than this is repeated before an interrupt, or the thread could have been blocked for
 * a while, and restarting its call would move its timeout by as much. */
#define FRESH_LOOK (50 * NS_PER_US)
enum { BLOCKED_ATTEMPTS = 6, RENAME_CHECK_PERIOD = 32, FEW_SWITCHES = 3 };

enum outcome { DONE, RUNNING, RAN_MEANWHILE, GONE };

static void note_where_it_blocks(struct target_thread *thread,
                                 const struct thread_position *position, int64_t now)
{
    if (thread->risk.spared_until - now < SPARED_FOR / 2 &&
        interruption_could_cut(thread->process->handle, position))
        thread->risk.spared_until = now + SPARED_FOR;
}

/* A thread in a large transfer is often running in the kernel, where it looks like any other. So
 * now and then, a thread that has been blocking is watched for a moment before it is interrupted.
 */
static void learn_where_it_blocks(struct target_thread *thread, int64_t now)
{
    struct transfer_risk *risk = &thread->risk;
    struct thread_status status;
    risk->next_check = now + RISK_CHECK_INTERVAL;
    if (!proc_read_status(thread->process->handle, thread->tid, &status))
        return;
    bool blocks = status.voluntary_switches > risk->voluntary_switches + FEW_SWITCHES;
    risk->voluntary_switches = status.voluntary_switches;
    for (int64_t end = clock_monotonic() + RISK_CHECK_LENGTH; blocks && clock_monotonic() < end;) {
        struct thread_position position;
        if (!kept_files_position(&thread->files, &position))
            return;
        if (!position.running && position.syscall != NO_SYSCALL) {
            note_where_it_blocks(thread, &position, now);
            return;
        }
        /* It may need this CPU to get anywhere. */
        nanosleep(&(struct timespec){0, 10 * NS_PER_US}, NULL);
    }
}

/* The engine is NULL once the capture thread has ended. */
static int32_t original_syscall(struct engine *engine, const struct target_thread *thread,
                                const struct thread_position *position)
{
    const char *name = syscall_name(thread->process->handle->machine, position->syscall);
    if (!name || strcmp(name, "restart_syscall") != 0)
        return position->syscall;
    int32_t original = engine && engine->ops->current_syscall
                           ? engine->ops->current_syscall(engine, thread->tid)
                           : NO_SYSCALL;
    if (original == NO_SYSCALL && position->sp == thread->stopped_sp)
        original = thread->stopped_syscall;
    return original == NO_SYSCALL ? position->syscall : original;
}

static struct snapshot *snapshot_blocked(struct engine *engine, const struct target_thread *thread,
                                         const struct thread_position *position)
{
    const struct proc_process *process = thread->process->handle;
    const struct machine_info *machine = machine_info(process->machine);
    uint64_t word_mask = UINT64_MAX >> (64 - 8 * machine->word_size);
    struct snapshot *snapshot = snapshot_create(process->pid, thread->tid, process->machine);
    snapshot->blocked = true;
    snapshot->syscall = original_syscall(engine, thread, position);
    registers_set(&snapshot->registers, machine->pc, position->pc);
    registers_set(&snapshot->registers, machine->sp, position->sp);
    if (snapshot->syscall != NO_SYSCALL) {
        registers_set(&snapshot->registers, machine->syscall_number, (uint64_t)snapshot->syscall);
        for (size_t i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
            registers_set(&snapshot->registers, machine->syscall_arguments[i],
                          position->arguments[i] & word_mask);
    }
    stack_plan_copy(&thread->plan, process, snapshot);
    return snapshot;
}

/* thread->mark was read before the position. */
static enum outcome read_blocked(struct targets *targets, struct target_thread *thread,
                                 const struct thread_position *position)
{
    DESTROY(snapshot)
    struct snapshot *snapshot = snapshot_blocked(targets->engine, thread, position);
    struct run_mark before = thread->mark;
    struct thread_stat stat;
    if (!kept_files_run_mark(&thread->files, &thread->mark))
        return GONE;
    if (before.run_count && !run_mark_unchanged(&before, &thread->mark))
        return RAN_MEANWHILE;
    if (thread->first_state == 'S' && run_mark_unchanged(&thread->first_mark, &before))
        stat.state = 'S';
    else if (kept_files_stat(&thread->files, &stat) && !thread_state_is_dead(stat.state))
        targets_name_thread(targets, thread, stat.name);
    else
        return GONE;
    /* To an engine that stays attached, a thread in one of its stops is running. */
    if (stat.state == 't' && targets_engine_follows(targets, thread->process))
        return RUNNING;

    snapshot->mark = before;
    snapshot->state = stat.state;
    /* It has been woken since, so its state then is known only by what is usual. */
    if (stat.state == 'R')
        snapshot->state = snapshot->syscall == NO_SYSCALL ? 'D' : 'S';
    if (!position->pc) /* a kernel worker of io_uring, or a thread that is exiting */
        snapshot->why_empty = STACK_END_MISSED;
    targets_deliver(targets, TAKE(snapshot));
    return DONE;
}

static enum outcome try_without_stop(struct targets *targets, struct target_thread *thread,
                                     int64_t now, int64_t *looked_at)
{
    enum outcome outcome = RUNNING;
    bool seen_blocked = false;
    for (int attempt = 0; attempt < BLOCKED_ATTEMPTS; attempt++) {
        struct thread_position position;
        *looked_at = clock_monotonic();
        if (!kept_files_run_mark(&thread->files, &thread->mark) ||
            !kept_files_position(&thread->files, &position))
            return GONE;
        /* The first look decides, or threads that block briefly would seem to run more. */
        if (position.running && !seen_blocked)
            return RUNNING;
        if (position.running)
            continue;
        seen_blocked = true;
        outcome = read_blocked(targets, thread, &position);
        if (outcome != GONE) {
            note_where_it_blocks(thread, &position, now);
            thread->risk.next_check = now + RISK_CHECK_INTERVAL;
        }
        if (outcome != RAN_MEANWHILE)
            return outcome;
    }
    return RUNNING;
}

static bool may_interrupt(const struct targets *targets, const struct target_thread *thread,
                          int64_t now)
{
    const struct sampling_settings *sampling = &targets->settings->sampling;
    return !sampling->no_stop && sampling->engine != ENGINE_PERF && !thread->process->related &&
           !thread->risk.was_cut && now >= thread->risk.spared_until;
}

static void check_name(struct targets *targets, struct target_thread *thread)
{
    uint64_t samples = thread->running_samples++;
    struct thread_stat stat;
    bool due = samples % RENAME_CHECK_PERIOD == 0 || (samples & (samples - 1)) == 0;
    if (due && kept_files_stat(&thread->files, &stat))
        targets_name_thread(targets, thread, stat.name);
}

static void request_running(struct targets *targets, struct target_thread *thread, int64_t now)
{
    if (thread->process->related) {
        targets_deliver_nothing(targets, thread->tid, STACK_END_NOT_STOPPED);
        return;
    }
    struct capture_request request = {thread->process->handle, thread->tid,
                                      may_interrupt(targets, thread, now)};
    thread->risk.voluntary_switches += request.may_interrupt; /* our stop is one */
    targets->engine->ops->request(targets->engine, &request);
    if (thread->requested)
        targets_end_hold(targets, thread);
    if (!thread->gone)
        check_name(targets, thread);
}

static void handle_unreadable(struct targets *targets, struct target_thread *thread)
{
    struct thread_stat stat;
    thread->requested = false;
    if (!kept_files_stat(&thread->files, &stat)) {
        targets_drop_thread(targets, thread);
    } else if (thread_state_is_dead(stat.state)) {
        targets_retire_thread(targets, thread);
    } else { /* it has changed its user, or is in the middle of exec */
        struct snapshot *snapshot =
            snapshot_create(thread->process->pid, thread->tid, thread->process->handle->machine);
        snapshot->state = stat.state;
        snapshot->why_empty = STACK_END_MISSED;
        thread->requested = true;
        targets_deliver(targets, snapshot);
    }
}

void look_at_thread(struct targets *targets, struct target_thread *thread, int64_t now)
{
    thread->requested = true;
    thread->counted_to = targets->total - targets->round_count;
    int64_t looked_at;
    enum outcome outcome = try_without_stop(targets, thread, now, &looked_at);
    if (outcome == RUNNING && may_interrupt(targets, thread, now)) {
        if (now >= thread->risk.next_check && !targets->engine->ops->stays_attached)
            learn_where_it_blocks(thread, now);
        if (clock_monotonic() - looked_at > FRESH_LOOK)
            outcome = try_without_stop(targets, thread, now, &looked_at);
    }
    if (outcome == RUNNING)
        request_running(targets, thread, now);
    else if (outcome == GONE)
        handle_unreadable(targets, thread);
}

void look_after_request(struct targets *targets, struct target_thread *thread)
{
    int64_t looked_at;
    if (try_without_stop(targets, thread, clock_monotonic(), &looked_at) != DONE)
        targets_deliver_nothing(targets, thread->tid, STACK_END_MISSED);
}
