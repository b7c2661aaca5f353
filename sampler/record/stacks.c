#include "sampler/record/stacks.h"

#include "sampler/record/pipeline_queue.h"
#include "sampler/unwind/unwind.h"

/* A stop puts a thread on a CPU twice: to stop, and to block again. */
enum { RUNS_PER_STOP = 4 };

struct stack_builder {
    struct unwinder *unwinder;
    struct pipeline *pipeline;
    blocked_stopper *stop_blocked;
    ARRAY(struct stack_frame) with_kernel;
    const struct registers *registers; /* of the last stack's frames, if they were asked for */
};

struct stack_builder *stack_builder_create(const struct settings *settings,
                                           struct pipeline *pipeline, blocked_stopper *stop_blocked)
{
    const struct sampling_settings *sampling = &settings->sampling;
    struct stack_builder *builder = mem_zalloc(1, sizeof *builder);
    builder->unwinder = unwinder_create(sampling->unwinder, sampling->max_frames);
    builder->pipeline = pipeline;
    builder->stop_blocked = stop_blocked;
    return builder;
}

void stack_builder_destroy(struct stack_builder *builder)
{
    unwinder_destroy(builder->unwinder);
    ARRAY_DEINIT(&builder->with_kernel);
    free(builder);
}

static bool has_not_run(const struct roster_process *process, const struct snapshot *snapshot)
{
    struct run_mark mark;
    return target_read_run_mark(process->handle, snapshot->tid, &mark) &&
           run_mark_unchanged(&snapshot->mark, &mark);
}

static bool agree(const struct registers *some, const struct registers *all)
{
    for (unsigned number = 0; number < REGISTER_LIMIT; number++) {
        if (registers_has(some, number) && some->value[number] != all->value[number])
            return false;
    }
    return true;
}

/* The stop makes the thread run, and so brings another snapshot of the same wait. That one gets
 * the same registers with no stop. */
static bool complete_registers(struct stack_builder *builder, struct roster_process *process,
                               struct roster_thread *thread, struct snapshot *snapshot)
{
    const struct machine_info *machine = machine_info(snapshot->machine);
    struct registers known = snapshot->registers;
    known.known &= ~(UINT64_C(1) << machine->syscall_number);
    bool remembered = thread->stopped_registers && agree(&known, thread->stopped_registers) &&
                      snapshot->mark.run_count - thread->stopped_at <= RUNS_PER_STOP;
    if (!remembered) {
        struct registers stopped;
        if (snapshot->state != 'S' || process->related ||
            !builder->stop_blocked(builder->pipeline, process->handle, snapshot, &stopped) ||
            !agree(&known, &stopped))
            return false;
        free(thread->stopped_registers);
        thread->stopped_registers = mem_copy(&stopped, sizeof stopped);
        thread->stopped_at = snapshot->mark.run_count;
    }
    for (unsigned number = 0; number < machine->register_count; number++) {
        if (!registers_has(&snapshot->registers, number))
            registers_set(&snapshot->registers, number, thread->stopped_registers->value[number]);
    }
    return true;
}

static void unwind_checked(struct stack_builder *builder, struct roster_process *process,
                           const struct snapshot *snapshot, struct unwind_result *result)
{
    bool stays_put = process->handle && snapshot->mark.run_count &&
                     (snapshot->blocked || process->handle->is_one_instant);
    unwind(builder->unwinder, process->space, snapshot, stays_put, result);
    if (stays_put && result->read_live_stack && !has_not_run(process, snapshot))
        unwind(builder->unwinder, process->space, snapshot, false, result);
}

static struct call_stack unwind_user_stack(struct stack_builder *builder,
                                           struct roster_process *process,
                                           struct roster_thread *thread, struct snapshot *snapshot)
{
    if (snapshot->why_empty != STACK_WHOLE || !snapshot->registers.known)
        return (struct call_stack){.end = snapshot->why_empty};
    if (!process)
        return (struct call_stack){.end = STACK_END_MISSED};

