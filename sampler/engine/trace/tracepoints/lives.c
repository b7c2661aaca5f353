/* Threads and processes that begin, call exec, map code, and end. */
#include "base/clock.h"
#include "base/text.h"
#include "sampler/engine/host/saved_registers.h"
#include "sampler/engine/trace/tracepoints/follower.h"
#include "sampler/target/live/thread.h"

#include <sys/mman.h>
#include <sys/param.h>

/* Under another tracer, a thread stays in /proc until that one has waited for it. */
#define LONGEST_ENDING (100 * NS_PER_MS)
enum { COMMAND_LINE_KEPT = 4096 };

struct heard_process *follower_find_process(const struct follower *follower, pid_t pid)
{
    struct heard_process *process;
    HASH_FIND_INT(follower->processes, &pid, process);
    return process;
}

struct heard_process *follower_add_process(struct follower *follower, pid_t pid)
{
    struct heard_process *process = mem_zalloc(1, sizeof *process);
    process->pid = pid;
    HASH_ADD_INT(follower->processes, pid, process);
    return process;
}

struct heard_thread *follower_find(const struct follower *follower, pid_t tid)
{
    struct heard_thread *thread;
    HASH_FIND_INT(follower->threads, &tid, thread);
    return thread;
}

struct heard_thread *follower_add(struct follower *follower, struct heard_process *process,
                                  pid_t tid)
{
    struct heard_thread *thread = mem_zalloc(1, sizeof *thread);
    thread->tid = tid;
    thread->process = process;
    process->thread_count++;
    HASH_ADD_INT(follower->threads, tid, thread);
    return thread;
}

static void destroy_thread(struct heard_thread *thread)
{
    buffer_deinit(&thread->parts);
    buffer_deinit(&thread->entry_pieces);
    traced_syscall_deinit(&thread->call);
    free(thread);
}

static void destroy_process(struct heard_process *process)
{
    free(process->executable);
    free(process->command_line);
    free(process);
}

static void post_exit(struct follower *follower, struct ending_thread ending)
{
    if (follower->announces)
        SINK(follower->host.sink, notice_exit, ending.pid, ending.tid, ending.status,
             clock_to_unix(ending.time));
}

void follower_post_endings(struct follower *follower, pid_t which)
{
    size_t kept = 0;
    ARRAY_FOR_EACH(ending, &follower->endings) {
        bool is_due = which == ENDINGS_DUE ? tgkill(ending->pid, ending->tid, 0) < 0 ||
                                                 clock_monotonic() > ending->time + LONGEST_ENDING
                                           : which == ENDINGS_ALL || which == ending->pid;
        if (is_due)
            post_exit(follower, *ending);
        else
            follower->endings.items[kept++] = *ending;
    }
    follower->endings.count = kept;
}

static void remove_thread(struct follower *follower, struct heard_thread *thread)
{
    thread->process->thread_count--;
    HASH_DEL(follower->threads, thread);
    destroy_thread(thread);
}

static void remove_process(struct follower *follower, struct heard_process *process)
{
    if (follower->announces)
        pipeline_post_process_end(follower->host.pipeline, process->pid);
    HASH_DEL(follower->processes, process);
    destroy_process(process);
}

void follower_exit(struct follower *follower, struct heard_thread *thread,
                   const struct event *event)
{
    struct heard_process *process = thread->process;
    struct ending_thread ending = {process->pid, thread->tid, event->exit.status, event->time};
    follower_abandon(follower, thread, event->exit.is_in_call, event->sequence, event->time);
    remove_thread(follower, thread);
    if (ending.tid == process->pid) {
        process->has_leader_exit = true;
        process->leader_status = ending.status;
    } else {
        ARRAY_PUSH(&follower->endings, ending);
    }
    if (process->thread_count)
        return;
    follower_post_endings(follower, process->pid);
    ending.tid = process->pid;
    if (process->has_leader_exit && !event->exit.ends_process)
        ending.status = process->leader_status;
    post_exit(follower, ending);
    remove_process(follower, process);
}

/* Its exit was lost, and its status with it. */
static void forget_thread(struct follower *follower, struct heard_thread *thread)
{
    struct heard_process *process = thread->process;
    struct ending_thread ending = {process->pid, thread->tid, NO_EXIT_STATUS, clock_monotonic()};
    follower_abandon(follower, thread, false, 0, ending.time);
    remove_thread(follower, thread);
    if (ending.tid != ending.pid)
        post_exit(follower, ending);
    if (process->thread_count)
        return;
    ending.tid = ending.pid;
    post_exit(follower, ending);
    remove_process(follower, process);
}

