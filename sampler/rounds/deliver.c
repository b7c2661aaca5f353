/* From an engine's answer to a sample in the pipeline. */
#include "sampler/rounds/targets.h"

#include "base/clock.h"
#include "sampler/record/pipeline_queue.h"
#include "sampler/rounds/missing.h"
#include "sampler/target/live/attach.h"
#include "sampler/target/live/stand_ins.h"

/* A new process may be gone, or a library unloaded, before the recording thread gets to look, so
 * its code is listed here. The thread may be held: a slow listing is not repeated. */
static void set_time_and_list_code(struct targets *targets, struct target_process *process,
                                   struct snapshot *snapshot)
{
    const int64_t slow_listing = 500 * NS_PER_US;
    snapshot->time = clock_unix();
    if (!process->early_listings)
        return;
    struct listing *mappings = listing_create(process->handle);
    process->early_listings =
        clock_unix() - snapshot->time > slow_listing ? 0 : process->early_listings - 1;
    if (!mappings)
        return;
    mappings->time = snapshot->time;
    pipeline_post_item(targets->pipeline,
                       &(struct queue_item){ITEM_LISTING, .listing = {process->pid, mappings}});
}

static void check_for_denial(struct targets *targets, struct target_process *process,
                             struct snapshot *snapshot)
{
    if (!proc_thread_denies_access(process->handle, snapshot->tid) &&
        !attach_is_hidden(process->pid, snapshot->tid))
        return;
    snapshot->why_empty = STACK_END_DENIED;
    if (process->denial_noted)
        return;
    process->denial_noted = true;
    CLEANUP_FREE char *text = attach_explain_loss(process->handle, snapshot->tid);
    pipeline_post_note(targets->pipeline, "access-lost", process->pid, 1, process->root, "%s",
                       text);
}

uint32_t targets_divide_running(const struct targets *targets, struct target_thread *thread,
                                uint32_t count)
{
    struct cpu_claim claim = {
        .evidence = thread->evidence,
        .count = count,
        .round_count = thread->evidence_count,
        .interval = targets->settings->sampling.interval,
        .is_traced = targets_engine_follows(targets, thread->process),
        .ticks_may_end = targets->ticks_may_end,
    };
    return cpu_account_divide(&thread->account, &claim);
}

static void divide_running_time(struct targets *targets, struct target_thread *thread,
                                struct snapshot *snapshot)
{
    snapshot->waiting = thread->seen_waiting +
                        targets_divide_running(targets, thread, snapshot->count - thread->seen);
    /* On a crowded machine most threads are where they were a round ago. A later mark than the
     * request's could be that of a thread which has since gone to sleep. */
    if (!snapshot->mark.run_count && cpu_account_mostly_waits(&thread->account))
        snapshot->mark = thread->running_mark;
    if (thread->process->related)
        return;
    uint32_t on_cpu = snapshot->count - snapshot->waiting;
    targets->cpu.on_cpu += on_cpu;
    targets->cpu.waiting += snapshot->waiting;
    if (snapshot->blocked || snapshot->syscall == NO_SYSCALL)
        return;
    stop_policy_note_stop_in_call(&thread->policy);
    targets->cpu.biased += thread->may_be_biased ? on_cpu : 0;
}

static void deliver_prompt(struct targets *targets, const struct target_thread *thread,
                           struct snapshot *snapshot)
{
    const struct lock_holder holder = targets_lock_holder(thread);
    snapshot->time = clock_unix();
    if (lock_copies_confirm(&holder, &thread->locks, snapshot))
        pipeline_post_sample(targets->pipeline, snapshot);
    else
        snapshot_destroy(snapshot);
}

void targets_deliver(struct engine_sink *sink, struct snapshot *snapshot)
{
    struct targets *targets = targets_of(sink);
    struct target_thread *thread = targets_thread(targets, snapshot->tid);
    if (thread && snapshot->is_prompt) {
        deliver_prompt(targets, thread, snapshot);
        return;
    }
    if (!thread || !thread->requested) {
        snapshot_destroy(snapshot);
        return;
    }
    if (!snapshot->locks.time)
        snapshot->locks = thread->locks;
    if (!snapshot->time)
        set_time_and_list_code(targets, thread->process, snapshot);
    snapshot->clock_offset = thread->process->handle->clock_offset;
    snapshot->count = (uint32_t)(targets->total - thread->counted_to);
    if (!snapshot->state)
        snapshot->state = 'R';
    /* After an exec that we have yet to notice, its addresses would get the old program's names. */
    if (snapshot->copy_count && !snapshot->copies[0].size &&
        !target_is_current(thread->process->handle))
        snapshot->why_empty = STACK_END_MISSED;
    if (snapshot->why_empty == STACK_END_MISSED)
        check_for_denial(targets, thread->process, snapshot);
    if (snapshot->state == 'R')
        divide_running_time(targets, thread, snapshot);
    thread->counted_to = targets->total;
    thread->requested = thread->awaits_visit = false;
    thread->held_mark = snapshot->mark;
    thread->held_state = snapshot->state;
    thread->held_is_blocked_at = snapshot->blocked && snapshot->state != 'R';
    thread->returns_to_call &= !snapshot->blocked || !snapshot->mark.run_count;
    thread->unseen_state = 0;
    missing_note(targets, thread, snapshot);
    pipeline_post_sample(targets->pipeline, snapshot);
}

