/* In each round, the time that a lock's waiters lose is divided among those whose samples of that
 * round hold it. With none it goes to nobody, unless a sample comes late and counts for that round.
 */
#include "report/model/builder_parts.h"

enum { UNCLAIMED_LIMIT = 64, HOLDER_LIMIT = 256 };

static struct error *find_lock(struct builder *builder, const struct lock_identity *identity,
                               uint32_t *index, struct record_place *place)
{
    struct lock_states *locks = &builder->locks;
    TRY(tasks_process(builder, identity->pid, &place->process));
    const char *object = builder_string(builder, identity->object);
    const uint64_t key[] = {place->process, identity->address,
                            identity->address ? 0 : (uintptr_t)object};
    bool added;
    *index = intern(&locks->keys, key, sizeof key, &added);
    if (added) {
        ARRAY_PUSH(&builder->profile->locks,
                   (struct profile_lock){.process = place->process, .address = identity->address});
        ARRAY_PUSH(&locks->all, (struct lock_state){0});
    }
    if (object)
        builder->profile->locks.items[*index].object = object;
    return NULL;
}

static uint32_t find_use(struct builder *builder, const struct profile_lock_use *use)
{
    const uint64_t key[] = {
        use->lock,  use->holds,           use->evidence,           use->thread,
        use->stack, (uint64_t)use->state, (uintptr_t)use->syscall, (uint64_t)use->tid};
    bool added;
    uint32_t index = intern(&builder->locks.use_keys, key, sizeof key, &added);
    if (added)
        ARRAY_PUSH(&builder->profile->lock_uses, *use);
    builder->profile->lock_uses.items[index].samples++;
    return index;
}

static struct profile_lock_use use_by(const struct builder *builder, uint32_t lock, uint32_t index)
{
    const struct profile_thread *thread = &builder->profile->threads.items[index];
    const struct profile_activity *activity = &thread->last.activity;
    return (struct profile_lock_use){.lock = lock,
                                     .thread = index,
                                     .stack = activity->stack,
                                     .state = activity->state,
                                     .syscall = activity->syscall,
                                     .tid = thread->tid};
}

static struct lock_state *activate(struct builder *builder, uint32_t index)
{
    struct lock_state *lock = &builder->locks.all.items[index];
    if (!lock->is_active)
        ARRAY_PUSH(&builder->locks.active, index);
    lock->is_active = true;
    return lock;
}

/* PROFILE_NONE unless the thread's latest sample still counts. */
static uint32_t sampled_thread(const struct builder *builder, pid_t tid)
{
    uint32_t thread = tasks_find_thread(builder, tid);
    return thread != PROFILE_NONE && builder->threads.items[thread].sample.open ? thread
                                                                                : PROFILE_NONE;
}

static struct error *add_wait(struct builder *builder, const struct lock_wait_record *wait,
                              struct record_place *place)
{
    struct profile *profile = builder->profile;
    uint32_t index;
    TRY(find_lock(builder, &wait->lock, &index, place));
    struct profile_lock *described = &profile->locks.items[index];
    if (wait->kind != WAIT_FUTEX || described->kind == WAIT_OTHER)
        described->kind = wait->kind;
    if (wait->type)
        described->type = builder_string(builder, wait->type);
    if (!builder->locks.all.items[index].is_named)
        waits_name_data(builder, place->process, wait->lock.address);
    builder->locks.all.items[index].is_named = true;

