/* The pthread objects of glibc, but for those that glibc_old.c has. */
#include "sampler/inspect/locks/glibc.h"

#include <linux/futex.h>

const struct glibc_layout glibc_layouts[MACHINE_COUNT] = {
    [MACHINE_X86_64] = {.mutex_users = 3,
                        .mutex_kind = 4,
                        .rwlock_writer = 6,
                        .rwlock_sharing = 28,
                        .semaphore_waiters = 1,
                        .semaphore_sharing = 2,
                        .empty_semaphore = 0,
                        .thread_id = 0x2d0,
                        .thread_join_state = 0x628,
                        .expects_two = {"\xba\x02\x00\x00\x00", "\xff\xff\xff\xff\xff", 5},
                        .tests_deadlock = {"\x83\xf8\xdd", "\xff\xf8\xff", 3}},
    [MACHINE_I386] = {.mutex_users = 4,
                      .mutex_kind = 3,
                      .rwlock_writer = 7,
                      .rwlock_sharing = 25,
                      .semaphore_waiters = 3,
                      .semaphore_sharing = 1,
                      .empty_semaphore = 1,
                      .thread_id = 0x68,
                      .thread_join_state = 0x220,
                      .expects_two = {"\xba\x02\x00\x00\x00", "\xff\xff\xff\xff\xff", 5},
                      .tests_deadlock = {"\x83\xf8\xdd", "\xff\xf8\xff", 3}},
    [MACHINE_AARCH64] = {.mutex_users = 3,
                         .mutex_kind = 4,
                         .rwlock_writer = 6,
                         .rwlock_sharing = 28,
                         .semaphore_waiters = 1,
                         .semaphore_sharing = 2,
                         .empty_semaphore = 0,
                         .thread_id = 0xd0,
                         .thread_link = 0xc0,
                         .thread_join_state = 0x428,
                         .expects_two = {"\x42\x00\x80\x52", "\xff\xff\xff\x7f", 4},
                         .tests_deadlock = {"\x1f\x8c\x00\x31", "\x1f\xfc\xff\xff", 4}},
};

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