    struct unwind_result result;
    unwind_checked(builder, process, snapshot, &result);
    if (result.wants_registers && snapshot->blocked && builder->stop_blocked && thread &&
        !runtime_spares_blocked_threads(process->runtime) &&
        complete_registers(builder, process, thread, snapshot))
        unwind_checked(builder, process, snapshot, &result);

    if (result.stack.end == STACK_END_COPY_CUT && !snapshot->blocked)
        pipeline_count_cut_stack(builder->pipeline);
    struct unwind_outcome outcome = {
        .tid = snapshot->tid,
        .whole = result.stack.end == STACK_WHOLE,
        .wants_listings = result.wants_listings,
        .wants_frame_chain = result.wants_frame_chain,
        .sp = snapshot->registers.value[machine_info(snapshot->machine)->sp],
        .reach = result.stack_reach,
        .missing_address = result.missing_address,
        .was_running = !snapshot->blocked,
        .was_stopped = !snapshot->blocked && snapshot->is_planned,
        .pieces = result.pieces,
    };
    pipeline_send_outcome(builder->pipeline, &outcome);
    builder->registers = result.registers;
    return result.stack;
}

static struct call_stack build_native(struct stack_builder *builder, struct roster_process *process,
                                      struct roster_thread *thread, struct snapshot *snapshot)
{
    struct call_stack stack = unwind_user_stack(builder, process, thread, snapshot);
    if (!snapshot->kernel_frame_count)
        return stack;

    builder->with_kernel.count = 0;
    for (size_t i = 0; i < snapshot->kernel_frame_count; i++)
        ARRAY_PUSH(&builder->with_kernel,
                   (struct stack_frame){snapshot->kernel_frames[i], FRAME_KERNEL});
    for (size_t i = 0; i < stack.frame_count; i++) {
        struct stack_frame frame = stack.frames[i];
        frame.flags |= i == 0 ? FRAME_INTERRUPTED : 0;
        ARRAY_PUSH(&builder->with_kernel, frame);
    }
    return (struct call_stack){builder->with_kernel.items, builder->with_kernel.count, stack.end};
}

static void keep_retried_wait(struct roster_thread *thread, const struct snapshot *snapshot,
                              bool retries)
{
    if (thread->retried_wait)
        snapshot_destroy(TAKE(thread->retried_wait));
    if (!retries)
        return;
    thread->retried_wait = snapshot_create(snapshot->pid, snapshot->tid, snapshot->machine);
    snapshot_copy_place(thread->retried_wait, snapshot);
}

struct built_stack stack_builder_build(struct stack_builder *builder,
                                       struct roster_process *process, struct roster_thread *thread,
                                       struct snapshot *snapshot, bool is_sample)
{
    bool has_runtime = is_sample && process && process->runtime &&
                       runtime_detect(process->runtime, snapshot->time);
    if (has_runtime && thread && thread->retried_wait && snapshot->state == 'R' &&
        runtime_still_waits(process->runtime, snapshot->tid)) {
        snapshot_copy_place(snapshot, thread->retried_wait);
        snapshot->state = 'S';
        snapshot->waiting = 0;
    }
    unwinder_keep_registers(builder->unwinder, has_runtime);
    builder->registers = NULL;
    struct built_stack built = {.native = build_native(builder, process, thread, snapshot)};
    /* Unwinding may be what finds a runtime's library, and this sample may be held for good. */
    if (!has_runtime && is_sample && process && process->runtime &&
        runtime_detect(process->runtime, snapshot->time)) {
        has_runtime = true;
        unwinder_keep_registers(builder->unwinder, true);
        built.native = build_native(builder, process, thread, snapshot);
    }
    struct runtime_remarks remarks = {0};
    built.woven = has_runtime ? runtime_weave(process->runtime, snapshot, &built.native,
                                              builder->registers, &remarks)
                              : built.native;
    built.hints = remarks.hints;
    if (is_sample && thread)
        keep_retried_wait(thread, snapshot, remarks.retries_wait);
    if (remarks.first_heap_plan.copy)
        pipeline_send_heap_plans(
            builder->pipeline,
            &(struct heap_plans){snapshot->tid, remarks.heap_plan, remarks.first_heap_plan});
    return built;
}
