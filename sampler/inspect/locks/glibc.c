/* The pthread objects of glibc. */
#include "sampler/inspect/locks/futex.h"

#include "base/text.h"

#include <linux/futex.h>

/* What differs between machines. A field of an object is given as an index of 32-bit words. */
struct glibc_layout {
    unsigned mutex_users, mutex_kind;
    unsigned rwlock_writer;
    unsigned semaphore_waiters, semaphore_sharing;
    uint32_t empty_semaphore; /* the value that its waiters sleep on */
    unsigned thread_id;       /* in bytes, from the start of a thread's descriptor */
    unsigned thread_link;     /* the same for its place in a list, if it lacks its own address */
};

static const struct glibc_layout layouts[MACHINE_COUNT] = {
    [MACHINE_X86_64] = {.mutex_users = 3,
                        .mutex_kind = 4,
                        .rwlock_writer = 6,
                        .semaphore_waiters = 1,
                        .semaphore_sharing = 2,
                        .empty_semaphore = 0,
                        .thread_id = 0x2d0},
    [MACHINE_I386] = {.mutex_users = 4,
                      .mutex_kind = 3,
                      .rwlock_writer = 7,
                      .semaphore_waiters = 3,
                      .semaphore_sharing = 1,
                      .empty_semaphore = 1,
                      .thread_id = 0x68},
    [MACHINE_AARCH64] = {.mutex_users = 3,
                         .mutex_kind = 4,
                         .rwlock_writer = 6,
                         .semaphore_waiters = 1,
                         .semaphore_sharing = 2,
                         .empty_semaphore = 0,
                         .thread_id = 0xd0,
                         .thread_link = 0xc0},
};

enum { WAITER_LIMIT = TID_LIMIT, GLIBC_SHARED = 128 };

enum {
    MUTEX_TYPE = 3,
    MUTEX_ROBUST = 16,
    MUTEX_INHERIT = 32,
    MUTEX_PROTECT = 64,
    MUTEX_ELISION = 768
};

static const struct lock_family read_rwlock = {
    WAIT_RWLOCK, NULL, 4, WRITE_COMPARE_EXCHANGE, .futex_span = 16, .writer_offset = 24};
static const struct lock_family once = {
    WAIT_ONCE, "call_once", 4, WRITE_STORE, .needs_landing_pad = true, .wait_frames = 2};

struct glibc_mutex {
    uint32_t lock, count, owner, users, kind;
};

static bool found(struct futex_object *object, enum wait_kind kind, uint64_t address)
{
    object->kind = kind;
    object->address = address;
    return true;
}

static bool read_mutex(const struct target *target, uint64_t address, struct glibc_mutex *mutex)
{
    const struct glibc_layout *layout = &layouts[target->machine];
    uint32_t words[5];
    if (!read_lock_object(target, address, words, sizeof words))
        return false;
    *mutex = (struct glibc_mutex){words[0], words[1], words[2], words[layout->mutex_users],
                                  words[layout->mutex_kind]};
    uint32_t known =
        MUTEX_TYPE | MUTEX_ROBUST | MUTEX_INHERIT | MUTEX_PROTECT | GLIBC_SHARED | MUTEX_ELISION;
    bool counts = (mutex->kind & MUTEX_TYPE) == 1 ||
                  (mutex->kind & (MUTEX_ROBUST | MUTEX_INHERIT | MUTEX_PROTECT));
    return !(mutex->kind & ~known) && mutex->users < WAITER_LIMIT && (counts || !mutex->count);
}

static bool found_mutex(struct futex_object *object, uint64_t address,
                        const struct glibc_mutex *mutex)
{
    static const char *const types[] = {NULL, "recursive", "error-checking", "adaptive"};
    object->type = types[mutex->kind & MUTEX_TYPE];
    object->robust = mutex->kind & MUTEX_ROBUST;
    object->inherits_priority = mutex->kind & MUTEX_INHERIT;
    object->shared = mutex->kind & GLIBC_SHARED;
    if (object->robust || object->inherits_priority)
        object->owner = as_tid(mutex->lock & FUTEX_TID_MASK);
    else if (mutex->lock && mutex->users)
        object->owner = as_tid(mutex->owner);
    return found(object, WAIT_MUTEX, address);
}

