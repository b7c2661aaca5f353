/* The verdict, with its threads and tasks as the parties of a diagram. */
#include "report/analysis/functions.h"
#include "report/text/hang.h"
#include "report/text/tasks.h"
#include "report/text/values.h"
#include "report/view/html/diagram.h"
#include "report/view/html/page.h"

static struct diagram_party party_of_thread(const struct hang *hang, const struct profile *profile,
                                            const struct hang_thread *of,
                                            const uint32_t *thread_index)
{
    const struct profile_thread *thread = &profile->threads.items[of->thread];
    uint32_t stack = thread->last.activity.stack;
    struct diagram_party party = {
        .own_frame = stack == PROFILE_NONE ? NULL : hang_own_frame(profile, stack),
        .stack = stack,
        .depth = stack == PROFILE_NONE ? 0 : blocking_call_depth(profile, &thread->last.activity),
        .thread = thread_index[of->thread],
        .verdict = of->verdict,
        .holders_inferred = of->wait.holders_inferred,
        .is_cause = of->behind,
    };
    buffer_printf(&party.name, "%s %d", thread->name, thread->tid);
    append_whereabouts(&party.name, profile, profile_process_of(profile, of->thread));
    buffer_append_string(&party.group_name, thread->name);
    hang_describe_wait(hang, profile, of, &party.wait);
    if (of->waits)
        hang_name_object(of, &party.object);
    ARRAY_FOR_EACH(holder, &of->holders)
        ARRAY_PUSH(&party.holders, *holder);
    return party;
}

static struct diagram_party party_of_gone_holder(pid_t tid)
{
    struct diagram_party party = {.stack = PROFILE_NONE,
                                  .thread = PROFILE_NONE,
                                  .verdict = VERDICT_ABANDONED_LOCK,
                                  .is_cause = true};
    buffer_printf(&party.name, "thread %d", tid);
    buffer_append_string(&party.wait, "ended with the lock held");
    return party;
}

/* They come first, so that each has its index in the hang. */
static void add_threads(diagram_parties *parties, const struct hang *hang,
                        const struct profile *profile, const uint32_t *thread_index)
{
    CLEANUP(interner_deinit) struct interner gone = {0};
    ARRAY_FOR_EACH(thread, &hang->threads) {
        struct diagram_party party = party_of_thread(hang, profile, thread, thread_index);
        const pid_t key[] = {thread->wait.gone_holder,
                             (pid_t)profile_task_key(profile, thread->thread).host};
        if (key[0])
            ARRAY_PUSH(&party.holders,
                       (uint32_t)hang->threads.count + intern(&gone, key, sizeof key, NULL));
        ARRAY_PUSH(parties, party);
    }
    ARRAY_FOR_EACH(entry, &gone.entries)
        ARRAY_PUSH(parties, party_of_gone_holder(*(const pid_t *)entry->bytes));
}

static struct diagram_party party_of_task(const struct hang_tasks *tasks,
                                          const struct profile *profile,
                                          const struct hang_task *task)
{
    const struct task_record *record = task->record;
    struct diagram_party party = {
        .own_frame = task_own_frame(profile, task->task->stack),
        .stack = task->task->stack,
        .thread = PROFILE_NONE,
        .verdict = task->verdict,
        .holders_inferred = record->holders_inferred,
        .is_cause = task->holds_up,
        .stands_alone = verdict_is_hang(task->verdict),
    };
    task_name(profile, task, &party.name);
    task_name(profile, task, &party.group_name);
    task_describe_wait(tasks, profile, task, &party.wait);
    buffer_printf(&party.object, "%s ", record->type ?: wait_kind_name(record->kind));
    task_object(profile, task, &party.object);
    return party;
}

/* Only hung tasks have arrows: a healthy program has thousands that wait for each other. */
static void add_tasks(diagram_parties *parties, const struct hang_tasks *tasks,
                      const struct profile *profile)
{
    uint32_t first = (uint32_t)parties->count;
    ARRAY_FOR_EACH(task, &tasks->all) {
        struct diagram_party party = party_of_task(tasks, profile, task);
        for (size_t i = 0; verdict_is_hang(task->verdict) && i < task->record->holders.count; i++) {
            const struct hang_task *holder = task_holder(tasks, task, i);
            if (holder)
                ARRAY_PUSH(&party.holders, first + (uint32_t)(holder - tasks->all.items));
        }
        ARRAY_PUSH(parties, party);
    }
}

static void write_headline(struct json *json, const struct hang *hang,
                           const struct profile *profile)
{
    bool is_hang = verdict_is_hang(hang->verdict), only_crashed = hang->crashed && !is_hang;
    CLEANUP_FREE char *headline =
        only_crashed ? hang_crash_headline(hang, profile) : hang_headline(hang, profile);
    json_string(json, "title", only_crashed ? "Crashed" : hang_title(hang));
    page_write_text(json, "text", headline);
    json_string(json, "certainty", is_hang ? certainty_name(hang->certainty) : NULL);
    json_bool(json, "alarming", is_hang || hang->crashed);
}

void page_write_verdict(struct json *json, const struct profile *profile,
                        const uint32_t *thread_index)
{
    /* Only sampling in rounds sees the threads that wait. */
    if (!profile->count || !profile_is_wall_clock(profile) ||
        recording_is_imported(profile->recordings.items)) {
        json_null(json, "verdict");
        return;
    }
    CLEANUP(hang_deinit) struct hang hang;
    hang_init(&hang, profile);
    CLEANUP(diagram_parties_deinit) diagram_parties parties = {0};
    add_threads(&parties, &hang, profile, thread_index);
    if (verdict_is_hang(hang.tasks.verdict))
        add_tasks(&parties, &hang.tasks, profile);
    json_begin_object(json, "verdict");
    write_headline(json, &hang, profile);
    diagram_write(json, profile, &parties);
    json_end_object(json);
}
