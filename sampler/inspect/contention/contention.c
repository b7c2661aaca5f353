/* A thread's stack is called a holder's only with evidence from the moment of that stack:
 *
 * - a copy of the lock that came with its snapshot (target/lock_copies.h), or
 * - a later reading, if the thread has provably not run since its sample, or
 * - for a runtime's lock, which has no such copy, readings close to the stack or on both sides of
 *   it. That is marked as inferred. */
#include "sampler/inspect/contention/identify.h"

#define CLOSE_TO_STACK (500 * NS_PER_US)

static struct lock_identity identity_of(const struct known_lock *lock)
{
    return (struct lock_identity){(pid_t)lock->key.pid, lock->key.address, lock->object};
}

static void write_wait(struct contention *contention, struct contention_thread *thread,
                       struct known_lock *lock)
{
    /* A reader names a lock by the mapping that it lies in. */
    if (!lock->announced && lock->key.address)
        space_announce_address(thread->process->space, lock->key.address);
    lock->announced = true;
    lock->last_wanted = thread->stack_time;
    const struct lock_wait_record wait = {thread->tid, identity_of(lock), lock->kind, lock->type};
    contention->sink.accept(contention->sink.context,
                            &(struct record){RECORD_LOCK_WAIT, .lock_wait = wait});
}

static void write_hold(struct contention *contention, struct known_lock *lock,
                       struct lock_hold_record hold)
{
    const struct contention_thread *holder = queues_find_thread(contention, hold.tid);
    lock->holder = hold.tid;
    lock->is_held_outside = hold.evidence == HOLD_OUTSIDE;
    lock->holder_sample = holder && hold.evidence != HOLD_OUTSIDE ? holder->sample : 0;
    hold.lock = identity_of(lock);
    contention->sink.accept(contention->sink.context,
                            &(struct record){RECORD_LOCK_HOLD, .lock_hold = hold});
}

/* A process whose lock is as it was copied. */
struct copied_target {
    struct target target;
    const struct target *live;
    const struct lock_copy *copy;
};

static size_t read_copied(const struct target *target, uint64_t address, void *out, size_t size)
{
    const struct copied_target *copied = (const struct copied_target *)target;
    uint64_t offset = address - lock_copy_start(copied->copy->futex);
    if (offset > sizeof copied->copy->words || size > sizeof copied->copy->words - offset)
        return target_read_memory(copied->live, address, out, size);
    memcpy(out, (const char *)copied->copy->words + offset, size);
    return size;
}

/* In its own pid namespace; 0 for none. With no copy, as the lock is now. */
static pid_t library_owner(struct contention_process *process, const struct known_lock *lock,
                           const struct lock_copy *copy)
{
    static const struct target_ops ops = {.read_memory = read_copied};
    const struct copied_target copied = {
        {.ops = &ops, .pid = process->pid, .machine = process->target->machine},
        process->target,
        copy};
    struct futex_wait call = lock->call;
    call.target = copy ? &copied.target : process->target;
    struct futex_object object;
    futex_identify(&call, &process->cache.libc, &object);
    return object.address == lock->key.address ? object.owner : 0;
}

static pid_t inner_tid(struct contention_thread *thread)
{
    if (!thread->inner_tid)
        thread->inner_tid = inner_tid_of(thread->process->target, thread->tid);
    return thread->inner_tid;
}

static void take_copy(struct contention *contention, struct contention_thread *thread,
                      const struct lock_copy *copy, struct call_stack own_stack)
{
    static const enum hold_evidence evidence[] = {[LOCK_WITH_STACK] = HOLD_RECORDED,
                                                  [LOCK_BEFORE_STACK] = HOLD_INFERRED,
                                                  [LOCK_APART] = HOLD_NO_STACK,
                                                  [LOCK_SKIPPED] = HOLD_SKIPPED};
    /* The lock starts at its futex, or some words before. */
    for (uint64_t word = 0; word <= LOCK_COPY_FUTEX_WORD; word++) {
        const struct lock_key key = {(uint64_t)thread->process->pid,
                                     copy->futex - word * sizeof *copy->words, 0};
        struct known_lock *lock = queues_find_lock(contention, &key);
        if (!lock || !lock->of_library)
            continue;
        pid_t owner = library_owner(thread->process, lock, copy);
        if (owner && owner == inner_tid(thread)) {
            lock->copied_round = contention->round;
            write_hold(contention, lock,
                       (struct lock_hold_record){thread->tid, .evidence = evidence[copy->timing],
                                                 .stack = own_stack});
        }
        return;
    }
}

void contention_prompt_stack(struct contention *contention, const struct snapshot *snapshot,
                             const struct call_stack *stack)
{
    struct contention_thread *thread = queues_find_thread(contention, snapshot->tid);
    for (size_t i = 0; thread && stack->frame_count && i < snapshot->locks.count; i++)
        take_copy(contention, thread, &snapshot->locks.items[i], *stack);
}

/* For a holder that has run between its stack and the reading that named it. One that was sampled
 * in the queue has taken the lock since, and caused none of this wait. */
