#include "report/model/builder_parts.h"

#include "report/model/limits.h"

static struct error *begin_list(struct builder *builder, const struct task_list_record *record,
                                struct record_place *place)
{
    TRY(tasks_process(builder, record->pid, &place->process));
    struct profile_task_list *list = &builder->profile->processes.items[place->process].task_list;
    list->tasks.count = 0;
    list->record = *record;
    list->record.language = builder_string(builder, record->language);
    list->record.problem = builder_string(builder, record->problem);
    return NULL;
}

/* Thousands of tasks have one stack. The key starts with a NUL, as no sample's text does. */
static uint32_t find_stack(struct builder *builder, struct code_space *space,
                           const struct call_stack *stack)
{
    size_t length = 1 + 2 * stack->frame_count;
    CLEANUP_FREE uint64_t *key = mem_alloc(length * sizeof *key);
    key[0] = (uint64_t)stack->end << 32;
    for (size_t i = 0; i < stack->frame_count; i++) {
        key[1 + 2 * i] = stack->frames[i].address;
        key[2 + 2 * i] = stack->frames[i].flags;
    }
    uint32_t *id =
        code_space_cached_stack(space, (struct bytes){(uint8_t *)key, length * sizeof *key});
    if (*id == PROFILE_NONE)
        *id = code_space_stack(space, &builder->code, stack);
    return *id;
}

static struct error *add_task(struct builder *builder, const struct task_record *record,
                              struct record_place *place)
{
    TRY(tasks_process(builder, record->pid, &place->process));
    struct profile *profile = builder->profile;
    struct profile_task_list *list = &profile->processes.items[place->process].task_list;
    if (!list->record.language)
        return error_create("a task comes before its task_list");
    if (list->tasks.count >= THREAD_LIMIT)
        return error_create("more than %d tasks in one process", THREAD_LIMIT);
    struct code_space *space = &builder->processes.items[place->process].space;
    struct profile_task task = {*record, find_stack(builder, space, &record->stack), PROFILE_NONE};
    if (record->origin.frame_count)
        task.origin = find_stack(builder, space, &record->origin);
    task.record.stack = task.record.origin = (struct call_stack){0};
    const char **strings[] = {&task.record.name,   &task.record.state,   &task.record.type,
                              &task.record.object, &task.record.members, &task.record.detail};
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        *strings[i] = builder_string(builder, *strings[i]);
    if (record->holders.count)
        task.record.holders.ids = arena_copy(&profile->storage, record->holders.ids,
                                             record->holders.count * sizeof(pid_t));
    if (record->address && !profile_data_name(profile, place->process, record->address)) {
        CLEANUP_FREE char *name = code_space_data_name(space, &builder->code, record->address);
        if (name)
            profile_set_data_name(profile, place->process, record->address, name);
    }
    ARRAY_PUSH(&list->tasks, task);
    return NULL;
}

struct error *task_list_add(struct builder *builder, const struct record *record,
                            struct record_place *place)
{
    return record->kind == RECORD_TASK_LIST ? begin_list(builder, &record->task_list, place)
                                            : add_task(builder, &record->task, place);
}
