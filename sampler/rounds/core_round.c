#include "sampler/rounds/core_round.h"

#include "base/clock.h"
#include "sampler/record/pipeline_queue.h"

#include <inttypes.h>
#include <signal.h>

enum { COPIED_SIZE = 512, BINARIES_NAMED = 8 };

/* A fault, or a signal that the thread or its process sent to itself, as abort does. */
static bool is_crash(const struct core_target *core)
{
    const struct core_signal *signal = &core->file.signal;
    struct thread_status status;
    target_read_status(&core->target, signal->tid, &status);
    if (signal->has_details && signal->code <= 0)
        return signal->sender && signal->sender == status.inner_pid;
    return signal->number == SIGSEGV || signal->number == SIGBUS || signal->number == SIGILL ||
           signal->number == SIGFPE || signal->number == SIGSYS ||
           (signal->number == SIGTRAP && core->file.is_by_kernel);
}

static void post_process(struct core_target *core, struct pipeline *pipeline, int64_t time)
{
    const struct core_file *file = &core->file;
    struct thread_status status;
    target_read_status(&core->target, file->pid, &status);
    struct process_record process = {
        .time = time,
        .pid = file->pid,
        .parent = file->parent,
        .inner_pid = status.inner_pid != file->pid ? status.inner_pid : 0,
        .machine = file->machine,
        .name = file->name,
        .executable = core->binaries.program ? core->binaries.program->path : NULL,
        .command_line = file->command_line,
    };
    pipeline_post_process(pipeline, &process, &core->target);
    const struct core_signal *signal = &file->signal;
    struct core_record record = {
        .pid = file->pid,
        .signal = signal->number,
        .tid = signal->tid,
        .sender = signal->sender,
        .crashed = is_crash(core),
        .has_address = is_crash(core) && signal->code > 0 && signal->code != SI_KERNEL,
    };
    record.address = record.has_address ? signal->address : 0;
    pipeline_post_record(pipeline, &(struct record){RECORD_CORE, .core = record});
}

/* With its build-id, so that a report takes no other file for one that was not found. */
static void post_mappings(const struct core_target *core, struct pipeline *pipeline, int64_t time)
{
    ARRAY_FOR_EACH(mapping, &core->mappings) {
        const struct core_binary *binary = core_target_binary(core, mapping);
        if (binary && mapping->executable)
            pipeline_post_mapping(
                pipeline, &(struct mapping_record){time, core->file.pid, *mapping,
                                                   .build_id = {binary->id, binary->id_size}});
    }
}

static void post_cut(const struct core_file *file, struct pipeline *pipeline)
{
    size_t lost = 0;
    ARRAY_FOR_EACH(segment, &file->segments)
        lost += segment->dumped_size && segment->offset + segment->dumped_size > file->size;
    if (file->size < file->whole_size)
        pipeline_post_note(pipeline, NOTE_CORE_CUT, 0, 1, false,
                           "The core is cut short at %" PRIu64 " of %" PRIu64
                           " bytes. Missing: all or part of %zu of its %zu "
                           "memory segments%s.",
                           file->size, file->whole_size, lost, file->segments.count,
                           file->lacks_notes ? ", and its last notes, which may list more threads"
                                             : "");
}

static bool was_run(const struct core_binary *binary)
{
    return binary->code.count || (binary->may_be_code && binary->headers.segments.count);
}

static bool is_missing(const struct core_binary *binary)
{
    return was_run(binary) && !binary->image;
}

static bool is_unverified(const struct core_binary *binary)
{
    return binary->image && !binary->build_id;
}

/* Returns how many there are. */
static size_t list_binaries(const struct core_target *core,
                            bool (*selects)(const struct core_binary *), struct buffer *out)
{
    size_t count = 0;
    ARRAY_FOR_EACH(binary, &core->binaries.list) {
        if (!selects(binary) || count++ >= BINARIES_NAMED)
            continue;
        buffer_printf(out, "%s%s", count > 1 ? "; " : "", binary->path);
        if (!binary->image && binary->rejection)
            buffer_printf(out, " (%s)", binary->rejection);
        else if (binary->build_id)
            buffer_printf(out, " (build-id %s)", binary->build_id);
    }
    if (count > BINARIES_NAMED)
        buffer_printf(out, "; and %zu more", count - BINARIES_NAMED);
    return count;
}

static void post_doubts(const struct core_target *core, struct pipeline *pipeline)
{
    post_cut(&core->file, pipeline);
    if (core->may_know_other_ids && core->file.threads.count > 1)
        pipeline_post_note(pipeline, NOTE_CORE_IDS, 0, 1, false,
                           "If the core was made from outside a pid namespace, holders are given "
                           "by their ids inside it, and no cycle is found.");
    CLEANUP(buffer_deinit) struct buffer missing = {0}, unverified = {0};
    size_t count = list_binaries(core, is_missing, &missing);
    if (count)
        pipeline_post_note(pipeline, NOTE_CORE_BINARIES, 0, count, false,
                           "Not found, so stacks may end or lack names there: %s. Give --exe or "
                           "--sysroot, or set DEBUGINFOD_URLS.",
                           buffer_string(&missing));
    count = list_binaries(core, is_unverified, &unverified);
    if (count)
        pipeline_post_note(pipeline, NOTE_CORE_UNVERIFIED, 0, count, false,
                           "The core has no build-id for these, so only their layout shows that "
                           "they are the same builds: %s.",
                           buffer_string(&unverified));
}

static void post_thread(const struct core_target *core, const struct core_thread *thread,
                        struct pipeline *pipeline, int64_t time)
{
    const struct target *target = &core->target;
    struct thread_stat stat;
    struct thread_status status;
    target_read_stat(target, thread->tid, &stat);
    target_read_status(target, thread->tid, &status);
    struct thread_record record = {time, target->pid, thread->tid,
                                   status.inner_tid != thread->tid ? status.inner_tid : 0,
                                   stat.name};
    pipeline_post_record(pipeline, &(struct record){RECORD_THREAD, .thread = record});

    struct snapshot *snapshot = snapshot_create(target->pid, thread->tid, target->machine);
    snapshot->time = time;
    snapshot->is_undated = true;
    snapshot->state = stat.state;
    snapshot->blocked = stat.state != 'R';
    snapshot->syscall = core_thread_syscall(core, thread);
    snapshot->registers = thread->registers;
    snapshot->thread_pointer = thread->thread_pointer;
    target_read_run_mark(target, thread->tid, &snapshot->mark);
    uint64_t sp = thread->registers.value[machine_info(target->machine)->sp];
    struct stack_copy *copy = snapshot_add_copy(snapshot, sp, COPIED_SIZE);
    copy->size = target_read_memory(target, sp, copy->bytes, COPIED_SIZE);
    pipeline_post_sample(pipeline, snapshot);
}

void core_round_post(struct core_target *core, struct pipeline *pipeline)
{
    int64_t time = clock_unix();
    pipeline_post_item(pipeline, &(struct queue_item){.kind = ITEM_START});
    post_process(core, pipeline, time);
    post_mappings(core, pipeline, time);
    post_doubts(core, pipeline);
    pipeline_post_record(pipeline, &(struct record){RECORD_ROUND, .round = {time, 1}});
    ARRAY_FOR_EACH(thread, &core->file.threads)
        post_thread(core, thread, pipeline, time);
    pipeline_post_item(pipeline, &(struct queue_item){.kind = ITEM_END});
}