static bool is_mutex(const struct futex_wait *wait, struct futex_object *object)
{
    enum { CEILING_SHIFT = 19 };
    struct glibc_mutex mutex;
    if (!read_mutex(wait->target, wait->address, &mutex))
        return false;
    bool fits;
    if (mutex.kind & MUTEX_INHERIT) {
        fits = futex_inherits_priority(wait->command);
    } else if (futex_inherits_priority(wait->command)) {
        fits = false;
    } else if (mutex.kind & MUTEX_ROBUST) {
        fits = (wait->expected & FUTEX_WAITERS) && as_tid(wait->expected & FUTEX_TID_MASK);
    } else {
        uint32_t state = mutex.kind & MUTEX_PROTECT ? (1u << CEILING_SHIFT) - 1 : UINT32_MAX;
        /* An untimed wait by bitset on 2 is that of a rwlock or a condition variable. */
        fits = (wait->expected & state) == LOCKED_WITH_WAITERS &&
               (mutex.lock & state) <= LOCKED_WITH_WAITERS &&
               (wait->command == FUTEX_WAIT || (wait->timed && as_tid(mutex.owner))) &&
               mutex.owner <= TID_LIMIT && wait->private == !(mutex.kind & GLIBC_SHARED);
    }
    return fits && found_mutex(object, wait->address, &mutex);
}

/* See wait/refused.c. */
static bool is_refused_mutex(const struct futex_wait *wait, struct futex_object *object)
{
    enum { NEAR_SP = 160 };
    if (wait->expected || wait->timed || wait->address - wait->sp >= NEAR_SP)
        return false;
    object->inherits_priority = object->refused = true;
    return found(object, WAIT_MUTEX, 0);
}

/* A thread's descriptor starts with its own address, or else is known by its list's way back. */
static bool is_descriptor(const struct target *target, uint64_t address)
{
    uint64_t link = address + layouts[target->machine].thread_link;
    uint64_t first = read_pointer(target, link);
    if (link == address)
        return first == address;
    return first && read_pointer(target, first + machine_info(target->machine)->word_size) == link;
}

static bool read_thread_id(const struct target *target, uint64_t descriptor, uint32_t *tid)
{
    return descriptor && is_descriptor(target, descriptor) &&
           read_lock_object(target, descriptor + layouts[target->machine].thread_id, tid,
                            sizeof *tid);
}

static bool is_join(const struct futex_wait *wait, struct futex_object *object)
{
    uint32_t tid;
    if (wait->private || !as_tid(wait->expected) ||
        !read_thread_id(wait->target, wait->address - layouts[wait->target->machine].thread_id,
                        &tid))
        return false;
    found(object, WAIT_JOIN, 0);
    object->shared = false;
    object->owner = as_tid(tid == wait->expected ? tid : 0);
    return true;
}

/* The lock of a FILE, which printf takes: {lock, depth, the owner's descriptor}. */
static bool is_stream_lock(const struct futex_wait *wait, struct futex_object *object)
{
    uint32_t words[2], tid;
    if (wait->command != FUTEX_WAIT || wait->expected != LOCKED_WITH_WAITERS ||
        !read_lock_object(wait->target, wait->address, words, sizeof words) || !words[0] ||
        words[1] > WAITER_LIMIT ||
        !read_thread_id(wait->target, read_pointer(wait->target, wait->address + sizeof words),
                        &tid))
        return false;
    object->type = "stdio";
    object->owner = as_tid(tid);
    return found(object, WAIT_MUTEX, wait->address);
}

enum { WRITE_PHASE = 1, WRITE_LOCKED = 2, READERS_WAIT = 4, READER_SHIFT = 3, FUTEX_USED = 2 };

