#include "format/wait_actors.h"

void actors_deinit(struct actors *actors)
{
    interner_deinit(&actors->ids);
    ARRAY_DEINIT(&actors->all);
}

struct actor *actors_find(const struct actors *actors, pid_t id)
{
    uint32_t entry = intern_find(&actors->ids, &id, sizeof id);
    return entry == INTERN_NONE ? NULL : &actors->all.items[entry];
}

bool thread_is_suspect(const struct thread_facts *facts)
{
    const struct wait_record *wait = facts->wait;
    return wait &&
           (facts->in_knot || wait_kind_is_lock(wait->kind) || wait->purpose == PURPOSE_FORSAKEN ||
            (wait_is_for_result(wait) && !wait->holders.count));
}

void actors_add(struct actors *actors, pid_t id, const struct thread_facts *facts, uint32_t index,
                bool can_act)
{
    bool added;
    uint32_t entry = intern(&actors->ids, &id, sizeof id, &added);
    if (added)
        ARRAY_PUSH(&actors->all,
                   (struct actor){.gravest = index, .parent = facts->parent, .all_in_knot = true});
    struct actor *actor = &actors->all.items[entry];
    const struct wait_record *wait = facts->wait;
    actor->all_in_knot &= facts->in_knot;
    actor->has_internal |= facts->internal;
    if (!can_act)
        return;
    bool moving =
        !wait || !facts->stuck || wait->timed || wait->timer_may_end || wait->kind == WAIT_SLEEP;
    bool within = wait && !facts->wait_is_guessed && wait_is_within_process(wait);
    if (wait && wait->kind == WAIT_SLEEP && wait->timeout < BEYOND_DOUBT_AFTER &&
        wait->timeout > actor->nap)
        actor->nap = wait->timeout;
    actor->own++;
    actor->restless |= !wait || !facts->stuck;
    actor->suspects += thread_is_suspect(facts);
    actor->moving += moving;
    actor->wakeable += moving || !within || facts->has_hidden_peers;
    if (wait && facts->stuck && !facts->has_hidden_peers)
        actor->resting +=
            moving ? within && wait->purpose == PURPOSE_WORK : wait->kind == WAIT_SIGNAL;
}
