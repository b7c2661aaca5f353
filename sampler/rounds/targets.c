#include "sampler/rounds/targets.h"

#include "base/clock.h"
#include "base/random.h"
#include "sampler/target/live/attach.h"

struct target_process *targets_process(struct targets *targets, pid_t pid)
{
    struct target_process *process;
    HASH_FIND_INT(targets->processes, &pid, process);
    return process;
}

struct target_thread *targets_thread(struct targets *targets, pid_t tid)
{
    struct target_thread *thread;
    HASH_FIND_INT(targets->threads, &tid, thread);
    return thread;
}

static void post_thread(struct targets *targets, const struct target_thread *thread)
{
    struct thread_record record = {clock_unix(), thread->process->pid, thread->tid,
                                   thread->inner_tid, thread->name};
    pipeline_post_record(targets->pipeline, &(struct record){RECORD_THREAD, .thread = record});
}

void targets_name_thread(struct targets *targets, struct target_thread *thread, const char *name)
{
    if (strcmp(thread->name, name) == 0)
        return;
    snprintf(thread->name, sizeof thread->name, "%s", name);
    post_thread(targets, thread);
}

void targets_add_thread(struct targets *targets, struct target_process *process, pid_t tid)
{
    struct target_thread *thread = targets_thread(targets, tid);
    if (thread && thread->process == process)
        return;
    struct kept_files files = kept_files_none(process->handle, tid);
    struct run_mark mark;
    struct thread_stat stat;
    files.spare = &targets->spare_files;
    if (!kept_files_run_mark(&files, &mark) || !kept_files_stat(&files, &stat)) {
        kept_files_close(&files);
        return;
    }
    if (thread) /* its id has been used again */
        targets_drop_thread(targets, thread);

    thread = mem_zalloc(1, sizeof *thread);
    thread->tid = tid;
    thread->process = process;
    thread->files = files;
    thread->first_mark = mark;
    thread->cpu = -1;
    thread->added_in = targets->total;
    cpu_account_init(&thread->account, &mark, clock_monotonic(),
                     targets->settings->sampling.interval, random_next(&targets->random));
    thread->first_state = stat.state;
    thread->stopped_syscall = NO_SYSCALL;
    thread->zombie = thread_state_is_dead(stat.state);
    memcpy(thread->name, stat.name, sizeof thread->name);
    if (tid == process->pid)
        thread->plan.anchor = stat.main_stack_top;
    struct thread_status status;
    if (process->in_pid_namespace && target_read_status(process->handle, tid, &status))
        thread->inner_tid = status.inner_tid;

    HASH_ADD_INT(targets->threads, tid, thread);
    ARRAY_PUSH(&process->threads, thread);
    ARRAY_PUSH(&process->warm, thread);
    if (!thread->zombie) {
        targets->live_threads += !process->related;
        post_thread(targets, thread);
    }
}

static void add_threads(struct targets *targets, struct target_process *process)
{
    CLEANUP_ARRAY struct id_array tids = {0};
    target_list_threads(process->handle, &tids);
    ARRAY_FOR_EACH(tid, &tids)
        targets_add_thread(targets, process, *tid);
}

void targets_end_hold(struct targets *targets, struct target_thread *thread)
{
    if (thread->held_mark.run_count)
        pipeline_post_record(targets->pipeline,
                             &(struct record){RECORD_WAKE, .wake.tid = thread->tid});
    thread->held_mark = (struct run_mark){0};
}

bool targets_engine_follows(const struct targets *targets, const struct target_process *process)
{
    return targets->engine && targets->engine->ops->stays_attached && !process->related;
}

static void post_exit(struct targets *targets, struct exit_record record)
{
    pipeline_post_record(targets->pipeline, &(struct record){RECORD_EXIT, .exit = record});
}

static void stop_counting(struct targets *targets, struct target_thread *thread)
{
    if (thread->zombie)
        return;
    if (thread->requested)
        targets_deliver_nothing(&targets->sink, thread->tid, STACK_END_MISSED);
    thread->zombie = true;
    targets->live_threads -= !thread->process->related;
    if (targets->engine && targets->engine->ops->forget_thread)
        targets->engine->ops->forget_thread(targets->engine, thread->tid);
}

void targets_retire_thread(struct targets *targets, struct target_thread *thread)
{
    if (thread->zombie)
        return;
    stop_counting(targets, thread);
    if (targets_engine_follows(targets, thread->process))
        targets_end_hold(targets, thread);
    else
        post_exit(targets, (struct exit_record){.time = clock_unix(),
                                                .pid = thread->process->pid,
                                                .tid = thread->tid});
}

