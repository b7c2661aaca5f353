#include "report/text/tasks.h"

#include "base/text.h"
#include "report/text/values.h"

#include <inttypes.h>

enum { HOLDERS_NAMED = 3 };

const char *task_noun(const struct profile *profile, const struct hang_task *task)
{
    const char *language = profile->processes.items[task->process].task_list.record.language;
    return strcmp(language, "go") == 0 ? "goroutine" : "task";
}

void task_short_name(const struct hang_task *task, struct buffer *out)
{
    if (task->record->name)
        buffer_append_string(out, task->record->name);
    else
        buffer_printf(out, "%" PRIu64, task->record->id);
    if (task->record->is_main)
        buffer_append_string(out, " (main)");
}

void task_name(const struct profile *profile, const struct hang_task *task, struct buffer *out)
{
    buffer_printf(out, "%s ", task_noun(profile, task));
    task_short_name(task, out);
    append_whereabouts(out, profile, &profile->processes.items[task->process]);
}

void task_object(const struct profile *profile, const struct hang_task *task, struct buffer *out)
{
    const struct task_record *record = task->record;
    const char *name = record->object;
    if (!name && record->address)
        name = profile_data_name(profile, task->process, record->address);
    if (name)
        buffer_append_string(out, name);
    else if (record->address)
        buffer_printf(out, "0x%" PRIx64, record->address);
}

static void name_type_and_object(const struct profile *profile, const struct hang_task *task,
                                 struct buffer *out)
{
    const struct task_record *record = task->record;
    buffer_append_string(out, record->type ? record->type : wait_kind_name(record->kind));
    if (record->object || record->address)
        buffer_append_char(out, ' ');
    task_object(profile, task, out);
}

static const char *verb_of(const struct task_record *record)
{
    if (record->kind == WAIT_SELECT)
        return "in";
    if (record->kind == WAIT_QUEUE && record->access)
        return record->access == ACCESS_WRITE ? "to send to" : "to receive from";
    switch (record->access) {
    case ACCESS_READ:
        return record->kind == WAIT_RWLOCK ? "to read-lock" : "to read from";
    case ACCESS_WRITE:
        return record->kind == WAIT_RWLOCK ? "to write-lock" : "to write to";
    case ACCESS_ACCEPT:
        return "to accept on";
    case ACCESS_CONNECT:
        return "to connect";
    default:
        return "for";
    }
}

static void name_holders(const struct hang_tasks *tasks, const struct profile *profile,
                         const struct hang_task *task, struct buffer *out)
{
    size_t count = task->record->holders.count, named = 0;
    for (size_t i = 0; i < count && named < HOLDERS_NAMED; i++) {
        const struct hang_task *holder = task_holder(tasks, task, i);
        if (!holder)
            continue;
        /* Readers queue behind a writer that has not got the lock either. */
        bool is_ahead =
            task_wants_lock(holder) && holder->record->address == task->record->address &&
            task->record->access == ACCESS_READ && holder->record->access == ACCESS_WRITE;
        buffer_append_string(out, named++                 ? ", "
                                  : is_ahead              ? ", behind the waiting writer "
                                  : task_wants_lock(task) ? ", held by "
                                                          : ", which depends on ");
        if (holder == task)
            buffer_append_string(out, "itself");
        else
            task_name(profile, holder, out);
    }
    if (named && count > named)
        buffer_printf(out, " and %zu more", count - named);
    if (named && task->record->holders_inferred)
        buffer_append_string(out, " (inferred)");
    if (!named && task_wants_lock(task))
        buffer_append_string(out, ", whose holder is unknown");
}

static void describe_object_wait(const struct profile *profile, const struct hang_task *task,
                                 struct buffer *out)
{
    const struct task_record *record = task->record;
    if (record->kind == WAIT_SLEEP) {
        buffer_append_string(out, "sleeps");
    } else if (record->kind == WAIT_OTHER && !record->type && !record->object) {
        buffer_printf(out, "waits%s%s", record->state ? ": " : "",
                      record->state ? record->state : "");
    } else {
        buffer_printf(out, "waits %s ", verb_of(record));
        name_type_and_object(profile, task, out);
    }
}

