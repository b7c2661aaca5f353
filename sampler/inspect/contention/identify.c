#include "sampler/inspect/contention/identify.h"

#include "sampler/inspect/locks/glibc.h"
#include "sampler/inspect/wait/inferred.h"

#include <fcntl.h>

#define UNKNOWN_FOR (50 * NS_PER_MS)
enum { CALLERS_IN_KEY = 3, RUNTIME_FRAMES_IN_KEY = 16 };
enum { AGREED_ENOUGH = 4, AGREED_AGAIN = 32, WAITS_PER_CHECK = 32 };

static bool is_wait_for_lock(const struct wait_record *wait, const struct wait_call *call)
{
    return wait->purpose != PURPOSE_WORK &&
           (wait_kind_is_lock(wait->kind) || (wait->kind == WAIT_FUTEX && call_may_be_lock(call)));
}

/* By the innermost native calls, and by a futex or else the frames of the language. */
static uint64_t hash_wait(const struct observed_sample *sample, uint64_t futex,
                          const struct call_stack *woven)
{
    uint64_t key[2 + CALLERS_IN_KEY + RUNTIME_FRAMES_IN_KEY] = {(uint64_t)sample->process->pid,
                                                                futex};
    size_t length = 2;
    for (size_t i = 0; i < CALLERS_IN_KEY && i < sample->stack->frame_count; i++)
        key[length++] = sample->stack->frames[i].address;
    for (size_t i = 0; !futex && i < woven->frame_count && length < COUNT_OF(key); i++) {
        if (woven->frames[i].flags & FRAME_RUNTIME)
            key[length++] = woven->frames[i].address;
    }
    return hash_bytes(key, length * sizeof *key);
}

static struct known_wait *find_wait(struct contention *contention, uint64_t hash)
{
    struct known_wait *known = &contention->waits[hash % KNOWN_SLOTS];
    if (known->hash != hash)
        *known = (struct known_wait){.hash = hash};
    return known;
}

/* False if it was a lock that has been forgotten. */
static bool recall(const struct contention *contention, const struct known_wait *known,
                   struct known_lock **lock)
{
    *lock = known->is_lock ? queues_find_lock(contention, &known->lock) : NULL;
    return *lock || !known->is_lock;
}

static void remember(struct known_wait *known, const struct known_lock *lock)
{
    known->is_lock = lock;
    known->lock = lock ? lock->key : (struct lock_key){0};
}

/* A rwlock that has changed hands since the sample no longer explains the call. */
static struct known_lock *find_rwlock_around(const struct contention *contention, pid_t pid,
                                             uint64_t futex)
{
    for (uint64_t word = 2; word <= 3; word++) {
        const struct lock_key key = {(uint64_t)pid, futex - word * sizeof(uint32_t), 0};
        struct known_lock *lock = queues_find_lock(contention, &key);
        if (lock && lock->of_library && lock->kind == WAIT_RWLOCK)
            return lock;
    }
    return NULL;
}

/* A library's own lock, or else what may be one, by the futex alone: this costs a few reads. */
static struct known_lock *identify_by_futex(struct contention *contention,
                                            const struct contention_thread *thread)
{
    const struct futex_wait call = futex_wait_of(thread->process->target, &thread->call);
    struct futex_object object;
    futex_identify(&call, &thread->process->cache.libc, &object);
    struct known_lock *lock = object.kind == WAIT_FUTEX
                                  ? find_rwlock_around(contention, call.target->pid, call.address)
                                  : NULL;
    if (lock)
        return lock;
    CLEANUP(buffer_deinit) struct buffer type = {0};
    if (object.kind != WAIT_FUTEX)
        futex_append_type(&object, &type);
    const struct wait_record wait = {.pid = thread->process->pid,
                                     .kind = object.kind,
                                     .address = object.address,
                                     .type = type.length ? buffer_string(&type) : NULL};
    if (!is_wait_for_lock(&wait, &thread->call))
        return NULL;
    lock = queues_learn_lock(contention, &wait);
    if (object.kind != WAIT_FUTEX && object.address) {
        lock->of_library = true;
        lock->call = call;
    }
    return lock;
}

static void note_answer(struct known_wait *place, const struct known_lock *lock)
{
    const struct lock_key before = place->lock;
    remember(place, lock);
    if (place->agreed && memcmp(&before, &place->lock, sizeof before) != 0) {
        place->varies = true;
        place->agreed = 0;
    }
    place->agreed += place->agreed < AGREED_AGAIN;
    place->varies &= place->agreed < AGREED_AGAIN;
}

