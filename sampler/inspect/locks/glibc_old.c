/* The rwlock, condition variable, barrier and semaphore that glibc replaced between 2.21 and 2.25.
 * Each of the first three has a plain lock inside, and its waiters sleep on a count. */
#include "sampler/inspect/locks/glibc.h"

#include <linux/futex.h>

/* Its readers are found by their calls. Any write to it counts as an attempt to take it. */
static const struct lock_family read_rwlock = {WAIT_RWLOCK, NULL, 24, WRITE_ADD, .futex_span = 16};

enum {
    LOCK,
    READERS,
    READER_WAKES,
    WRITER_WAKES,
    READERS_QUEUED,
    WRITERS_QUEUED,
    RWLOCK_WORDS = 8
};

static bool has_reached(uint32_t count, uint32_t expected)
{
    return (int32_t)(count - expected) >= 0;
}

static bool read_held_rwlock(const struct target *target, uint64_t address,
                             uint32_t lock[static RWLOCK_WORDS], enum wait_access access,
                             struct futex_object *object)
{
    if (!read_lock_object(target, address, lock, RWLOCK_WORDS * sizeof *lock))
        return false;
    const struct glibc_layout *layout = &glibc_layouts[target->machine];
    uint32_t writer = lock[layout->rwlock_writer], readers = lock[READERS];
    if (lock[LOCK] > LOCKED_WITH_WAITERS || readers > WAITER_LIMIT || writer > TID_LIMIT ||
        lock[READERS_QUEUED] > WAITER_LIMIT || lock[WRITERS_QUEUED] > WAITER_LIMIT ||
        !writer == !readers || (readers && access == ACCESS_READ && !lock[WRITERS_QUEUED]))
        return false;
    object->access = access;
    object->read_locked = readers;
    object->owner = as_tid(writer);
    object->shared = ((const uint8_t *)lock)[layout->rwlock_sharing];
    if (readers)
        add_guess(&object->guesses, (struct ownerless_lock){&read_rwlock, address, access, readers,
                                                            .is_certain = true});
    return found_object(object, WAIT_RWLOCK, address);
}

static bool is_rwlock_at(const struct futex_wait *wait, struct futex_object *object, unsigned word)
{
    struct futex_object rwlock = *object;
    uint32_t lock[RWLOCK_WORDS];
    bool reads = word == READER_WAKES;
    if (!read_held_rwlock(wait->target, wait->address - word * sizeof *lock, lock,
                          reads ? ACCESS_READ : ACCESS_WRITE, &rwlock) ||
        !lock[reads ? READERS_QUEUED : WRITERS_QUEUED] || rwlock.shared == wait->private ||
        !has_reached(lock[word], wait->expected))
        return false;
    *object = rwlock;
    return true;
}

bool glibc_identify_old_try(const struct target *target, const struct lock_try *tried,
                            struct futex_object *object)
{
    uint32_t lock[RWLOCK_WORDS];
    /* A held rwlock of today never starts with 0. */
    return read_lock_object(target, tried->address, lock, sizeof *lock) && !lock[LOCK] &&
           read_held_rwlock(target, tried->address, lock, tried->access, object);
}

static bool is_condvar(const struct futex_wait *wait, struct futex_object *object)
{
    struct {
        uint32_t lock, futex;
        uint64_t waits, signals, wakings;
        uint32_t rest[3]; /* the mutex's address, then the waiters */
    } condvar = {0};
    size_t pointer = machine_info(wait->target->machine)->word_size;
    uint64_t address = wait->address - sizeof(uint32_t), mutex = 0;
    if (!read_lock_object(wait->target, address, &condvar,
                          offsetof(typeof(condvar), rest) + pointer + sizeof(uint32_t)))
        return false;
    uint32_t waiters = condvar.rest[pointer / sizeof(uint32_t)] >> 1;
    if (condvar.lock > LOCKED_WITH_WAITERS || !waiters || waiters > WAITER_LIMIT ||
        !condvar.waits || condvar.signals > condvar.waits || condvar.wakings > condvar.signals ||
        condvar.waits - condvar.wakings > waiters ||
        condvar.futex != (uint32_t)(condvar.waits + condvar.signals))
        return false;
    /* A broadcast moves sleepers to the mutex's queue, and their call does not show it. */
    memcpy(&mutex, condvar.rest, pointer);
    if (wait->private && !condvar.lock && condvar.signals == condvar.waits &&
        glibc_read_held_mutex(wait->target, mutex, object))
        return true;
    return found_object(object, WAIT_CONDVAR, address);
}

static bool is_barrier(const struct futex_wait *wait, struct futex_object *object)
{
    struct {
        uint32_t round, lock, missing, size, private;
    } barrier;
    return wait->command == FUTEX_WAIT && !wait->timed &&
           read_lock_object(wait->target, wait->address, &barrier, sizeof barrier) &&
           barrier.round == wait->expected && barrier.lock <= LOCKED_WITH_WAITERS &&
           barrier.missing && barrier.missing < barrier.size && barrier.size < WAITER_LIMIT &&
           barrier.private == (wait->private ? FUTEX_PRIVATE_FLAG : 0) &&
           found_object(object, WAIT_BARRIER, wait->address);
}

static bool is_semaphore(const struct futex_wait *wait, struct futex_object *object)
{
    struct {
        uint32_t value, private, waiters;
    } semaphore;
    return !wait->expected &&
           read_lock_object(wait->target, wait->address, &semaphore, sizeof semaphore) &&
           semaphore.private == (wait->private ? FUTEX_PRIVATE_FLAG : 0) && semaphore.waiters &&
           semaphore.waiters < WAITER_LIMIT && found_object(object, WAIT_SEMAPHORE, wait->address);
}

bool glibc_identify_old(const struct futex_wait *wait, const struct libc_code *libc,
                        struct futex_object *object)
{
    if (futex_inherits_priority(wait->command))
        return false;
    /* After zeros, a barrier is also a rwlock that thread 128 holds. That is the rarer. */
    return is_condvar(wait, object) ||
           (libc_may_be_before(libc, GLIBC_NEW_BARRIER) && is_barrier(wait, object)) ||
           is_rwlock_at(wait, object, READER_WAKES) || is_rwlock_at(wait, object, WRITER_WAKES) ||
           (libc_may_be_before(libc, GLIBC_NEW_SEMAPHORE) && is_semaphore(wait, object));
}
