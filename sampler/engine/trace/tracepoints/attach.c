/* Finds the processes to follow, and the calls that their threads are in at the start and at the
 * end. */
#include "base/clock.h"
#include "base/intern.h"
#include "sampler/engine/perf/mappings.h"
#include "sampler/engine/trace/trace.h"
#include "sampler/engine/trace/tracepoints/follower.h"
#include "sampler/target/live/thread.h"
#include "sampler/target/stack_plan.h"

#include <sys/param.h>

struct search {
    struct follower *follower;
    struct interner seen; /* pids, refused ones too */
    struct id_array pids;
    ARRAY(struct target *) handles; /* of each */
};

static void search_deinit(struct search *search)
{
    ARRAY_FOR_EACH(handle, &search->handles)
        target_destroy(*handle);
    ARRAY_DEINIT(&search->handles);
    ARRAY_DEINIT(&search->pids);
    interner_deinit(&search->seen);
}

static struct error *add_process(struct search *search, pid_t pid)
{
    bool is_new;
    struct target *handle = NULL;
    intern(&search->seen, &pid, sizeof pid, &is_new);
    if (!is_new || pid == getpid() || pid == getppid())
        return NULL;
    DESTROY(error) struct error *error = live_target_open(pid, &handle);
    if (error)
        return error->errno_value == ENOENT || error->errno_value == ESRCH ? NULL : TAKE(error);
    ARRAY_PUSH(&search->pids, pid);
    ARRAY_PUSH(&search->handles, handle);
    return NULL;
}

static struct target *handle_of(const struct search *search, pid_t pid)
{
    ARRAY_FOR_EACH(handle, &search->handles) {
        if ((*handle)->pid == pid)
            return *handle;
    }
    return NULL;
}

/* One that cannot be read is no reason to give up on the others. */
static void add_children(struct search *search, const struct target *handle, pid_t tid)
{
    CLEANUP_ARRAY struct id_array children = {0};
    proc_list_children(handle, tid, &children);
    ARRAY_FOR_EACH(pid, &children) {
        DESTROY(error) struct error *error = add_process(search, *pid);
        if (error)
            pipeline_post_note(search->follower->host.pipeline, "not-traced", *pid, 1, true, "%s",
                               error->message);
    }
}

static struct heard_process *describe_process(struct follower *follower, struct target *handle)
{
    struct heard_process *process = follower_add_process(follower, handle->pid);
    CLEANUP(buffer_deinit) struct buffer executable = {0};
    struct thread_stat stat = {0};
    target_read_stat(handle, handle->pid, &stat);
    process->parent = stat.parent;
    process->machine = handle->machine;
    process->executable =
        proc_read_link(handle, "exe", &executable) ? buffer_take(&executable) : NULL;
    process->command_line = proc_read_command_line(handle);
    process->is_before_exec = follower->host.launched;
    process->is_sampled = !process->is_before_exec;
    if (!follower->announces || process->is_before_exec)
        return process;
    SINK(follower->host.sink, notice_thread, handle->pid, handle->pid);
    if (follower->writer.settings->syscall_stacks)
        perf_post_present_mappings(follower->host.pipeline, handle, clock_monotonic());
    return process;
}

static struct snapshot *copy_blocked(const struct target *handle, pid_t tid,
                                     const struct thread_position *position)
{
    const struct machine_info *machine = machine_info(handle->machine);
    struct snapshot *snapshot = snapshot_create(handle->pid, tid, handle->machine);
    snapshot->syscall = position->syscall;
    snapshot->blocked = true;
    registers_set(&snapshot->registers, machine->pc, position->pc);
    registers_set(&snapshot->registers, machine->sp, position->sp);
    stack_plan_copy(&(struct stack_plan){0}, handle, snapshot);
    return snapshot;
}

/* All that is read is of that call if the kernel has seen no return by the end. */
static void find_call(struct follower *follower, const struct target *handle,
                      struct heard_thread *thread, uint64_t task)
{
    struct thread_position position;
    struct followed_thread followed;
    if (!target_read_position(handle, thread->tid, &position) || position.running ||
        position.syscall == NO_SYSCALL)
        return;
    struct caller caller = {
        .pid = handle->pid, .tid = thread->tid, .process = handle, .is_recorded = true};
    struct traced_syscall *call = &thread->call;
    syscall_record_begin(&follower->writer, caller, call, handle->machine, &position,
                         follower->attached);
    call->under_way = true;
    DESTROY(snapshot)
    struct snapshot *stack = call->unwritten && follower->writer.settings->syscall_stacks
                                 ? copy_blocked(handle, thread->tid, &position)
                                 : NULL;
    if (!call->unwritten ||
        !trace_program_read_thread(follower->host.trace_program, task, &followed) ||
        followed.phase != CALL_UNKNOWN)
        call->phase = PHASE_OUTSIDE;
    else if (stack)
        syscall_record_add_stack(&follower->writer, call, TAKE(stack));
}