static struct snapshot *create_snapshot(const struct target_thread *thread)
{
    return snapshot_create(thread->process->pid, thread->tid, thread->process->handle->machine);
}

void targets_deliver_nothing(struct engine_sink *sink, pid_t tid, enum stack_end why)
{
    struct targets *targets = targets_of(sink);
    const struct target_thread *thread = targets_thread(targets, tid);
    if (!thread)
        return;
    struct snapshot *snapshot = create_snapshot(thread);
    snapshot->why_empty = why;
    if (thread->unseen_state) {
        snapshot->blocked = true;
        snapshot->state = thread->unseen_state;
        snapshot->mark = why == STACK_END_MISSED ? snapshot->mark : thread->mark;
    }
    if (why == STACK_END_NOT_STOPPED || why == STACK_END_OTHER_TRACER) {
        struct heap_plan heap_plan = targets_heap_plan(thread);
        heap_plan_copy_running(&heap_plan, thread->process->handle, &snapshot->heap);
    }
    targets_deliver(&targets->sink, snapshot);
}

void targets_copy_stack(struct engine_sink *sink, struct snapshot *snapshot)
{
    struct targets *targets = targets_of(sink);
    struct target_thread *thread = targets_thread(targets, snapshot->tid);
    if (!thread)
        return;
    if (snapshot->thread_pointer && (thread->tid != thread->process->pid || !thread->plan.anchor))
        thread->plan.anchor = snapshot->thread_pointer;
    stack_plan_copy(&thread->plan, thread->process->handle, snapshot);
    if (thread->requested) {
        struct heap_plan heap_plan = targets_heap_plan(thread);
        heap_plan_copy(&heap_plan, thread->process->handle, &snapshot->heap);
        const struct lock_holder holder = targets_lock_holder(thread);
        lock_copies_take(&holder, snapshot);
        set_time_and_list_code(targets, thread->process, snapshot);
    }
    thread->stopped_syscall = snapshot->syscall;
    thread->stopped_sp = snapshot->registers.value[machine_info(snapshot->machine)->sp];
    /* On a crowded machine, a thread that was interrupted again before it got a CPU back would
     * never get anywhere. With this mark its sample is held until it has. */
    if (thread->requested && !kept_files_run_mark(&thread->files, &snapshot->mark))
        snapshot->mark = (struct run_mark){0};
}

/* The kernel restarts it, or interruption_hide has. */
static bool goes_back_to_call(const struct stopped_registers *stopped)
{
    if (stopped->forgotten == CALL_IS_REWOUND)
        return true;
    return stopped->syscall != NO_SYSCALL &&
           (stopped->result == -EINTR ||
            (stopped->result <= -ERESTARTSYS && stopped->result >= -ERESTART_RESTARTBLOCK));
}

/* With no syscall file, this stop must serve for as long as the thread stays in its call. */
static void keep_call(struct target_thread *thread, const struct stopped_registers *stopped,
                      struct snapshot *snapshot)
{
    const struct target *process = thread->process->handle;
    struct thread_position position =
        thread_position_of(stopped->machine, &stopped->registers, stopped->syscall);
    proc_recall_restarted(process, thread->tid, &position);
    bool goes_back = goes_back_to_call(stopped) || thread->unseen_state == 'T';
    if (goes_back)
        proc_keep_call(process, thread->tid, &position, &stopped->registers,
                       interruption_is_unseen(process, thread->tid, &position));
    thread->returns_to_call = goes_back;
    snapshot->syscall = position.syscall;
    /* An engine that has seen it enter the call answers with no stop. */
    bool has_run = !run_mark_unchanged(&thread->mark, &snapshot->mark);
    if (!thread->unseen_state || (has_run && !goes_back))
        return;
    snapshot->blocked = true;
    snapshot->state = thread->unseen_state;
    if (has_run)
        snapshot->mark = (struct run_mark){0};
}

struct snapshot *targets_snapshot_stopped(struct engine_sink *sink, pid_t tid,
                                          const struct stopped_registers *stopped)
{
    struct targets *targets = targets_of(sink);
    struct target_thread *thread = targets_thread(targets, tid);
    if (!thread)
        return NULL;
    struct snapshot *snapshot = create_snapshot(thread);
    snapshot->state = 'R';
    snapshot->machine = stopped->machine;
    snapshot->syscall = stopped->syscall;
    snapshot->registers = stopped->registers;
    snapshot->thread_pointer = stopped->thread_pointer;
    targets_copy_stack(&targets->sink, snapshot);
    if (thread->requested && proc_lacks_syscall_file(thread->process->handle))
        keep_call(thread, stopped, snapshot);
    return snapshot;
}