static void write_moving_hold(struct contention *contention, struct known_lock *lock,
                              const struct contention_thread *holder)
{
    if (holder->awaited == lock)
        return;
    /* A thread that runs the interpreter does so with the runtime's lock. */
    bool is_near =
        lock->kind == WAIT_RUNTIME ||
        llabs(lock->named_at - holder->stack_time) <= CLOSE_TO_STACK ||
        (lock->named_since <= holder->stack_time && holder->stack_time <= lock->named_at);
    bool is_of_hold = !lock->of_library && holder->state == 'R' && is_near;
    write_hold(contention, lock,
               (struct lock_hold_record){holder->tid,
                                         .evidence = is_of_hold ? HOLD_INFERRED : HOLD_NO_STACK});
}

void contention_sample(struct contention *contention, const struct observed_sample *sample,
                       const struct call_stack *woven)
{
    const struct snapshot *snapshot = sample->snapshot;
    if (sample->process->is_one_instant)
        return;
    struct contention_thread *thread = queues_add_thread(contention, sample);
    queues_leave(thread);
    thread->sample = ++contention->samples;
    thread->stack_time = snapshot->time - snapshot->age;
    thread->mark = snapshot->age ? (struct run_mark){0} : snapshot->mark;
    thread->state = snapshot->state;
    thread->round = contention->round;
    for (size_t i = 0; i < snapshot->locks.count; i++)
        take_copy(contention, thread, &snapshot->locks.items[i], (struct call_stack){0});
    struct known_lock *lock = NULL;
    if (snapshot->state == 'S' || snapshot->state == 'D') {
        wait_call_init(&thread->call, snapshot);
        lock = identify_awaited_lock(contention, thread, sample, woven);
    }
    if (lock) {
        queues_join(thread, lock);
        write_wait(contention, thread, lock);
    }
    lock = thread->named_round == thread->round ? queues_find_lock(contention, &thread->named_by)
                                                : NULL;
    if (lock && lock->copied_round != contention->round)
        write_moving_hold(contention, lock, thread);
}

static void name_holder(struct contention *contention, struct known_lock *lock, pid_t tid,
                        bool is_inferred)
{
    lock->named_at = clock_unix();
    if (tid != lock->named || contention->round - lock->read_round > 1)
        lock->named_since = lock->named_at;
    lock->named = tid;
    struct contention_thread *holder = queues_find_thread(contention, tid);
    if (!holder)
        return;
    if (holder->awaited != lock && thread_is_as_sampled(holder)) {
        write_hold(contention, lock,
                   (struct lock_hold_record){tid, .evidence =
                                                      is_inferred ? HOLD_INFERRED : HOLD_RECORDED});
    } else if (holder->round == contention->round) {
        write_moving_hold(contention, lock, holder);
    } else {
        holder->named_by = lock->key;
        holder->named_round = contention->round;
    }
}

static void read_holder(struct contention *contention, struct known_lock *lock)
{
    struct contention_thread *waiter = lock->waiters;
    if (lock->of_library && lock->call.private && inner_tid(waiter) == waiter->tid) {
        const struct contention_thread *owner =
            queues_find_thread(contention, library_owner(waiter->process, lock, NULL));
        if (owner && owner->process == waiter->process)
            name_holder(contention, lock, owner->tid, false);
        return;
    }
    if (!can_afford_inquiry(contention))
        return;
    const struct finding *finding = inquire_about(contention, waiter);
    const struct lock_key key = lock_key_of(&finding->wait);
    if (memcmp(&key, &lock->key, sizeof key) != 0 || !finding->holders.count ||
        contention->host_cache.stale)
        return;
    pid_t first = finding->holders.items[0];
    const struct contention_thread *sampled = queues_find_thread(contention, first);
    if (!sampled || (finding->wait.holders_are_processes && sampled->process->thread_count > 1)) {
        if (!thread_is_as_sampled(waiter))
            return;
        const char *names = finding->wait.holder_names;
        CLEANUP_FREE char *name = names ? mem_strndup(names, strcspn(names, "\n")) : NULL;
        write_hold(contention, lock,
                   (struct lock_hold_record){first, .evidence = HOLD_OUTSIDE, .name = name});
        return;
    }
    ARRAY_FOR_EACH(tid, &finding->holders)
        name_holder(contention, lock, *tid, finding->wait.holders_inferred);
}

static bool wants_reading(const struct contention *contention, const struct known_lock *lock)
{
    if (!lock->waiters || lock->is_held_outside || (!lock->key.address && !lock->key.object_hash) ||
        lock->read_round == contention->round ||
        contention->round - lock->copied_round <= COPIES_TRUSTED_FOR)
        return false;
    const struct contention_thread *holder = queues_find_thread(contention, lock->holder);
    return !holder || holder->sample != lock->holder_sample;
}

void contention_find_holders(struct contention *contention)
{
    for (struct known_lock *lock = contention->locks; lock; lock = lock->hh.next) {
        if (!wants_reading(contention, lock))
            continue;
        read_holder(contention, lock);
        lock->read_round = contention->round;
    }
}