static void add_thread(struct search *search, const struct found_thread *found)
{
    struct follower *follower = search->follower;
    struct target *handle = handle_of(search, found->pid);
    struct heard_process *process = follower_find_process(follower, found->pid);
    if (!handle || follower_find(follower, found->tid))
        return;
    if (!process)
        process = describe_process(follower, handle);
    struct heard_thread *thread = follower_add(follower, process, found->tid);
    if (process->is_before_exec)
        return;
    if (follower->announces)
        SINK(follower->host.sink, notice_thread, found->pid, found->tid);
    find_call(follower, handle, thread, found->task);
    add_children(search, handle, found->tid);
}

struct error *follower_attach(struct follower *follower)
{
    CLEANUP(search_deinit) struct search search = {.follower = follower};
    CLEANUP_ARRAY struct found_threads found = {0};
    for (size_t i = 0; i < follower->host.pid_count; i++)
        TRY(add_process(&search, follower->host.pids[i]));
    follower->attached = clock_monotonic();
    /* A thread that is not yet followed may be making another. */
    do {
        found.count = 0;
        TRY(trace_program_follow(follower->host.trace_program, search.pids.items, search.pids.count,
                                 &found));
        ARRAY_FOR_EACH(thread, &found)
            add_thread(&search, thread);
    } while (found.count);
    follower->search_ended = clock_monotonic();
    return NULL;
}

static bool is_blocked_in(const struct target *handle, const struct event *entry,
                          struct thread_position *position)
{
    uint64_t mask = entry->mode == MODE_COMPAT ? UINT32_MAX : UINT64_MAX;
    bool is_same = target_read_position(handle, entry->tid, position) && !position->running &&
                   position->syscall == entry->entry.number;
    for (size_t i = 0; is_same && i < SYSCALL_ARGUMENT_COUNT; i++)
        is_same = (position->arguments[i] & mask) == entry->entry.arguments[i];
    return is_same;
}

/* What its return would have brought: the pages that were absent, and a filtered call's stack. */
static void complete_blocked_call(struct follower *follower, struct heard_thread *thread,
                                  const struct followed_thread *followed)
{
    const struct trace_settings *settings = follower->writer.settings;
    bool lacks_stack = settings->syscall_stacks && trace_is_filtered(settings);
    DESTROY(target) struct target *handle = NULL;
    struct thread_position position;
    if (lacks_stack || followed->unread_arguments)
        error_destroy(live_target_open(thread->process->pid, &handle));
    if (!handle || !is_blocked_in(handle, &followed->entry, &position))
        return;
    if (followed->unread_arguments) {
        struct caller caller = {
            .pid = handle->pid, .tid = thread->tid, .process = handle, .is_recorded = true};
        syscall_record_begin(&follower->writer, caller, &thread->call, handle->machine, &position,
                             followed->entry.time);
    }
    DESTROY(snapshot)
    struct snapshot *stack = lacks_stack ? copy_blocked(handle, thread->tid, &position) : NULL;
    if (!is_blocked_in(handle, &followed->entry, &position)) {
        thread->call.phase = PHASE_OUTSIDE;
    } else if (stack) {
        follower_decode_entry(follower, thread, NULL);
        syscall_record_add_stack(&follower->writer, &thread->call, TAKE(stack));
    }
}

void follower_write_unfinished(struct follower *follower, int64_t end)
{
    const struct trace_program *program = follower->host.trace_program;
    struct followed_thread followed;
    for (uint64_t task = 0; trace_program_next_task(program, &task);) {
        struct heard_thread *thread = trace_program_read_thread(program, task, &followed)
                                          ? follower_find(follower, followed.entry.tid)
                                          : NULL;
        if (!thread)
            continue;
        if (followed.phase == CALL_HELD)
            follower_enter(follower, thread, &followed.entry,
                           &(struct copies){(const char *)followed.held,
                                            MIN(followed.held_size, sizeof followed.held),
                                            PIECE_MEMORY, NULL});
        bool is_in_call = followed.phase != CALL_OUTSIDE && followed.phase != CALL_DROPPED;
        if (is_in_call && thread->has_entry && thread->entry.sequence == followed.entry.sequence)
            complete_blocked_call(follower, thread, &followed);
        follower_abandon(follower, thread, is_in_call, followed.entry.sequence, end);
    }
}