/* NULL unless the process still runs the program that the event tells of. */
static struct target *open_if_unchanged(const struct event *event, bool is_fork)
{
    DESTROY(target) struct target *handle = NULL;
    struct thread_stat stat;
    error_destroy(live_target_open(event->program.pid, &handle));
    return handle && target_read_stat(handle, handle->pid, &stat) &&
                   stat.main_stack_top == event->program.stack_top &&
                   stat.forked_without_exec == is_fork
               ? TAKE(handle)
               : NULL;
}

static void announce_thread(struct follower *follower, const struct event *event, const char *name)
{
    pid_t tid = event->program.tid, inner = event->program.inner_tid;
    struct thread_record record = {clock_to_unix(event->time), event->program.pid, tid,
                                   event->program.inner_pid == event->program.pid ? 0 : inner,
                                   name};
    pipeline_post_record(follower->host.pipeline,
                         &(struct record){RECORD_THREAD, .thread = record});
}

static void announce_program(struct follower *follower, struct heard_process *process,
                             const struct event *event, const char *name)
{
    bool is_fork = event->kind == EVENT_SPAWN;
    DESTROY(target) struct target *handle = open_if_unchanged(event, is_fork);
    pid_t inner_pid = event->program.inner_pid;
    struct process_record record = {.time = clock_to_unix(event->time),
                                    .pid = process->pid,
                                    .parent = process->parent,
                                    .inner_pid = inner_pid == process->pid ? 0 : inner_pid,
                                    .machine = process->machine,
                                    .name = name,
                                    .executable = process->executable,
                                    .command_line = process->command_line};
    process->is_sampled = handle != NULL;
    SINK(follower->host.sink, notice_program, &record, handle,
         is_fork && follower->writer.settings->syscall_stacks);
}

static char *copy_or_null(const char *text)
{
    return text ? mem_strdup(text) : NULL;
}

void follower_spawn(struct follower *follower, struct heard_thread *parent,
                    const struct event *event, const struct copies *copies)
{
    pid_t pid = event->program.pid, tid = event->program.tid;
    struct heard_thread *former = follower_find(follower, tid);
    struct spawn_record spawn = {clock_to_unix(event->time), event->pid, event->tid, pid, tid};
    /* The search can find a thread in the instant before its parent tells of it. */
    if (former && (former == parent || event->time < follower->search_ended)) {
        trace_writer_post(&follower->writer, &(struct record){RECORD_SPAWN, .spawn = spawn});
        return;
    }
    if (former)
        forget_thread(follower, former);
    struct heard_process *process = follower_find_process(follower, pid);
    bool is_fork = !process;
    if (is_fork) {
        process = follower_add_process(follower, pid);
        process->parent = event->pid;
        process->machine = parent->process->machine;
        process->executable = copy_or_null(parent->process->executable);
        process->command_line = copy_or_null(parent->process->command_line);
    }
    follower_add(follower, process, tid);
    trace_writer_post(&follower->writer, &(struct record){RECORD_SPAWN, .spawn = spawn});
    if (!follower->announces)
        return;
    const char *name = copies_string(copies, PIECE_THREAD_NAME);
    if (is_fork)
        announce_program(follower, process, event, name);
    announce_thread(follower, event, name);
    if (process->is_sampled)
        SINK(follower->host.sink, notice_thread, pid, tid);
}

static char *join_arguments(const struct event *event, const struct copies *copies)
{
    char text[COMMAND_LINE_KEPT];
    uint64_t start = event->program.arguments_start;
    size_t length =
        copies_read(copies, start, text, MIN(event->program.arguments_end - start, sizeof text));
    while (length && (text[length - 1] == '\0' || text[length - 1] == ' '))
        length--;
    for (size_t i = 0; i < length; i++) {
        if (!text[i])
            text[i] = ' ';
    }
    return length ? mem_strndup(text, length) : NULL;
}

/* The kernel has ended the other threads, and given the caller the leader's id. */
static void become_leader(struct follower *follower, struct heard_thread *thread, int64_t time)
{
    struct heard_process *process = thread->process;
    struct heard_thread *leader = follower_find(follower, process->pid);
    post_exit(follower, (struct ending_thread){process->pid, thread->tid, 0, time});
    process->has_leader_exit = false;
    HASH_DEL(follower->threads, thread);
    thread->tid = process->pid;
    HASH_ADD_INT(follower->threads, tid, thread);
    if (leader) /* its exit was lost */
        remove_thread(follower, leader);
}

