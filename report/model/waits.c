#include "report/model/builder_parts.h"

#include "base/clock.h"

static size_t size_of_string(const char *text)
{
    return text ? strlen(text) + 1 : 0;
}

/* One allocation, so that free releases it. */
static struct wait_record *copy_wait(const struct wait_record *wait)
{
    struct wait_record copy = *wait;
    const char **strings[] = {&copy.type,  &copy.object,       &copy.detail, &copy.members,
                              &copy.peers, &copy.holder_names, &copy.wchan,  &copy.kernel_stack};
    size_t holders_size = wait->holders.count * sizeof *wait->holders.ids;
    size_t size = sizeof copy + holders_size;
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        size += size_of_string(*strings[i]);

    struct wait_record *block = mem_alloc(size);
    char *next = (char *)(block + 1);
    copy.holders.ids = holders_size ? memcpy(next, wait->holders.ids, holders_size) : NULL;
    next += holders_size;
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        size_t string_size = size_of_string(*strings[i]);
        if (string_size)
            *strings[i] = memcpy(next, *strings[i], string_size);
        next += string_size;
    }
    *block = copy;
    return block;
}

/* Older recordings say these things only in words. */
static void set_flags_from_text(struct wait_record *wait)
{
    wait->shared |= wait->type && strstr(wait->type, "process-shared");
    wait->read_locked |= wait->type && strstr(wait->type, "read-locked");
    wait->connected |= wait->has_queues && wait->object && strstr(wait->object, " -> ");
}

void waits_name_data(struct builder *builder, uint32_t process, uint64_t address)
{
    if (!address || builder->next_wait_is_named)
        return;
    CLEANUP_FREE char *name =
        code_space_data_name(&builder->processes.items[process].space, &builder->code, address);
    profile_set_data_name(builder->profile, process, address, name);
}

static struct error *add_wait(struct builder *builder, const struct wait_record *wait,
                              struct record_place *place)
{
    TRY(tasks_thread(builder, wait->pid, wait->tid, 0, place));
    struct profile_thread *thread = &builder->profile->threads.items[place->thread];
    free(thread->wait);
    thread->wait = copy_wait(wait);
    set_flags_from_text(thread->wait);
    builder->profile->waits++;
    waits_name_data(builder, place->process, wait->address);
    builder->next_wait_is_named = false;
    return NULL;
}

static struct error *add_symptom(struct builder *builder, struct symptom_record symptom,
                                 struct record_place *place)
{
    struct profile *profile = builder->profile;
    symptom.object = builder_string(builder, symptom.object);
    if (symptom.kind == SYMPTOM_LOOP) {
        TRY(tasks_thread(builder, symptom.pid, symptom.tid, 0, place));
        profile->threads.items[place->thread].loop = symptom;
    } else if (symptom.kind != SYMPTOM_UNKNOWN) {
        TRY(tasks_process(builder, symptom.pid, &place->process));
        struct profile_process *process = &profile->processes.items[place->process];
        *(symptom.kind == SYMPTOM_BACKLOG ? &process->backlog : &process->frozen) = symptom;
    }
    return NULL;
}

struct error *waits_add(struct builder *builder, const struct record *record,
                        struct record_place *place)
{
    struct profile *profile = builder->profile;
    switch (record->kind) {
    case RECORD_WAIT:
        return add_wait(builder, &record->wait, place);
    case RECORD_DATA_NAME:
        TRY(tasks_process(builder, record->data_name.pid, &place->process));
        profile_set_data_name(profile, place->process, record->data_name.address,
                              record->data_name.name);
        builder->next_wait_is_named = true;
        return NULL;
    case RECORD_DEADLOCK:
        for (size_t i = 0; i < record->deadlock.threads.count; i++) {
            uint32_t thread = tasks_find_thread(builder, record->deadlock.threads.ids[i]);
            if (thread != PROFILE_NONE)
                profile->threads.items[thread].deadlocked = true;
        }
        return NULL;
    case RECORD_SYMPTOM:
        return add_symptom(builder, record->symptom, place);
    case RECORD_SPIN:
        TRY(tasks_thread(builder, record->spin.pid, record->spin.tid, 0, place));
        profile->threads.items[place->thread].spin = record->spin;
        return NULL;
    default:
        return NULL;
    }
}

void waits_forget_ended(struct builder *builder, uint32_t index)
{
    CLEANUP_FREE struct ended_wait *ended = TAKE(builder->threads.items[index].ended_wait);
    if (ended)
        free(ended->wait);
}

void waits_end(struct builder *builder, uint32_t index)
{
    struct profile_thread *thread = &builder->profile->threads.items[index];
    if (thread->wait) {
        waits_forget_ended(builder, index);
        const struct ended_wait ended = {thread->last, TAKE(thread->wait), thread->deadlocked};
        builder->threads.items[index].ended_wait = mem_copy(&ended, sizeof ended);
    }
    thread->deadlocked = false;
    thread->last.woken = true;
}

void waits_restore_at_exit(struct builder *builder, uint32_t index, int64_t time)
{
    const int64_t longest_dying = 500 * NS_PER_MS;
    struct profile_thread *thread = &builder->profile->threads.items[index];
    struct ended_wait *ended = builder->threads.items[index].ended_wait;
    if (ended && !thread->wait && !builder->recording.past_window &&
        time - ended->last.until < longest_dying) {
        thread->last = ended->last;
        thread->wait = TAKE(ended->wait);
        thread->deadlocked = ended->deadlocked;
    }
    waits_forget_ended(builder, index);
}