    place->thread = sampled_thread(builder, wait->tid);
    if (place->thread == PROFILE_NONE)
        return NULL;
    struct open_sample *sample = &builder->threads.items[place->thread].sample;
    if (sample->bucket == PROFILE_NONE || sample->lock_use != PROFILE_NONE ||
        activity_is_running(&profile->threads.items[place->thread].last.activity))
        return NULL;
    const struct profile_lock_use use = use_by(builder, index, place->thread);
    sample->lock_use = find_use(builder, &use);
    profile->threads.items[place->thread].waited_for_lock |= wait->kind != WAIT_FUTEX;
    sample->lock_counted_to = sample->round_mark;
    profile->lock_uses.items[sample->lock_use].amount +=
        sample->counts.all * builder->recording.unit;
    struct lock_state *lock = activate(builder, index);
    lock->waited += sample->counts.all;
    lock->held_waiters += sample->held;
    sample->lock_round = builder->recording.rounds_closed;
    lock->new_held_waiters += sample->held;
    return NULL;
}

static void credit(struct builder *builder, uint32_t use, const struct waited_round *round,
                   size_t holders)
{
    uint64_t unit = builder->recording.unit;
    builder->profile->lock_uses.items[use].amount += round->waited * unit / holders;
    if (builder->options.timeline)
        ARRAY_PUSH(&builder->profile->lock_holds,
                   (struct profile_lock_hold){use, round->time, round->count * unit / holders});
}

static void claim_earlier_rounds(struct builder *builder, struct lock_state *lock, uint32_t use,
                                 const struct open_sample *sample)
{
    while (lock->unclaimed.count) {
        const struct waited_round *round = &lock->unclaimed.items[lock->unclaimed.count - 1];
        if (round->mark + sample->counts.all <= sample->round_mark)
            return;
        credit(builder, use, round, 1);
        lock->unclaimed.count--;
    }
}

static struct error *add_hold(struct builder *builder, const struct lock_hold_record *hold,
                              struct record_place *place)
{
    uint32_t index;
    TRY(find_lock(builder, &hold->lock, &index, place));
    struct profile_lock_use use = {.lock = index,
                                   .thread = PROFILE_NONE,
                                   .stack = PROFILE_NONE,
                                   .tid = hold->tid,
                                   .name = builder_string(builder, hold->name)};
    if (hold->evidence != HOLD_OUTSIDE) {
        place->thread = sampled_thread(builder, hold->tid);
        if (place->thread == PROFILE_NONE)
            return NULL;
        use = use_by(builder, index, place->thread);
    }
    use.holds = true;
    use.evidence = hold->evidence;
    if (hold->evidence == HOLD_NO_STACK || hold->evidence == HOLD_SKIPPED) {
        use.stack = PROFILE_NONE;
        use.syscall = NULL;
    } else if (hold->stack.frame_count && use.thread != PROFILE_NONE) {
        uint32_t process = builder->profile->threads.items[use.thread].process;
        use.stack = code_space_stack(&builder->processes.items[process].space, &builder->code,
                                     &hold->stack);
        use.syscall = NULL;
        use.state = 'R';
    }

    struct lock_state *lock = activate(builder, index);
    struct open_hold holder = {find_use(builder, &use), use.thread, 0, 0};
    if (use.thread != PROFILE_NONE) {
        const struct thread_state *thread = &builder->threads.items[use.thread];
        holder.sample = builder->profile->threads.items[use.thread].samples;
        holder.round = builder->recording.rounds_closed;
        claim_earlier_rounds(builder, lock, holder.use, &thread->sample);
    }
    size_t kept = 0;
    ARRAY_FOR_EACH(other, &lock->holders) {
        if (use.thread != PROFILE_NONE && other->thread != PROFILE_NONE &&
            other->thread != use.thread && kept < HOLDER_LIMIT)
            lock->holders.items[kept++] = *other;
    }
    lock->holders.count = kept;
    ARRAY_PUSH(&lock->holders, holder);
    return NULL;
}

struct error *lock_uses_add(struct builder *builder, const struct record *record,
                            struct record_place *place)
{
    struct error *error = record->kind == RECORD_LOCK_WAIT
                              ? add_wait(builder, &record->lock_wait, place)
                              : add_hold(builder, &record->lock_hold, place);
    builder->next_wait_is_named = false;
    return error;
}