static bool found_rwlock(struct futex_object *object, uint64_t address, enum wait_access access,
                         uint32_t state, uint32_t writer)
{
    enum { ONE_READER = 1 << READER_SHIFT };
    object->access = access;
    object->read_locked = !(state & WRITE_PHASE);
    object->owner = object->read_locked ? 0 : as_tid(writer);
    if (object->read_locked && state >= ONE_READER)
        add_guess(&object->guesses, (struct ownerless_lock){
                                        &read_rwlock, address, access, state / ONE_READER,
                                        ONE_READER, access == ACCESS_READ ? ONE_READER : 0, true});
    return found(object, WAIT_RWLOCK, address);
}

static bool is_rwlock_at(const struct futex_wait *wait, struct futex_object *object, unsigned word)
{
    enum { READERS, WRITERS, PHASE_FUTEX, WRITERS_FUTEX, PAD3, PAD4, WORDS = 8 };
    uint64_t address = wait->address - word * sizeof(uint32_t);
    uint32_t lock[WORDS];
    if (!read_lock_object(wait->target, address, lock, sizeof lock))
        return false;
    uint32_t writer = lock[layouts[wait->target->machine].rwlock_writer];
    bool expects = word == READERS ? wait->expected & READERS_WAIT
                   : word == PHASE_FUTEX
                       ? (wait->expected | WRITE_PHASE) == (FUTEX_USED | WRITE_PHASE)
                       : wait->expected == (FUTEX_USED | 1);
    if (!expects || lock[word] != wait->expected || !(lock[READERS] & WRITE_LOCKED) ||
        lock[READERS] >> READER_SHIFT > WAITER_LIMIT || lock[WRITERS] > WAITER_LIMIT ||
        lock[PHASE_FUTEX] > 3 || !(lock[WRITERS_FUTEX] & 1) || lock[WRITERS_FUTEX] > 3 ||
        lock[PAD3] || lock[PAD4] || writer > TID_LIMIT ||
        (lock[PHASE_FUTEX] & 1) != (lock[READERS] & WRITE_PHASE))
        return false;
    bool reads = word == READERS || (word == PHASE_FUTEX && (wait->expected & WRITE_PHASE));
    return found_rwlock(object, address, reads ? ACCESS_READ : ACCESS_WRITE, lock[READERS], writer);
}

static bool is_rwlock(const struct futex_wait *wait, struct futex_object *object)
{
    return is_rwlock_at(wait, object, 2) || is_rwlock_at(wait, object, 3) ||
           is_rwlock_at(wait, object, 0);
}

/* Waiters sleep on one of two words, which end the structure. glibc 2.41, and older ones with its
 * fix, dropped two before them. */
static bool is_condvar_at(const struct futex_wait *wait, struct futex_object *object,
                          unsigned group, bool has_group_references)
{
    unsigned signals = has_group_references ? 10 : 8;
    uint64_t address = wait->address - (signals + group) * sizeof(uint32_t);
    uint32_t words[12];
    uint64_t sequence, group_start;
    if (!read_lock_object(wait->target, address, words, (signals + 2) * sizeof *words))
        return false;
    memcpy(&sequence, words, sizeof sequence);
    memcpy(&group_start, words + 2, sizeof group_start);
    uint32_t flags = words[signals - 1], waiters = flags >> 3;
    if (!waiters || waiters > WAITER_LIMIT || wait->private == (flags & 1) ||
        sequence >> 1 < waiters)
        return false;
    uint64_t queued = (sequence >> 1) - (has_group_references ? group_start >> 1 : group_start);
    if (queued > INT32_MAX || words[signals - 2] >> 2 > queued)
        return false;
    bool fits = has_group_references
                    ? words[4 + group] >> 1 && words[4 + group] >> 1 <= waiters
                    : wait->expected <= sequence >> 1 && words[signals + !group] <= sequence >> 1 &&
                          waiters <= queued;
    return fits && found(object, WAIT_CONDVAR, address);
}

static bool is_condvar(const struct futex_wait *wait, struct futex_object *object)
{
    return is_condvar_at(wait, object, 0, false) || is_condvar_at(wait, object, 1, false) ||
           is_condvar_at(wait, object, 0, true) || is_condvar_at(wait, object, 1, true);
}