static bool read_mutex(const struct target *target, uint64_t address, struct glibc_mutex *mutex)
{
    const struct glibc_layout *layout = &glibc_layouts[target->machine];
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
    return found_object(object, WAIT_MUTEX, address);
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

/* A thread's descriptor starts with its own address, or else is known by its list's way back. */
static bool is_descriptor(const struct target *target, uint64_t address)
{
    uint64_t link = address + glibc_layouts[target->machine].thread_link;
    uint64_t first = read_pointer(target, link);
    if (link == address)
        return first == address;
    return first && read_pointer(target, first + machine_info(target->machine)->word_size) == link;
}

static bool read_thread_id(const struct target *target, uint64_t descriptor, uint32_t *tid)
{
    return descriptor && is_descriptor(target, descriptor) &&
           read_lock_object(target, descriptor + glibc_layouts[target->machine].thread_id, tid,
                            sizeof *tid);
}

/* A joiner sleeps on the thread's id, which the kernel clears, or since 2.43 on a state. */
static bool is_join(const struct futex_wait *wait, const struct libc_code *libc,
                    struct futex_object *object)
{
    enum { EXITING = 1, JOINABLE = 2 };
    const struct target *target = wait->target;
    const struct glibc_layout *layout = &glibc_layouts[target->machine];
    uint32_t tid;
    if (wait->private || !as_tid(wait->expected))
        return false;
    if (libc_may_be_before(libc, GLIBC_JOIN_STATE) &&
        read_thread_id(target, wait->address - layout->thread_id, &tid))
        tid = tid == wait->expected ? tid : 0;
    else if (!libc_may_be_from(libc, GLIBC_JOIN_STATE) ||
             (wait->expected != EXITING && wait->expected != JOINABLE) ||
             !read_thread_id(target, wait->address - layout->thread_join_state, &tid))
        return false;
    object->shared = false;
    object->owner = as_tid(tid);
    return found_object(object, WAIT_JOIN, 0);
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
    return found_object(object, WAIT_MUTEX, wait->address);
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
    return found_object(object, WAIT_RWLOCK, address);
}

static bool is_rwlock_at(const struct futex_wait *wait, struct futex_object *object, unsigned word)
{
    enum { READERS, WRITERS, PHASE_FUTEX, WRITERS_FUTEX, PAD3, PAD4, WORDS = 8 };
    uint64_t address = wait->address - word * sizeof(uint32_t);
    uint32_t lock[WORDS];
    if (!read_lock_object(wait->target, address, lock, sizeof lock))
        return false;
    uint32_t writer = lock[glibc_layouts[wait->target->machine].rwlock_writer];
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

/* Waiters are in one of two groups, and sleep on that group's word after the flags. New ones join
 * the open group, and signals go to the closed one. The first form also counted each group's
 * sleepers. Its fix dropped the counts, but Red Hat's copy of the fix keeps their place. */
static bool is_condvar_at(const struct futex_wait *wait, struct futex_object *object,
                          unsigned group, unsigned flags_offset)
{
    enum { SLEEPERS = 4, ONE_ARRIVING = 1 };
    unsigned flags = flags_offset / sizeof(uint32_t), signals = flags + 1, sizes = flags - 3;
    uint64_t address = wait->address - (signals + group) * sizeof(uint32_t);
    uint32_t words[12];
    uint64_t sequence, start;
    if (!read_lock_object(wait->target, address, words, (signals + 2) * sizeof *words))
        return false;
    memcpy(&sequence, words, sizeof sequence);
    memcpy(&start, words + 2, sizeof start);
    uint32_t waiters = words[flags] >> 3, closed_size = words[flags - 1] >> 2;
    unsigned open = sequence & 1;
    if (!waiters || waiters > WAITER_LIMIT || wait->private == (words[flags] & 1))
        return false;
    if (sizes > SLEEPERS && (words[SLEEPERS] || words[SLEEPERS + 1])) {
        uint32_t sleepers = words[SLEEPERS + group] >> 1;
        if (!sleepers || sleepers > waiters || wait->expected || (start & 1) != open)
            return false;
        start >>= 1;
    } else if (words[signals + !open] - (uint32_t)start > closed_size) {
        return false;
    }
    /* The open group's size only counts, down from 0, those that have given up. */
    uint64_t queued = (sequence >> 1) - start;
    uint32_t in_open = (uint32_t)queued - closed_size + words[sizes + open];
    uint32_t in_closed = words[sizes + !open];
    return queued && queued <= INT32_MAX && closed_size <= queued && in_closed <= closed_size &&
           in_open <= queued && in_open + in_closed <= waiters + ONE_ARRIVING &&
           found_object(object, WAIT_CONDVAR, address);
}

/* Where the library leaves both sizes open, the longer is tried first: the end of a long one can
 * pass for a short one, but a short one with what precedes it hardly for a long one. */
static bool is_condvar(const struct futex_wait *wait, const struct libc_code *libc,
                       struct futex_object *object)
{
    static const unsigned offsets[] = {LONG_CONDVAR_FLAGS, SHORT_CONDVAR_FLAGS};
    unsigned known = libc->condvar_flags;
    if (!known && !libc_may_be_before(libc, GLIBC_SHORT_CONDVAR))
        known = SHORT_CONDVAR_FLAGS;
    for (size_t i = 0; libc_may_be_from(libc, GLIBC_NEW_LOCKS) && i < COUNT_OF(offsets); i++) {
        if ((!known || known == offsets[i]) && (is_condvar_at(wait, object, 0, offsets[i]) ||
                                                is_condvar_at(wait, object, 1, offsets[i])))
            return true;
    }
    return false;
}

static bool is_semaphore(const struct futex_wait *wait, struct futex_object *object)
{
    const struct glibc_layout *layout = &glibc_layouts[wait->target->machine];
    uint32_t words[4];
    if (wait->expected != layout->empty_semaphore ||
        !read_lock_object(wait->target, wait->address, words, sizeof words))
        return false;
    uint32_t waiters = words[layout->semaphore_waiters], sharing = words[layout->semaphore_sharing];
    return waiters && waiters < WAITER_LIMIT && sharing == (wait->private ? 0 : GLIBC_SHARED) &&
           found_object(object, WAIT_SEMAPHORE, wait->address);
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
           found_object(object, WAIT_BARRIER, address);
}

static bool identify_new(const struct futex_wait *wait, const struct libc_code *libc,
                         struct futex_object *object)
{
    if (wait->command == FUTEX_WAIT_BITSET &&
        ((libc_may_be_from(libc, GLIBC_NEW_LOCKS) && is_rwlock(wait, object)) ||
         is_condvar(wait, libc, object)))
        return true;
    return is_stream_lock(wait, object) || is_mutex(wait, object) ||
           (libc_may_be_from(libc, GLIBC_NEW_BARRIER) && is_barrier(wait, object)) ||
           is_condvar(wait, libc, object) || is_semaphore(wait, object);
}

/* The old objects sleep on counts, and at 2 one can be a held mutex word for word. */
static bool identify_any(const struct futex_wait *wait, const struct libc_code *libc,
                         struct futex_object *object)
{
    if (!libc_may_be_before(libc, GLIBC_NEW_LOCKS))
        return identify_new(wait, libc, object);
    struct futex_object old = *object, new = *object;
    bool is_old = glibc_identify_old(wait, libc, &old), is_new = identify_new(wait, libc, &new);
    if (wait->expected == LOCKED_WITH_WAITERS && is_new && new.kind == WAIT_MUTEX &&
        (is_old || !libc_may_be_from(libc, GLIBC_NEW_LOCKS))) {
        enum answer in_lock = glibc_waits_in_lock_code(wait);
        is_new = in_lock == ANSWER_YES;
        is_old &= in_lock == ANSWER_NO;
    }
    /* They are too weak a sign in a program that may be any code. */
    is_old &= libc->newest || !libc->is_static;
    if (is_old || is_new)
        *object = is_old ? old : new;
    return is_old || is_new;
}

/* The library's own locks, such as malloc's, are one word. A stripped program has no other sign. */
static bool is_bare_lock(const struct futex_wait *wait, const struct libc_code *libc)
{
    return libc->library && wait->command == FUTEX_WAIT && wait->private && !wait->timed &&
           wait->expected == LOCKED_WITH_WAITERS && glibc_waits_in_lock_code(wait) == ANSWER_YES;
}

static bool identify(const struct futex_wait *wait, const struct libc_code *libc,
                     struct futex_object *object)
{
    if (!glibc_layouts[wait->target->machine].thread_id)
        return false; /* a machine with no row */
    bool fits = is_join(wait, libc, object) || identify_any(wait, libc, object) ||
                (libc_may_be_from(libc, GLIBC_REFUSED_ON_FUTEX) && is_refused_mutex(wait, object));
    /* In a static program the caller may be any code, so a mutex needs an owner to be believed. */
    if (libc->is_static && object->kind == WAIT_MUTEX && !object->owner && !object->refused)
        object->kind = WAIT_FUTEX;
    if (object->kind == WAIT_FUTEX && is_bare_lock(wait, libc))
        return found_object(object, WAIT_MUTEX, wait->address);
    return fits;
}

bool glibc_read_held_mutex(const struct target *target, uint64_t address,
                           struct futex_object *object)
{
    struct glibc_mutex mutex;
    return read_mutex(target, address, &mutex) && mutex.lock && as_tid(mutex.owner) &&
           mutex.users && found_mutex(object, address, &mutex);
}

static bool read_inheriting_mutex(const struct target *target, uint64_t futex,
                                  struct futex_object *object)
{
    struct glibc_mutex mutex;
    return read_mutex(target, futex, &mutex) && (mutex.kind & MUTEX_INHERIT) &&
           as_tid(mutex.owner) && (mutex.lock & ~(uint32_t)FUTEX_WAITERS) == mutex.owner &&
           found_mutex(object, futex, &mutex);
}

const struct lock_library glibc_locks = {
    "glibc", GLIBC_NEWEST, glibc_has_file, glibc_read_file, identify, read_inheriting_mutex,
};

void guess_glibc_once(const struct futex_wait *wait, struct lock_guesses *guesses)
{
    enum { IN_PROGRESS = 1, STATE = 3 }; /* above them, a count of forks */
    if (wait->command == FUTEX_WAIT && wait->private && !wait->timed &&
        (wait->expected & STATE) == IN_PROGRESS)
        add_guess(guesses, (struct ownerless_lock){&once, .address = wait->address});
}

bool glibc_identify_try(const struct target *target, const struct libc_code *libc,
                        const struct lock_try *tried, struct futex_object *object)
{
    if (tried->kind != TRY_RWLOCK)
        return glibc_read_held_mutex(target, tried->address, object);
    if (libc_may_be_before(libc, GLIBC_NEW_LOCKS) && glibc_identify_old_try(target, tried, object))
        return true;
    uint32_t lock[8];
    if (!libc_may_be_from(libc, GLIBC_NEW_LOCKS) ||
        !read_lock_object(target, tried->address, lock, sizeof lock))
        return false;
    bool is_held = lock[0] & WRITE_PHASE ? lock[0] & WRITE_LOCKED
                                         : tried->access == ACCESS_WRITE && lock[0] >> READER_SHIFT;
    return is_held && lock[0] >> READER_SHIFT <= WAITER_LIMIT &&
           found_rwlock(object, tried->address, tried->access, lock[0],
                        lock[glibc_layouts[target->machine].rwlock_writer]);
}