void lock_uses_count_repeats(struct builder *builder, struct open_sample *sample)
{
    const struct recording_state *recording = &builder->recording;
    if (sample->lock_use == PROFILE_NONE || !sample->held ||
        recording->round_total <= sample->lock_counted_to)
        return;
    builder->profile->lock_uses.items[sample->lock_use].amount +=
        (recording->round_total - sample->lock_counted_to) * recording->unit;
    sample->lock_counted_to = recording->round_total;
}

void lock_uses_end_wait(struct builder *builder, struct open_sample *sample)
{
    if (sample->lock_use == PROFILE_NONE)
        return;
    lock_uses_count_repeats(builder, sample);
    struct lock_state *lock =
        &builder->locks.all.items[builder->profile->lock_uses.items[sample->lock_use].lock];
    if (lock->holders.count && lock->holders.items[0].thread == PROFILE_NONE)
        lock->holders.count = 0;
    if (!sample->held)
        return;
    lock->held_waiters--;
    lock->new_held_waiters -= sample->lock_round == builder->recording.rounds_closed;
}

static bool still_holds(const struct builder *builder, const struct open_hold *holder,
                        bool is_awaited)
{
    if (holder->thread == PROFILE_NONE)
        return is_awaited;
    const struct thread_state *thread = &builder->threads.items[holder->thread];
    return holder->round == builder->recording.rounds_closed ||
           (builder->profile->threads.items[holder->thread].samples == holder->sample &&
            thread->sample.open && thread->sample.held);
}

static void divide_round(struct builder *builder, struct lock_state *lock)
{
    const struct recording_state *recording = &builder->recording;
    const struct waited_round round = {
        .mark = recording->round_total + recording->round_count,
        .count = recording->round_count,
        .waited =
            lock->waited + (lock->held_waiters - lock->new_held_waiters) * recording->round_count,
        .time = recording->round_time,
    };
    lock->waited = lock->new_held_waiters = 0;
    size_t kept = 0;
    ARRAY_FOR_EACH(holder, &lock->holders) {
        if (still_holds(builder, holder, round.waited || lock->held_waiters))
            lock->holders.items[kept++] = *holder;
    }
    lock->holders.count = kept;
    if (!round.waited)
        return;
    for (size_t i = 0; i < kept; i++)
        credit(builder, lock->holders.items[i].use, &round, kept);
    if (kept)
        return;
    if (lock->unclaimed.count == 2 * UNCLAIMED_LIMIT) {
        lock->unclaimed.count = UNCLAIMED_LIMIT;
        memcpy(lock->unclaimed.items, lock->unclaimed.items + UNCLAIMED_LIMIT,
               UNCLAIMED_LIMIT * sizeof round);
    }
    ARRAY_PUSH(&lock->unclaimed, round);
}

void lock_uses_end_round(struct builder *builder)
{
    struct lock_states *locks = &builder->locks;
    size_t kept = 0;
    ARRAY_FOR_EACH(index, &locks->active) {
        struct lock_state *lock = &locks->all.items[*index];
        divide_round(builder, lock);
        lock->is_active = lock->held_waiters || lock->holders.count;
        if (lock->is_active)
            locks->active.items[kept++] = *index;
    }
    locks->active.count = kept;
}

void lock_uses_end_recording(struct lock_states *locks)
{
    ARRAY_FOR_EACH(index, &locks->active)
        locks->all.items[*index].is_active = false;
    locks->active.count = 0;
}

void lock_states_deinit(struct lock_states *locks)
{
    ARRAY_FOR_EACH(lock, &locks->all) {
        ARRAY_DEINIT(&lock->holders);
        ARRAY_DEINIT(&lock->unclaimed);
    }
    ARRAY_DEINIT(&locks->all);
    ARRAY_DEINIT(&locks->active);
    interner_deinit(&locks->keys);
    interner_deinit(&locks->use_keys);
}