static bool is_semaphore(const struct futex_wait *wait, struct futex_object *object)
{
    const struct glibc_layout *layout = &layouts[wait->target->machine];
    uint32_t words[4];
    if (wait->expected != layout->empty_semaphore ||
        !read_lock_object(wait->target, wait->address, words, sizeof words))
        return false;
    uint32_t waiters = words[layout->semaphore_waiters], sharing = words[layout->semaphore_sharing];
    return waiters && waiters < WAITER_LIMIT && sharing == (wait->private ? 0 : GLIBC_SHARED) &&
           found(object, WAIT_SEMAPHORE, wait->address);
}

static bool is_barrier(const struct futex_wait *wait, struct futex_object *object)
{
    struct {
        uint32_t entered, round, size, sharing, left;
    } barrier;
    uint64_t address = wait->address - sizeof(uint32_t);
    return wait->command == FUTEX_WAIT &&
           read_lock_object(wait->target, address, &barrier, sizeof barrier) &&
           barrier.round == wait->expected && barrier.size > 1 && barrier.size < WAITER_LIMIT &&
           barrier.round % barrier.size == 0 && barrier.entered > barrier.round &&
           barrier.entered - barrier.round < barrier.size && barrier.left <= barrier.round &&
           barrier.sharing == (wait->private ? 0 : GLIBC_SHARED) &&
           found(object, WAIT_BARRIER, address);
}

static bool has_file(const char *name)
{
    return text_starts_with(name, "libc.so.6") || text_starts_with(name, "libc-2.") ||
           text_starts_with(name, "libpthread");
}

static bool identify(const struct futex_wait *wait, bool is_static, struct futex_object *object)
{
    if (!layouts[wait->target->machine].thread_id)
        return false; /* a machine with no row */
    if (wait->command == FUTEX_WAIT_BITSET && (is_rwlock(wait, object) || is_condvar(wait, object)))
        return true;
    bool fits = is_join(wait, object) || is_stream_lock(wait, object) || is_mutex(wait, object) ||
                is_barrier(wait, object) || is_condvar(wait, object) ||
                is_semaphore(wait, object) || is_refused_mutex(wait, object);
    /* With nothing but the layout to go by, a mutex needs an owner to be believed. */
    if (is_static && object->kind == WAIT_MUTEX && !object->owner && !object->refused)
        object->kind = WAIT_FUTEX;
    return fits;
}

const struct lock_library glibc_locks = {has_file, identify};

void guess_glibc_once(const struct futex_wait *wait, struct lock_guesses *guesses)
{
    enum { IN_PROGRESS = 1, STATE = 3 }; /* above them, a count of forks */
    if (wait->command == FUTEX_WAIT && wait->private && !wait->timed &&
        (wait->expected & STATE) == IN_PROGRESS)
        add_guess(guesses, (struct ownerless_lock){&once, .address = wait->address});
}

bool glibc_read_refused_mutex(const struct target *target, uint64_t address,
                              struct futex_object *object)
{
    struct glibc_mutex mutex;
    return read_mutex(target, address, &mutex) && (mutex.kind & MUTEX_INHERIT) &&
           as_tid(mutex.owner) && (mutex.lock & ~(uint32_t)FUTEX_WAITERS) == mutex.owner &&
           found_mutex(object, address, &mutex);
}

bool glibc_identify_try(const struct target *target, const struct lock_try *tried,
                        struct futex_object *object)
{
    struct glibc_mutex mutex;
    if (tried->kind != TRY_RWLOCK)
        return read_mutex(target, tried->address, &mutex) && as_tid(mutex.owner) && mutex.users &&
               found_mutex(object, tried->address, &mutex);
    uint32_t lock[8];
    if (!read_lock_object(target, tried->address, lock, sizeof lock))
        return false;
    bool is_held = lock[0] & WRITE_PHASE ? lock[0] & WRITE_LOCKED
                                         : tried->access == ACCESS_WRITE && lock[0] >> READER_SHIFT;
    return is_held && lock[0] >> READER_SHIFT <= WAITER_LIMIT &&
           found_rwlock(object, tried->address, tried->access, lock[0],
                        lock[layouts[target->machine].rwlock_writer]);
}
