#include "report/model/builder_parts.h"

#include "report/model/limits.h"

static uint32_t id_table_find(const struct id_table *table, pid_t id)
{
    uint32_t slot = intern_find(&table->ids, &id, sizeof id);
    return slot == INTERN_NONE ? PROFILE_NONE : table->indexes.items[slot];
}

static void id_table_set(struct id_table *table, pid_t id, uint32_t index)
{
    uint32_t slot = intern(&table->ids, &id, sizeof id, NULL);
    ARRAY_EXTEND_TO(&table->indexes, (size_t)slot + 1);
    table->indexes.items[slot] = index;
}

static void id_table_deinit(struct id_table *table)
{
    interner_deinit(&table->ids);
    ARRAY_DEINIT(&table->indexes);
}

static void name_process(struct builder *builder, uint32_t index, const char *name)
{
    struct profile *profile = builder->profile;
    uint32_t marker = catalog_marker(&builder->catalog, name && name[0] ? name : "[unknown]");
    struct profile_process *process = &profile->processes.items[index];
    process->name = builder_string(builder, name ? name : "");
    process->function =
        profile->frames.items[profile->locations.items[marker].first_frame].function;
}

static struct error *new_process(struct builder *builder, pid_t pid, uint32_t *index)
{
    struct profile *profile = builder->profile;
    if (profile->processes.count >= THREAD_LIMIT)
        return error_create("more than %d processes", THREAD_LIMIT);
    *index = (uint32_t)profile->processes.count;
    ARRAY_PUSH(
        &profile->processes,
        (struct profile_process){.recording = (uint32_t)profile->recordings.count - 1, .pid = pid});
    ARRAY_PUSH(&builder->processes, (struct process_state){0});
    name_process(builder, *index, NULL);
    id_table_set(&builder->recording.processes, pid, *index);
    return NULL;
}

struct error *tasks_process(struct builder *builder, pid_t pid, uint32_t *process)
{
    *process = id_table_find(&builder->recording.processes, pid);
    return *process == PROFILE_NONE ? new_process(builder, pid, process) : NULL;
}

static void reselect(struct builder *builder, uint32_t index)
{
    struct profile_thread *thread = &builder->profile->threads.items[index];
    bool passes = filter_passes_thread(&builder->filter, index);
    builder->threads.items[index].passes = passes;
    thread->selected = passes || thread->running || thread->blocked;
}

/* A thread's new name is often seen just before the exec that gave it, and would then label all
 * that the old program did. */
static void undo_rename_by_exec(struct builder *builder, uint32_t process,
                                const struct process_record *record)
{
    uint32_t index = id_table_find(&builder->recording.threads, record->pid);
    if (index == PROFILE_NONE || !record->name)
        return;
    struct profile_thread *thread = &builder->profile->threads.items[index];
    const char *old_name = builder->profile->processes.items[process].name;
    if (thread->process != process || thread->exited || !old_name[0] ||
        strcmp(thread->name, record->name) != 0)
        return;
    thread->name = old_name;
    reselect(builder, index);
}

struct error *tasks_add_process(struct builder *builder, const struct process_record *record,
                                struct record_place *place)
{
    TRY(tasks_process(builder, record->pid, &place->process));
    struct process_state *old = &builder->processes.items[place->process];
    if (old->announced) {
        old->superseded = true;
        undo_rename_by_exec(builder, place->process, record);
        code_space_finish(&old->space, &builder->code);
        TRY(new_process(builder, record->pid, &place->process));
    } else {
        code_space_finish(&old->space, &builder->code);
    }
    builder->processes.items[place->process].announced = true;
    name_process(builder, place->process, record->name);
    struct profile_process *process = &builder->profile->processes.items[place->process];
    process->parent = record->parent ? record->parent : process->parent;
    process->inner_pid = record->inner_pid;
    process->machine = record->machine;
    process->executable = builder_string(builder, record->executable);
    process->command_line = builder_string(builder, record->command_line);
    process->related = record->related;
    return NULL;
}

static void leave_process(struct builder *builder, uint32_t process)
{
    struct process_state *state = &builder->processes.items[process];
    if (--state->live_threads == 0)
        code_space_forget_stacks(&state->space);
}

static struct error *end_thread(struct builder *builder, uint32_t index, int64_t time)
{
    TRY(samples_close(builder, index, time));
    struct profile_thread *thread = &builder->profile->threads.items[index];
    if (!thread->exited && !builder->recording.past_window) {
        thread->exited = true;
        leave_process(builder, thread->process);
    }
    return NULL;
}

static struct error *new_thread(struct builder *builder, pid_t pid, pid_t tid, int64_t time,
                                uint32_t *index)
{
    struct profile *profile = builder->profile;
    if (profile->threads.count >= THREAD_LIMIT)
        return error_create("more than %d threads", THREAD_LIMIT);
    uint32_t process;
    TRY(tasks_process(builder, pid, &process));
    *index = (uint32_t)profile->threads.count;
    const char *name = pid == tid ? profile->processes.items[process].name : "";
    ARRAY_PUSH(&profile->threads, (struct profile_thread){
                                      .process = process,
                                      .tid = tid,
                                      .name = builder_string(builder, name),
                                      .first_seen = time,
                                      .last.activity = {.thread = *index, .stack = PROFILE_NONE},
                                  });
    ARRAY_PUSH(&builder->threads, (struct thread_state){.syscall_stack = PROFILE_NONE});
    builder->processes.items[process].live_threads++;
    id_table_set(&builder->recording.threads, tid, *index);
    reselect(builder, *index);
    return NULL;
}