static void unlist_thread(struct targets *targets, struct target_thread *thread)
{
    HASH_DEL(targets->threads, thread);
    kept_files_close(&thread->files);
    thread->gone = thread->process->has_gone_threads = true;
}

void targets_drop_thread(struct targets *targets, struct target_thread *thread)
{
    if (thread->gone)
        return;
    targets_retire_thread(targets, thread);
    unlist_thread(targets, thread);
}

void targets_sweep(struct target_process *process)
{
    size_t kept = 0;
    process->warm.count = 0;
    process->cold_run_time = 0;
    process->has_gone_threads = false;
    ARRAY_FOR_EACH(slot, &process->threads) {
        struct target_thread *thread = *slot;
        if (thread->gone) {
            free(thread);
            continue;
        }
        process->threads.items[kept++] = thread;
        if (thread->cold)
            process->cold_run_time += thread->mark.run_time;
        else
            ARRAY_PUSH(&process->warm, thread);
    }
    process->threads.count = kept;
}

static void introduce_process(struct targets *targets, struct target_process *process)
{
    struct thread_stat stat = {0};
    struct thread_status status = {.inner_pid = process->pid};
    CLEANUP(buffer_deinit) struct buffer executable = {0};
    target_read_stat(process->handle, process->pid, &stat);
    target_read_status(process->handle, process->pid, &status);
    bool has_executable = proc_read_link(process->handle, "exe", &executable);
    CLEANUP_FREE char *command_line = proc_read_command_line(process->handle);

    process->in_pid_namespace = status.inner_pid != process->pid;
    process->next_full_scan = 0;
    process->early_listings = targets->total || targets->launched ? EARLY_LISTINGS : 0;
    struct process_record record = {
        .time = clock_unix(),
        .pid = process->pid,
        .parent = stat.parent,
        .inner_pid = process->in_pid_namespace ? status.inner_pid : 0,
        .machine = process->handle->machine,
        .name = stat.name,
        .executable = has_executable ? executable.data : NULL,
        .command_line = command_line,
        .related = process->related,
    };
    pipeline_post_process(targets->pipeline, &record, process->handle);
    /* A dump's first round adds them as it goes, so that the report can begin sooner. */
    if (!targets->settings->hang.dump || targets->total || targets->launched ||
        targets_engine_follows(targets, process))
        add_threads(targets, process);
}

static struct target_process *list_process(struct targets *targets, struct target *handle,
                                           bool related)
{
    struct target_process *process = mem_zalloc(1, sizeof *process);
    process->pid = handle->pid;
    process->handle = handle;
    process->related = related;
    process->root = handle->pid == targets->launched;
    HASH_ADD_INT(targets->processes, pid, process);
    return process;
}

struct target_process *targets_add_process(struct targets *targets, struct target *handle,
                                           bool related)
{
    struct target_process *process = list_process(targets, handle, related);
    introduce_process(targets, process);
    return process;
}

static bool was_refused(const struct targets *targets, pid_t pid)
{
    return intern_find(&targets->unreadable, &pid, sizeof pid) != INTERN_NONE;
}

static struct target *open_handle(struct targets *targets, pid_t pid, bool related)
{
    struct target *handle = NULL;
    DESTROY(error) struct error *error = live_target_open(pid, &handle);
    if (error && error->errno_value != ESRCH && !related) {
        bool first = intern(&targets->unreadable, &pid, sizeof pid, NULL) == 0;
        CLEANUP_FREE char *cause = attach_explain_failure(pid, error);
        pipeline_post_note(targets->pipeline, "unreadable", pid, 1, first,
                           "%s; it is left out while that lasts", cause);
    }
    return handle;
}

struct target_process *targets_open_process(struct targets *targets, pid_t pid, bool related)
{
    struct target_process *process = targets_process(targets, pid);
    if (process && process->related && !related)
        targets_remove_process(targets, process);
    else if (process)
        return process;
    /* A target may have started us. */
    if (pid == getpid() || pid == getppid() || was_refused(targets, pid))
        return NULL;
    struct target *handle = open_handle(targets, pid, related);
    return handle ? targets_add_process(targets, handle, related) : NULL;
}