void task_describe_wait(const struct hang_tasks *tasks, const struct profile *profile,
                        const struct hang_task *task, struct buffer *out)
{
    const struct task_record *record = task->record;
    if (!record->waits) {
        buffer_append_string(out, record->tid ? "runs" : "is ready to run");
    } else {
        describe_object_wait(profile, task, out);
        name_holders(tasks, profile, task, out);
        if (record->timed && record->kind != WAIT_SLEEP)
            buffer_append_string(out, ", with a timeout");
    }
    if (record->tid)
        buffer_printf(out, "%s on thread %d", record->waits ? "," : "", record->tid);
}

static void append_place(const struct profile *profile, const struct hang_task *task,
                         struct buffer *out)
{
    const struct profile_frame *frame = task_own_frame(profile, task->task->stack);
    if (frame && frame->file)
        buffer_printf(out, " at %s:%" PRIu32, text_base_name(frame->file), frame->line);
}

static void deadlock_headline(const struct hang_tasks *tasks, const struct profile *profile,
                              struct buffer *out)
{
    const struct task_indexes *cycle = &tasks->cycles.items[0];
    const struct hang_task *first = &tasks->all.items[cycle->items[0]];
    if (cycle->count > 1) {
        buffer_printf(out, "%zu %ss wait for each other", cycle->count, task_noun(profile, first));
    } else {
        task_name(profile, first, out);
        buffer_append_string(out, task_wants_lock(first) ? " waits for a lock that it holds itself"
                                                         : " waits for itself");
    }
    size_t others = tasks->cycles.count - 1;
    if (others)
        buffer_printf(out, ", with %zu more cycle%s", others, plural(others));
    if (tasks->blocked)
        buffer_printf(out, ", and %s more %s blocked", format_count(tasks->blocked).text,
                      tasks->blocked == 1 ? "is" : "are");
}

static void blocked_headline(const struct hang_tasks *tasks, const struct profile *profile,
                             struct buffer *out)
{
    const struct hang_task *first = task_group_first(tasks, &tasks->groups.items[0]);
    size_t count = 0;
    ARRAY_FOR_EACH(task, &tasks->all) {
        if (task->verdict == VERDICT_BLOCKED && task != first)
            count += first->holds_up ? &tasks->all.items[task->root] == first : 1;
    }
    if (first->holds_up) {
        buffer_printf(out, "%s %s%s behind ", format_count(count).text, task_noun(profile, first),
                      count == 1 ? " waits" : "s wait");
        task_name(profile, first, out);
        buffer_append_string(out, first->endless ? ", which can never wake" : "");
        append_place(profile, first, out);
        return;
    }
    task_name(profile, first, out);
    buffer_append_string(out, first->endless ? " can never wake: it " : " ");
    describe_object_wait(profile, first, out);
    append_place(profile, first, out);
    if (count)
        buffer_printf(out, ", and %s more %s blocked", format_count(count).text,
                      count == 1 ? "is" : "are");
}

static void idle_headline(const struct hang_tasks *tasks, const struct profile *profile,
                          struct buffer *out)
{
    size_t count = tasks->count - tasks->internal - tasks->leaked;
    buffer_printf(out, "%s %s%s, and none was found to be stuck", format_count(count).text,
                  task_noun(profile, tasks->all.items), count == 1 ? " waits" : "s wait");
    if (tasks->leaked)
        buffer_printf(out, ", but %s more %s leaked", format_count(tasks->leaked).text,
                      tasks->leaked == 1 ? "has" : "have");
    ARRAY_FOR_EACH(task, &tasks->all) {
        if (task->record->is_main && task->record->waits) {
            buffer_append_string(out, "; main ");
            describe_object_wait(profile, task, out);
            append_place(profile, task, out);
            break;
        }
    }
}

void tasks_headline(const struct hang_tasks *tasks, const struct profile *profile,
                    struct buffer *out)
{
    if (tasks->verdict == VERDICT_DEADLOCK)
        deadlock_headline(tasks, profile, out);
    else if (tasks->verdict == VERDICT_BLOCKED)
        blocked_headline(tasks, profile, out);
    else if (tasks->verdict == VERDICT_IDLE)
        idle_headline(tasks, profile, out);
    else
        buffer_printf(
            out, "%s of %s %s%s %s at work, and none is stuck", format_count(tasks->active).text,
            format_count(tasks->count - tasks->internal).text, task_noun(profile, tasks->all.items),
            plural(tasks->count - tasks->internal), tasks->active == 1 ? "is" : "are");
}
