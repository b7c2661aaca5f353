#include "sampler/rounds/look.h"

#include "base/clock.h"
#include "format/syscalls.h"
#include "sampler/rounds/missing.h"
#include "sampler/target/live/attach.h"
#include "sampler/target/live/stand_ins.h"

enum { BLOCKED_ATTEMPTS = 6, RENAME_CHECK_PERIOD = 32, MOST_ROUNDS_PUT_OFF = 4 };

enum outcome { DONE, RUNNING, UNSEEN, RAN_MEANWHILE, GONE };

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
    const struct target *process = thread->process->handle;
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
    proc_recall_registers(process, thread->tid, &snapshot->registers);
    stack_plan_copy(&thread->plan, process, snapshot);
    struct heap_plan heap_plan = targets_heap_plan(thread);
    heap_plan_copy(&heap_plan, process, &snapshot->heap);
    const struct lock_holder holder = targets_lock_holder(thread);
    lock_copies_take(&holder, snapshot);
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

    if (proc_lacks_syscall_file(thread->process->handle))
        missing_note_syscall_file(targets);
    snapshot->continues_last = thread->returns_to_call && thread->held_state != 'R';
    snapshot->mark = before;
    snapshot->state = stat.state;
    thread->blocked_at = *position;
    /* It has been woken since, so its state then is known only by what is usual. */
    if (stat.state == 'R')
        snapshot->state = snapshot->syscall == NO_SYSCALL ? 'D' : 'S';
    if (!position->pc) /* a kernel worker of io_uring, or a thread that is exiting */
        snapshot->why_empty = STACK_END_MISSED;
    targets_deliver(&targets->sink, TAKE(snapshot));
    return DONE;
}

/* Our own stop has woken it. Were that taken for work, it would be stopped again and again. */
static bool read_returning(struct targets *targets, struct target_thread *thread)
{
    struct thread_position position;
    if (!thread->returns_to_call ||
        !proc_is_returning(thread->process->handle, thread->tid, &thread->mark, &position))
        return false;
    struct snapshot *snapshot = snapshot_blocked(targets->engine, thread, &position);
    snapshot->state = 'S';
    snapshot->continues_last = thread->held_state != 'R';
    targets_deliver(&targets->sink, snapshot);
    return true;
}

static enum outcome read_unseen(struct targets *targets, struct target_thread *thread)
{
    struct thread_stat stat;
    if (!kept_files_stat(&thread->files, &stat) || thread_state_is_dead(stat.state))
        return GONE;
    targets_name_thread(targets, thread, stat.name);
    if (stat.state == 'R' ||
        (stat.state == 't' && targets_engine_follows(targets, thread->process)))
        return RUNNING;
    thread->unseen_state = stat.state;
    missing_note_syscall_file(targets);
    return UNSEEN;
}

static enum outcome try_without_stop(struct targets *targets, struct target_thread *thread,
                                     int64_t now, bool has_fresh_mark)
{
    enum outcome outcome = RUNNING;
    bool seen_blocked = false;
    for (int attempt = 0; attempt < BLOCKED_ATTEMPTS; attempt++) {
        struct thread_position position;
        bool has_mark =
            (has_fresh_mark && !attempt) || kept_files_run_mark(&thread->files, &thread->mark);
        if (!has_mark || !kept_files_position(&thread->files, &position))
            return GONE;
        if (position.running && read_returning(targets, thread))
            return DONE;
        /* The first look decides, or threads that block briefly would seem to run more. */
        if (position.running && !seen_blocked)
            return RUNNING;
        if (position.running)
            continue;
        if (position.is_unseen)
            return read_unseen(targets, thread);
        seen_blocked = true;
        outcome = read_blocked(targets, thread, &position);
        if (outcome != GONE)
            stop_policy_note_blocked(targets, thread, &position, now);
        if (outcome != RAN_MEANWHILE)
            return outcome;
    }
    return RUNNING;
}

static void check_name(struct targets *targets, struct target_thread *thread)
{
    uint64_t samples = thread->running_samples++;
    struct thread_stat stat;
    bool due = samples % RENAME_CHECK_PERIOD == 0 || (samples & (samples - 1)) == 0;
    if (due && kept_files_stat(&thread->files, &stat))
        targets_name_thread(targets, thread, stat.name);
}

static void request_running(struct targets *targets, struct target_thread *thread, int64_t now,
                            bool shares_cpu)
{
    thread->running_mark = thread->mark;
    if (thread->process->related) {
        targets_deliver_nothing(&targets->sink, thread->tid, STACK_END_NOT_STOPPED);
        return;
    }
    struct capture_request request = {.process = thread->process->handle,
                                      .tid = thread->tid,
                                      .shares_cpu = shares_cpu,
                                      .is_first = !thread->running_samples,
                                      .is_new = targets_is_new(targets, thread),
                                      .heap_plan = targets_heap_plan(thread)};
    stop_policy_decide(targets, thread, now, &request);
    bool is_fair =
        shares_cpu && (thread->evidence != CPU_UNSEEN || !targets->engine->ops->stays_attached);
    thread->may_be_biased = request.may_interrupt && !is_fair;
    const struct lock_holder holder = targets_lock_holder(thread);
    if (!request.may_interrupt)
        request.wants_prompt = lock_copies_prepare(&holder, &thread->locks);
    targets->engine->ops->request(targets->engine, &request);
    if (thread->requested)
        targets_end_hold(targets, thread);
    if (!thread->gone)
        check_name(targets, thread);
}