bool targets_reopen_process(struct targets *targets, struct target_process *process)
{
    struct target *handle = open_handle(targets, process->pid, process->related);
    /* The old folder in /proc answers only for the process that it was opened for. */
    if (proc_process_has_ended(process->handle) ||
        (!handle && was_refused(targets, process->pid))) {
        target_destroy(handle);
        targets_remove_process(targets, process);
        return false;
    }
    if (!handle)
        return true;
    ARRAY_FOR_EACH(slot, &process->threads) {
        struct target_thread *thread = *slot;
        if (!thread->gone && thread->tid == process->pid) {
            stop_counting(targets, thread);
            targets_end_hold(targets, thread);
        }
        targets_drop_thread(targets, thread);
    }
    targets_sweep(process);
    target_destroy(process->handle);
    process->handle = handle;
    introduce_process(targets, process);
    return true;
}

static void destroy_process(struct target_process *process)
{
    ARRAY_FOR_EACH(thread, &process->threads) {
        kept_files_close(&(*thread)->files);
        free(*thread);
    }
    ARRAY_DEINIT(&process->threads);
    ARRAY_DEINIT(&process->warm);
    target_destroy(process->handle);
    free(process);
}

void targets_remove_process(struct targets *targets, struct target_process *process)
{
    ARRAY_FOR_EACH(thread, &process->threads)
        targets_drop_thread(targets, *thread);
    pipeline_post_process_end(targets->pipeline, process->pid);
    HASH_DEL(targets->processes, process);
    destroy_process(process);
}

void targets_deinit(struct targets *targets)
{
    HASH_CLEAR(hh, targets->threads);
    HASH_DESTROY_ALL(targets->processes, destroy_process);
    interner_deinit(&targets->unreadable);
}

static void notice_thread(struct engine_sink *sink, pid_t pid, pid_t tid)
{
    struct targets *targets = targets_of(sink);
    struct target_process *process = targets_open_process(targets, pid, false);
    if (process)
        targets_add_thread(targets, process, tid);
}

static void notice_exec(struct engine_sink *sink, pid_t pid)
{
    struct targets *targets = targets_of(sink);
    struct target_process *process = targets_process(targets, pid);
    if (!process)
        targets_open_process(targets, pid, false);
    else if (!target_is_current(process->handle))
        targets_reopen_process(targets, process);
}

static void notice_program(struct engine_sink *sink, const struct process_record *record,
                           struct target *handle, bool inherits_code)
{
    struct targets *targets = targets_of(sink);
    struct target_process *process = targets_process(targets, record->pid);
    if (process) {
        ARRAY_FOR_EACH(thread, &process->threads)
            targets_drop_thread(targets, *thread);
        HASH_DEL(targets->processes, process);
        destroy_process(process);
    }
    (inherits_code ? pipeline_post_fork : pipeline_post_process)(targets->pipeline, record, handle);
    if (!handle)
        return;
    process = list_process(targets, target_share(handle), false);
    process->in_pid_namespace = record->inner_pid != 0;
    process->early_listings = EARLY_LISTINGS;
}

static void notice_exit(struct engine_sink *sink, pid_t pid, pid_t tid, int status, int64_t time)
{
    struct targets *targets = targets_of(sink);
    struct target_thread *thread = targets_thread(targets, tid);
    if (thread) {
        stop_counting(targets, thread);
        unlist_thread(targets, thread);
    }
    bool has_status = status != NO_EXIT_STATUS;
    post_exit(targets, (struct exit_record){.time = time,
                                            .pid = pid,
                                            .tid = tid,
                                            .has_status = has_status,
                                            .status = has_status ? status : 0});
    /* A leader's exit is reported after all others. */
    struct target_process *process = targets_process(targets, pid);
    if (process && tid == pid)
        targets_remove_process(targets, process);
}

static void notice_reaped(struct engine_sink *sink, pid_t pid, int status)
{
    struct targets *targets = targets_of(sink);
    if (pid != targets->launched)
        return;
    targets->launched_reaped = true;
    targets->launched_status = status;
}

const struct engine_sink_ops targets_sink_ops = {
    .deliver = targets_deliver,
    .deliver_nothing = targets_deliver_nothing,
    .snapshot_stopped = targets_snapshot_stopped,
    .copy_stack = targets_copy_stack,
    .retry_with_stop = targets_retry_with_stop,
    .retry_without_perf = targets_retry_without_perf,
    .notice_effect = targets_notice_effect,
    .notice_thread = notice_thread,
    .notice_exec = notice_exec,
    .notice_program = notice_program,
    .notice_exit = notice_exit,
    .notice_reaped = notice_reaped,
};