uint32_t tasks_find_thread(const struct builder *builder, pid_t tid)
{
    /* The old classic style names no thread, so a lone one is meant. */
    const struct id_table *threads = &builder->recording.threads;
    if (tid == 0 && threads->indexes.count == 1)
        return threads->indexes.items[0];
    return id_table_find(threads, tid);
}

static void see_thread(struct builder *builder, uint32_t index, int64_t time,
                       struct record_place *place)
{
    struct profile_thread *thread = &builder->profile->threads.items[index];
    if (!thread->first_seen)
        thread->first_seen = time;
    if (time > thread->last_seen)
        thread->last_seen = time;
    place->thread = index;
    place->process = thread->process;
}

/* A classic T: line, or a trace, can name a thread before its process is known. */
static struct error *move_thread(struct builder *builder, uint32_t index, pid_t pid)
{
    uint32_t process;
    TRY(tasks_process(builder, pid, &process));
    struct profile_thread *thread = &builder->profile->threads.items[index];
    leave_process(builder, thread->process);
    builder->processes.items[process].live_threads++;
    thread->process = process;
    reselect(builder, index);
    return NULL;
}

/* With `is_spawn`, an id whose thread has exited is a new thread whatever the time. */
static struct error *find_or_add_thread(struct builder *builder, pid_t pid, pid_t tid, int64_t time,
                                        bool is_spawn, struct record_place *place)
{
    uint32_t index = tasks_find_thread(builder, tid);
    if (index == PROFILE_NONE) {
        TRY(new_thread(builder, pid, tid, time, &index));
    } else {
        const struct profile_thread *thread = &builder->profile->threads.items[index];
        pid_t old_pid = profile_process_of(builder->profile, index)->pid;
        bool moved = pid && pid != old_pid;
        bool over = thread->exited ? is_spawn || time > thread->last_seen
                                   : builder->processes.items[thread->process].superseded;
        if (over || (moved && thread->last.activity.stack != PROFILE_NONE)) {
            TRY(end_thread(builder, index, time));
            TRY(new_thread(builder, pid ? pid : old_pid, tid, time, &index));
        } else if (moved && !thread->exited) {
            TRY(move_thread(builder, index, pid));
        }
    }
    see_thread(builder, index, time, place);
    return NULL;
}

struct error *tasks_thread(struct builder *builder, pid_t pid, pid_t tid, int64_t time,
                           struct record_place *place)
{
    return find_or_add_thread(builder, pid, tid, time, false, place);
}

struct error *tasks_add_thread(struct builder *builder, const struct thread_record *record,
                               struct record_place *place)
{
    TRY(find_or_add_thread(builder, record->pid, record->tid, record->time, true, place));
    struct profile_thread *thread = &builder->profile->threads.items[place->thread];
    thread->inner_tid = record->inner_tid;
    if (record->name && !thread->named_by_runtime) {
        thread->name = builder_string(builder, record->name);
        if (record->pid == record->tid &&
            !builder->profile->processes.items[place->process].name[0])
            name_process(builder, place->process, record->name);
    }
    reselect(builder, place->thread);
    return NULL;
}

struct error *tasks_describe_thread(struct builder *builder,
                                    const struct runtime_thread_record *record,
                                    struct record_place *place)
{
    TRY(tasks_thread(builder, record->pid, record->tid, 0, place));
    struct profile_thread *thread = &builder->profile->threads.items[place->thread];
    if (builder->recording.past_window)
        return NULL;
    thread->runtime_state = builder_string(builder, record->state);
    thread->internal = record->internal;
    if (record->name) {
        thread->name = builder_string(builder, record->name);
        thread->named_by_runtime = true;
        reselect(builder, place->thread);
    }
    return NULL;
}

struct error *tasks_add_spawn(struct builder *builder, const struct spawn_record *record,
                              struct record_place *place)
{
    struct record_place child;
    TRY(tasks_thread(builder, record->pid, record->tid, record->time, place));
    TRY(tasks_thread(builder, record->child_pid, record->child_tid, record->time, &child));
    if (record->child_pid == record->child_tid)
        builder->profile->processes.items[child.process].parent = record->pid;
    return NULL;
}

struct error *tasks_add_exit(struct builder *builder, const struct exit_record *record,
                             struct record_place *place)
{
    uint32_t index = tasks_find_thread(builder, record->tid);
    if (index == PROFILE_NONE)
        TRY(new_thread(builder, record->pid, record->tid, record->time, &index));
    see_thread(builder, index, record->time, place);
    TRY(end_thread(builder, index, record->time));
    waits_restore_at_exit(builder, index, record->time);
    return NULL;
}

void tasks_end_recording(struct builder *builder)
{
    struct recording_state *recording = &builder->recording;
    for (size_t i = recording->first_thread; i < builder->threads.count; i++) {
        struct profile_thread *thread = &builder->profile->threads.items[i];
        thread->exited |= builder->processes.items[thread->process].superseded;
        ARRAY_DEINIT(&builder->threads.items[i].named_frames);
        waits_forget_ended(builder, (uint32_t)i);
    }
    for (size_t i = recording->first_process; i < builder->processes.count; i++)
        code_space_finish(&builder->processes.items[i].space, &builder->code);
    range_map_deinit(&builder->code.kernel_names);
    ARRAY_DEINIT(&builder->code.runtime_frames);
    id_table_deinit(&recording->processes);
    id_table_deinit(&recording->threads);
}