static void request_unseen(struct targets *targets, struct target_thread *thread, int64_t now)
{
    if (!stop_policy_stops_unseen(targets, thread, thread->unseen_state, now)) {
        targets_deliver_nothing(&targets->sink, thread->tid, STACK_END_NOT_STOPPED);
        return;
    }
    targets->engine->ops->request(targets->engine,
                                  &(struct capture_request){.process = thread->process->handle,
                                                            .tid = thread->tid,
                                                            .may_interrupt = true});
    if (thread->requested)
        targets_end_hold(targets, thread);
}

static void handle_unreadable(struct targets *targets, struct target_thread *thread)
{
    struct thread_stat stat = {.state = 'S'};
    thread->requested = false;
    if (!kept_files_stat(&thread->files, &stat) &&
        !attach_is_hidden(thread->process->pid, thread->tid)) {
        targets_drop_thread(targets, thread);
    } else if (thread_state_is_dead(stat.state)) {
        targets_retire_thread(targets, thread);
    } else { /* it has changed its user, or is in the middle of exec */
        struct snapshot *snapshot =
            snapshot_create(thread->process->pid, thread->tid, thread->process->handle->machine);
        snapshot->state = stat.state;
        snapshot->why_empty = STACK_END_MISSED;
        thread->requested = true;
        targets_deliver(&targets->sink, snapshot);
    }
}

bool look_is_due(const struct targets *targets, const struct target_thread *thread)
{
    return thread->awaits_visit ||
           (!thread->requested && !thread->zombie && thread->counted_to != targets->total &&
            !run_mark_unchanged(&thread->held_mark, &thread->mark));
}

static void begin_look(const struct targets *targets, struct target_thread *thread,
                       enum cpu_evidence evidence)
{
    if (!thread->requested) {
        thread->counted_to = targets->total - targets->round_count;
        thread->seen = thread->seen_waiting = 0;
    }
    thread->requested = true;
    thread->unseen_state = 0;
    thread->locks.count = 0;
    thread->awaits_visit = thread->may_be_biased = false;
    thread->evidence = evidence;
    thread->evidence_count = (uint32_t)(targets->total - thread->counted_to) - thread->seen;
}

static void put_off(struct targets *targets, struct target_thread *thread)
{
    /* What a visit saw holds, or the thread would share in a CPU that another was seen to have. */
    if (thread->evidence != CPU_UNSEEN) {
        thread->seen_waiting += targets_divide_running(targets, thread, thread->evidence_count);
        thread->seen += thread->evidence_count;
    }
    thread->awaits_visit = true;
    targets_end_hold(targets, thread);
}

void look_at_thread(struct targets *targets, struct target_thread *thread, int64_t now)
{
    begin_look(targets, thread, CPU_UNSEEN);
    /* A stale mark costs a second attempt, so it serves only where that is unlikely. */
    bool has_fresh_mark = !thread->last_run || thread->process->warm.count == 1;
    enum outcome outcome = try_without_stop(targets, thread, now, has_fresh_mark);
    if (outcome == RUNNING)
        stop_policy_note_running(targets, thread, now);
    if (outcome == RUNNING && stop_policy_wants_visit(targets, thread, now))
        thread->awaits_visit = true;
    else if (outcome == RUNNING)
        request_running(targets, thread, now, false);
    else if (outcome == UNSEEN)
        request_unseen(targets, thread, now);
    else if (outcome == GONE)
        handle_unreadable(targets, thread);
}

void look_on_visit(struct targets *targets, struct target_thread *thread, bool shares_cpu,
                   enum cpu_evidence evidence)
{
    if (!look_is_due(targets, thread) &&
        !(kept_files_run_mark(&thread->files, &thread->mark) && look_is_due(targets, thread)))
        return;
    int64_t now = clock_monotonic();
    begin_look(targets, thread, evidence);
    enum outcome outcome = try_without_stop(targets, thread, now, false);
    if (outcome == RUNNING && stop_policy_must_wait(targets, thread, now))
        put_off(targets, thread);
    else if (outcome == RUNNING)
        request_running(targets, thread, now, shares_cpu);
    else if (outcome == UNSEEN)
        request_unseen(targets, thread, now);
    else if (outcome == GONE)
        handle_unreadable(targets, thread);
}

bool look_next_round(struct targets *targets, struct target_thread *thread)
{
    if (!look_is_due(targets, thread))
        return true;
    begin_look(targets, thread, CPU_UNSEEN);
    put_off(targets, thread);
    return thread->evidence_count <= (uint64_t)MOST_ROUNDS_PUT_OFF * targets->round_count;
}

void look_for_wakeup(struct targets *targets, struct target_thread *thread)
{
    struct thread_position position;
    struct run_mark mark;
    if (!thread->held_is_blocked_at || !thread->blocked_at.pc || thread->requested ||
        thread->counted_to == targets->total || !kept_files_position(&thread->files, &position) ||
        !position.running)
        return;
    DESTROY(snapshot)
    struct snapshot *snapshot = snapshot_blocked(targets->engine, thread, &thread->blocked_at);
    if (!kept_files_run_mark(&thread->files, &mark) ||
        !run_mark_unchanged(&thread->held_mark, &mark))
        return;
    snapshot->state = 'R';
    snapshot->mark = mark;
    begin_look(targets, thread, CPU_SEEN_WAITING);
    targets_deliver(&targets->sink, TAKE(snapshot));
}

void look_after_request(struct targets *targets, struct target_thread *thread)
{
    if (try_without_stop(targets, thread, clock_monotonic(), false) != DONE)
        targets_deliver_nothing(&targets->sink, thread->tid, STACK_END_MISSED);
}
