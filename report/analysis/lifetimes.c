#include "report/analysis/lifetimes.h"

void lifetimes_deinit(struct lifetimes *lifetimes)
{
    ARRAY_DEINIT(&lifetimes->all);
    ARRAY_DEINIT(&lifetimes->current);
    interner_deinit(&lifetimes->tids);
    *lifetimes = (struct lifetimes){0};
}

uint32_t lifetimes_use(struct lifetimes *lifetimes, const struct profile *profile, uint32_t index)
{
    const struct profile_thread *thread = &profile->threads.items[index];
    const struct profile_process *process = profile_process_of(profile, index);
    bool added;
    uint32_t key = intern(&lifetimes->tids, &thread->tid, sizeof thread->tid, &added);
    if (added)
        ARRAY_PUSH(&lifetimes->current, PROFILE_NONE);
    uint32_t *current = &lifetimes->current.items[key];
    if (*current == PROFILE_NONE || lifetimes->all.items[*current].pid != process->pid) {
        *current = (uint32_t)lifetimes->all.count;
        ARRAY_PUSH(&lifetimes->all,
                   (struct lifetime){process->pid, thread->tid, 0, "", "",
                                     profile->recordings.items[process->recording].host});
    }
    struct lifetime *lifetime = &lifetimes->all.items[*current];
    if (!lifetime->parent)
        lifetime->parent = process->parent;
    if (*process->name)
        lifetime->process_name = process->name;
    lifetime->name = *thread->name ? thread->name : lifetime->process_name;
    return *current;
}

void lifetimes_observe(struct lifetimes *lifetimes, const struct profile *profile,
                       const struct record *record, uint32_t thread)
{
    if (record->kind != RECORD_EXIT && record->kind != RECORD_THREAD)
        return;
    pid_t tid = record->kind == RECORD_EXIT ? record->exit.tid : record->thread.tid;
    uint32_t key = intern_find(&lifetimes->tids, &tid, sizeof tid);
    if (key == INTERN_NONE || lifetimes->current.items[key] == PROFILE_NONE)
        return;
    if (record->kind == RECORD_EXIT)
        lifetimes->current.items[key] = PROFILE_NONE;
    else if (thread != PROFILE_NONE)
        lifetimes_use(lifetimes, profile, thread);
}