/* A runtime's futex may be the thread's own, whatever it waits for, and an inquiry about a thread
 * that has moved on says nothing. So a place whose waits have all been for one lock is taken to
 * keep to it, and is checked now and then. */
static struct known_lock *identify_in_runtime(struct contention *contention,
                                              struct contention_thread *thread,
                                              struct known_wait *place)
{
    struct known_lock *lock;
    bool is_known = place->agreed && !place->varies && recall(contention, place, &lock);
    if (is_known && place->agreed >= AGREED_ENOUGH && ++place->unchecked % WAITS_PER_CHECK)
        return lock;
    /* The first looks at a new place are owed to its waits, whatever they cost. */
    bool is_owed =
        !place->agreed && ++place->unchecked <= AGREED_ENOUGH && contention->budget > -BUDGET_MOST;
    const struct wait_record *wait =
        is_owed || can_afford_inquiry(contention) ? &inquire_about(contention, thread)->wait : NULL;
    /* One that keeps timing out for the GIL has always moved. */
    if (wait &&
        ((wait->kind == WAIT_RUNTIME && thread->call.timed) || thread_is_as_sampled(thread))) {
        lock = is_wait_for_lock(wait, &thread->call) ? queues_learn_lock(contention, wait) : NULL;
        note_answer(place, lock);
        return lock;
    }
    if (is_known)
        return lock;
    /* A runtime's hint can be late too, so it is not enough to call a wait one for a lock. */
    return place->is_lock
               ? queues_learn_lock(contention, &(struct wait_record){.pid = thread->process->pid})
               : NULL;
}

static struct known_lock *identify_by_descriptor(struct contention *contention,
                                                 const struct contention_thread *thread)
{
    enum { SET_LOCK_AND_WAIT_64 = 14 };
    const struct wait_call *call = &thread->call;
    const struct target *target = thread->process->target;
    uint64_t command = call->arguments[1];
    CLEANUP(buffer_deinit) struct buffer path = {0};
    if ((call->shape == SHAPE_FCNTL && command != F_SETLKW && command != F_OFD_SETLKW &&
         command != SET_LOCK_AND_WAIT_64) ||
        !target->ops->host->read_descriptor_name(target, (int32_t)call->subject, &path))
        return NULL;
    return queues_learn_lock(
        contention,
        &(struct wait_record){.pid = target->pid,
                              .kind = call->shape == SHAPE_FLOCK ? WAIT_FLOCK : WAIT_FCNTL,
                              .object = buffer_string(&path)});
}

struct known_lock *identify_awaited_lock(struct contention *contention,
                                         struct contention_thread *thread,
                                         const struct observed_sample *sample,
                                         const struct call_stack *woven)
{
    const struct wait_call *call = &thread->call;
    if (call->shape == SHAPE_FLOCK || call->shape == SHAPE_FCNTL)
        return identify_by_descriptor(contention, thread);
    if (sample->hints.wants_lock ||
        (call->shape == SHAPE_FUTEX && woven->frames != sample->stack->frames)) {
        uint64_t hash = hash_wait(sample, 0, woven);
        const struct known_wait *place = &contention->waits[hash % KNOWN_SLOTS];
        if (sample->hints.wants_lock || (place->hash == hash && place->is_lock))
            return identify_in_runtime(contention, thread, find_wait(contention, hash));
    }
    if (call->shape != SHAPE_FUTEX)
        return NULL;
    struct libc_code *libc = &thread->process->cache.libc;
    libc_find(libc, thread->process->target, thread->process->space);
    /* The waiters of an old rwlock sleep on any value. */
    if (!call_may_be_lock(call) &&
        (libc->library != &glibc_locks || libc_may_be_from(libc, GLIBC_NEW_LOCKS)))
        return NULL;
    struct known_wait *known = find_wait(contention, hash_wait(sample, call->subject, woven));
    struct known_lock *lock;
    if (thread->stack_time < known->until && recall(contention, known, &lock))
        return lock;
    lock = identify_by_futex(contention, thread);
    remember(known, lock);
    known->until =
        thread->stack_time + (lock && lock->kind == WAIT_FUTEX ? UNKNOWN_FOR : KNOWN_FOR);
    return lock;
}