void follower_exec(struct follower *follower, struct heard_thread *thread,
                   const struct event *event, const struct copies *copies)
{
    struct heard_process *process = thread->process;
    follower_complete_exec(follower, thread, event, copies);
    follower_post_endings(follower, process->pid);
    if (thread->tid != process->pid)
        become_leader(follower, thread, event->time);

    char room[COPIED_PATH_SIZE];
    free(process->executable);
    free(process->command_line);
    process->executable = copy_or_null(copies_path(copies, PIECE_EXECUTABLE, 0, room));
    process->command_line = join_arguments(event, copies);
    process->machine = arch_saved_layout(event->mode == MODE_COMPAT)->machine;
    process->is_before_exec = false;
    struct exec_record exec = {clock_to_unix(event->time), process->pid, event->tid,
                               copies_string(copies, PIECE_EXEC_PATH)};
    trace_writer_post(&follower->writer, &(struct record){RECORD_EXEC, .exec = exec});
    if (!follower->announces)
        return;
    const char *name = copies_string(copies, PIECE_THREAD_NAME);
    announce_program(follower, process, event, name);
    announce_thread(follower, event, name);
    if (process->is_sampled)
        SINK(follower->host.sink, notice_thread, process->pid, process->pid);
    follower_post_mappings(follower, process->pid, event->time, copies);
}

void follower_post_mappings(struct follower *follower, pid_t pid, int64_t time,
                            const struct copies *copies)
{
    static const char deleted_suffix[] = " (deleted)";
    enum { MINOR_BITS = 20, VM_SHARED = 0x8 };
    COPIES_FOR_EACH(piece, copies)
    {
        if (piece->kind != PIECE_MAPPING || piece->size != sizeof(struct mapping_piece))
            continue;
        const struct mapping_piece *mapped = (const struct mapping_piece *)(piece + 1);
        char room[COPIED_PATH_SIZE];
        const char *name = copies_path(copies, PIECE_MAPPED_FILE, piece->key, room);
        if (!name)
            name = mapped->is_vdso ? "[vdso]" : "";
        bool is_deleted = text_ends_with(name, deleted_suffix);
        CLEANUP_FREE char *path =
            mem_strndup(name, strlen(name) - (is_deleted ? strlen(deleted_suffix) : 0));
        struct mapping mapping = {
            .start = mapped->start,
            .end = mapped->end,
            .offset = mapped->inode ? mapped->page_offset * (uint64_t)getpagesize() : 0,
            .inode = mapped->inode,
            .device_major = mapped->device >> MINOR_BITS,
            .device_minor = mapped->device & ((1U << MINOR_BITS) - 1),
            .readable = mapped->flags & PROT_READ,
            .writable = mapped->flags & PROT_WRITE,
            .executable = true,
            .shared = mapped->flags & VM_SHARED,
            .deleted = is_deleted,
            .path = path,
        };
        pipeline_post_mapping(
            follower->host.pipeline,
            &(struct mapping_record){.time = clock_to_unix(time), .pid = pid, .mapping = mapping});
    }
}

static bool has_ended(pid_t tid)
{
    struct thread_stat stat;
    return !proc_read_stat_of(tid, &stat) || thread_state_is_dead(stat.state);
}

/* One reading may be ahead of the ring, so each step takes two. */
void follower_take_census(struct follower *follower)
{
    struct heard_thread *thread, *next;
    HASH_ITER(hh, follower->threads, thread, next) {
        struct heard_process *process = thread->process;
        if (!follower->doubts_lives && thread->was_seen_alive && process->is_sampled)
            continue;
        bool was_suspected = thread->is_suspected;
        thread->is_suspected = has_ended(thread->tid);
        if (thread->is_suspected && was_suspected) {
            forget_thread(follower, thread);
        } else if (!thread->is_suspected) {
            thread->was_seen_alive = true;
            if (follower->announces && !process->is_sampled && process->was_counted &&
                !process->is_before_exec) {
                process->is_sampled = true;
                SINK(follower->host.sink, notice_thread, process->pid, thread->tid);
            }
        }
    }
    for (struct heard_process *process = follower->processes; process; process = process->hh.next)
        process->was_counted = true;
}

void follower_deinit(struct follower *follower)
{
    follower_post_endings(follower, ENDINGS_ALL);
    ARRAY_DEINIT(&follower->endings);
    HASH_DESTROY_ALL(follower->threads, destroy_thread);
    HASH_DESTROY_ALL(follower->processes, destroy_process);
    trace_writer_deinit(&follower->writer);
}
