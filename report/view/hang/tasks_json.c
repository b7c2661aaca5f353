#include "report/view/hang/tasks.h"

#include "base/clock.h"
#include "report/text/tasks.h"

#include <inttypes.h>

static void write_if_known(struct json *json, const char *key, const char *text)
{
    if (text)
        json_string(json, key, text);
}

static void write_ids(struct json *json, const char *key, const struct hang_tasks *tasks,
                      const struct task_indexes *indexes)
{
    json_begin_array(json, key);
    ARRAY_FOR_EACH(index, indexes)
        json_unsigned(json, NULL, tasks->all.items[*index].record->id);
    json_end_array(json);
}

static void write_wait(struct json *json, const struct hang_tasks *tasks,
                       const struct profile *profile, const struct hang_task *task)
{
    const struct task_record *record = task->record;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    task_object(profile, task, &text);
    json_begin_object(json, "waits_for");
    json_string(json, "kind", wait_kind_name(record->kind));
    json_string(json, "object", text.length ? buffer_string(&text) : NULL);
    json_begin_array(json, "holders");
    for (size_t i = 0; i < record->holders.count; i++) {
        const struct hang_task *holder = task_holder(tasks, task, i);
        if (holder)
            json_unsigned(json, NULL, holder->record->id);
    }
    json_end_array(json);
    if (record->holders.count)
        json_string(json, "holders_are", record->holders_inferred ? "inferred" : "recorded");
    write_if_known(json, "type", record->type);
    write_if_known(json, "access", wait_access_name(record->access));
    write_if_known(json, "detail", record->detail);
    if (record->address) {
        CLEANUP_FREE char *address = mem_format("0x%" PRIx64, record->address);
        json_string(json, "address", address);
    }
    if (record->members) {
        CLEANUP_FREE char *copy = mem_strdup(record->members);
        json_begin_array(json, "cases");
        for (char *rest = copy; rest;)
            json_string(json, NULL, strsep(&rest, "\n"));
        json_end_array(json);
    }
    json_bool(json, "timed", record->timed);
    json_end_object(json);
}

static void write_task(struct json *json, const struct hang_tasks *tasks,
                       const struct profile *profile, const struct hang_task *task)
{
    const struct task_record *record = task->record;
    json_newline(json);
    json_begin_object(json, NULL);
    json_host(json, profile, &profile->processes.items[task->process]);
    json_integer(json, "pid", record->pid);
    json_unsigned(json, "id", record->id);
    if (record->tid)
        json_integer(json, "tid", record->tid);
    else
        json_null(json, "tid");
    json_string(json, "name", record->name);
    json_string(json, "language",
                profile->processes.items[task->process].task_list.record.language);
    json_string(json, "state", record->state);
    json_string(json, "verdict", verdict_name(task->verdict));
    json_bool(json, "main", record->is_main);
    json_bool(json, "internal", record->internal);
    json_bool(json, "never_wakes", task->endless);
    json_bool(json, "leaked", task->leaked);
    if (record->waits && record->waited)
        json_time(json, "still_seconds", record->waited, NS_PER_SECOND);
    else
        json_null(json, "still_seconds");
    if (record->waits)
        write_wait(json, tasks, profile, task);
    else
        json_null(json, "waits_for");
    json_stack(json, "frames", profile, task->task->stack);
    json_string(json, "stack_end", stack_end_name(profile->stacks.items[task->task->stack].end));
    json_stack(json, "created_by", profile, task->task->origin);
    json_end_object(json);
}

static void write_leaks(struct json *json, const struct hang_tasks *tasks,
                        const struct profile *profile)
{
    json_begin_array(json, "leaks");
    ARRAY_FOR_EACH(group, &tasks->groups) {
        const struct hang_task *first = task_group_first(tasks, group);
        if (!first->leaked)
            continue;
        const struct profile_frame *frame = task_own_frame(profile, first->task->stack);
        json_begin_object(json, NULL);
        json_unsigned(json, "count", group->members.count);
        if (frame) {
            json_string(json, "function", profile_function_of(profile, frame)->name);
            json_string(json, "file", frame->file);
            json_unsigned(json, "line", frame->line);
        }
        write_ids(json, "tasks", tasks, &group->members);
        json_end_object(json);
    }
    json_end_array(json);
}

void tasks_write_json(struct json *json, const struct hang_tasks *tasks,
                      const struct profile *profile)
{
    CLEANUP_ARRAY ARRAY(const struct task_list_record *) lists = {0};
    ARRAY_FOR_EACH(process, &profile->processes) {
        if (hang_tasks_cover(tasks, process) && process->task_list.record.language)
            ARRAY_PUSH(&lists, &process->task_list.record);
    }
    if (!lists.count)
        return;
    json_begin_array(json, "task_notes");
    ARRAY_FOR_EACH(list, &lists)
        write_if_known(json, NULL, (*list)->problem);
    json_end_array(json);
    json_begin_array(json, "task_cycles");
    ARRAY_FOR_EACH(cycle, &tasks->cycles)
        write_ids(json, NULL, tasks, cycle);
    json_end_array(json);
    write_leaks(json, tasks, profile);
    json_begin_array(json, "tasks");
    ARRAY_FOR_EACH(group, &tasks->groups) {
        ARRAY_FOR_EACH(index, &group->members)
            write_task(json, tasks, profile, &tasks->all.items[*index]);
    }
    json_end_array(json);
}
