#include "sampler/inspect/wait/futex.h"

#include "base/array.h"

#include <linux/futex.h>

enum {
    TID_LIMIT = 1 << 22,
    WAITER_LIMIT = TID_LIMIT,
    LOCKED_WITH_WAITERS = 2,
    GLIBC_SHARED = 128,
    COMMAND_LOCK_PI2 = 13,
};

struct probe {
    const struct wait_call *call;
    struct memory_source memory;
    uint64_t futex;
    uint32_t expected; /* the value that the waiter sleeps on */
    unsigned command;
    bool wide, private;
    struct futex_object *object;
};

static bool peek(const struct probe *probe, uint64_t address, void *out, size_t size)
{
    return probe->memory.read(probe->memory.context, address, out, size);
}

static uint64_t peek_pointer(const struct probe *probe, uint64_t address)
{
    uint64_t value = 0;
    return peek(probe, address, &value, probe->wide ? 8 : 4) ? value : 0;
}

static bool is_tid(uint32_t value)
{
    return value > 0 && value <= TID_LIMIT;
}

static bool is_priority_inheriting(unsigned command)
{
    return command == FUTEX_LOCK_PI || command == COMMAND_LOCK_PI2;
}

static bool found(const struct probe *probe, enum wait_kind kind, uint64_t address)
{
    probe->object->kind = kind;
    probe->object->address = address;
    probe->object->shared = !probe->private;
    return true;
}

static void set_owner(const struct probe *probe, uint32_t owner)
{
    probe->object->owner = is_tid(owner) ? (pid_t)owner : 0;
}

enum {
    MUTEX_TYPE = 3,
    MUTEX_ROBUST = 16,
    MUTEX_INHERIT = 32,
    MUTEX_PROTECT = 64,
    MUTEX_ELISION = 768
};

struct glibc_mutex {
    uint32_t lock, count, owner, users, kind;
};

static bool read_glibc_mutex(const struct probe *probe, uint64_t address, struct glibc_mutex *mutex)
{
    if (address % (probe->wide ? 8 : 4) || !peek(probe, address, mutex, sizeof *mutex))
        return false;
    if (!probe->wide)
        *mutex = (struct glibc_mutex){mutex->lock, mutex->count, mutex->owner, mutex->kind,
                                      mutex->users};
    uint32_t known =
        MUTEX_TYPE | MUTEX_ROBUST | MUTEX_INHERIT | MUTEX_PROTECT | GLIBC_SHARED | MUTEX_ELISION;
    bool counts = (mutex->kind & MUTEX_TYPE) == 1 ||
                  (mutex->kind & (MUTEX_ROBUST | MUTEX_INHERIT | MUTEX_PROTECT));
    return !(mutex->kind & ~known) && mutex->users < WAITER_LIMIT && (counts || !mutex->count);
}

static bool found_glibc_mutex(const struct probe *probe, uint64_t address,
                              const struct glibc_mutex *mutex)
{
    static const char *const types[] = {NULL, "recursive", "error-checking", "adaptive"};
    struct futex_object *object = probe->object;
    found(probe, WAIT_MUTEX, address);
    object->type = types[mutex->kind & MUTEX_TYPE];
    object->robust = mutex->kind & MUTEX_ROBUST;
    object->inherits_priority = mutex->kind & MUTEX_INHERIT;
    object->shared = mutex->kind & GLIBC_SHARED;
    if (object->robust || object->inherits_priority)
        set_owner(probe, mutex->lock & FUTEX_TID_MASK);
    else if (mutex->lock && mutex->users)
        set_owner(probe, mutex->owner);
    return true;
}

static bool glibc_mutex(const struct probe *probe)
{
    enum { CEILING_SHIFT = 19 };
    struct glibc_mutex mutex;
    if (!read_glibc_mutex(probe, probe->futex, &mutex))
        return false;
    bool fits;
    if (mutex.kind & MUTEX_INHERIT) {
        fits = is_priority_inheriting(probe->command);
    } else if (is_priority_inheriting(probe->command)) {
        fits = false;
    } else if (mutex.kind & MUTEX_ROBUST) {
        fits = (probe->expected & FUTEX_WAITERS) && is_tid(probe->expected & FUTEX_TID_MASK);
    } else {
        uint32_t state = mutex.kind & MUTEX_PROTECT ? (1u << CEILING_SHIFT) - 1 : UINT32_MAX;
        /* An untimed wait by bitset on 2 is that of a rwlock or a condition variable. */
        fits = (probe->expected & state) == LOCKED_WITH_WAITERS &&
               (mutex.lock & state) <= LOCKED_WITH_WAITERS &&
               (probe->command == FUTEX_WAIT || (probe->call->timed && is_tid(mutex.owner))) &&
               mutex.owner <= TID_LIMIT && probe->private == !(mutex.kind & GLIBC_SHARED);
    }
    return fits && found_glibc_mutex(probe, probe->futex, &mutex);
}

/* See refused.c. */
static bool glibc_refused_mutex(const struct probe *probe)
{
    enum { NEAR_SP = 160 };
    if (probe->expected || probe->call->timed || probe->futex - probe->call->sp >= NEAR_SP)
        return false;
    probe->object->inherits_priority = probe->object->refused = true;
    return found(probe, WAIT_MUTEX, 0);
}

/* A thread's descriptor starts with its own address. */
static bool read_thread_id(const struct probe *probe, uint64_t descriptor, uint32_t *tid)
{
    return descriptor && peek_pointer(probe, descriptor) == descriptor &&
           peek(probe, descriptor + (probe->wide ? 0x2d0 : 0x68), tid, sizeof *tid);
}

static bool glibc_join(const struct probe *probe)
{
    uint32_t tid;
    if (probe->private || !is_tid(probe->expected) ||
        !read_thread_id(probe, probe->futex - (probe->wide ? 0x2d0 : 0x68), &tid))
        return false;
    found(probe, WAIT_JOIN, 0);
    probe->object->shared = false;
    set_owner(probe, tid == probe->expected ? tid : 0);
    return true;
}

/* The lock of a FILE, which printf takes: {lock, depth, the owner's descriptor}. */
static bool glibc_stream_lock(const struct probe *probe)
{
    uint32_t words[2], tid;
    if (probe->command != FUTEX_WAIT || probe->expected != LOCKED_WITH_WAITERS ||
        !peek(probe, probe->futex, words, sizeof words) || !words[0] || words[1] > WAITER_LIMIT ||
        !read_thread_id(probe, peek_pointer(probe, probe->futex + sizeof words), &tid))
        return false;
    probe->object->type = "stdio";
    set_owner(probe, tid);
    return found(probe, WAIT_MUTEX, probe->futex);
}

static bool glibc_rwlock_at(const struct probe *probe, unsigned word)
{
    enum { READERS, WRITERS, PHASE_FUTEX, WRITERS_FUTEX, PAD3, PAD4, WORDS = 8 };
    enum { WRITE_PHASE = 1, WRITE_LOCKED = 2, READERS_WAIT = 4, READER_SHIFT = 3, FUTEX_USED = 2 };
    uint64_t address = probe->futex - word * sizeof(uint32_t);
    uint32_t lock[WORDS];
    if (address % (probe->wide ? 8 : 4) || !peek(probe, address, lock, sizeof lock))
        return false;
    uint32_t writer = lock[probe->wide ? 6 : 7];
    bool expects = word == READERS ? probe->expected & READERS_WAIT
                   : word == PHASE_FUTEX
                       ? (probe->expected | WRITE_PHASE) == (FUTEX_USED | WRITE_PHASE)
                       : probe->expected == (FUTEX_USED | 1);
    if (!expects || lock[word] != probe->expected || !(lock[READERS] & WRITE_LOCKED) ||
        lock[READERS] >> READER_SHIFT > WAITER_LIMIT || lock[WRITERS] > WAITER_LIMIT ||
        lock[PHASE_FUTEX] > 3 || !(lock[WRITERS_FUTEX] & 1) || lock[WRITERS_FUTEX] > 3 ||
        lock[PAD3] || lock[PAD4] || writer > TID_LIMIT ||
        (lock[PHASE_FUTEX] & 1) != (lock[READERS] & WRITE_PHASE))
        return false;
    bool reads = word == READERS || (word == PHASE_FUTEX && (probe->expected & WRITE_PHASE));
    probe->object->access = reads ? ACCESS_READ : ACCESS_WRITE;
    if (lock[READERS] & WRITE_PHASE)
        set_owner(probe, writer);
    else
        probe->object->read_locked = true;
    return found(probe, WAIT_RWLOCK, address);
}

static bool glibc_rwlock(const struct probe *probe)
{
    return glibc_rwlock_at(probe, 2) || glibc_rwlock_at(probe, 3) || glibc_rwlock_at(probe, 0);
}

/* Waiters sleep on one of two words, which end the structure. glibc 2.41, and older ones with its
 * fix, dropped two before them. */
static bool glibc_condvar_at(const struct probe *probe, unsigned group, bool has_group_references)
{
    unsigned signals = has_group_references ? 10 : 8;
    uint64_t address = probe->futex - (signals + group) * sizeof(uint32_t);
    uint32_t words[12];
    uint64_t sequence, group_start;
    if (address % (probe->wide ? 8 : 4) ||
        !peek(probe, address, words, (signals + 2) * sizeof *words))
        return false;
    memcpy(&sequence, words, sizeof sequence);
    memcpy(&group_start, words + 2, sizeof group_start);
    uint32_t flags = words[signals - 1], waiters = flags >> 3;
    if (!waiters || waiters > WAITER_LIMIT || probe->private == (flags & 1) ||
        sequence >> 1 < waiters)
        return false;
    uint64_t queued = (sequence >> 1) - (has_group_references ? group_start >> 1 : group_start);
    if (queued > INT32_MAX || words[signals - 2] >> 2 > queued)
        return false;
    bool fits = has_group_references
                    ? words[4 + group] >> 1 && words[4 + group] >> 1 <= waiters
                    : probe->expected <= sequence >> 1 &&
                          words[signals + !group] <= sequence >> 1 && waiters <= queued;
    return fits && found(probe, WAIT_CONDVAR, address);
}

static bool glibc_condvar(const struct probe *probe)
{
    return glibc_condvar_at(probe, 0, false) || glibc_condvar_at(probe, 1, false) ||
           glibc_condvar_at(probe, 0, true) || glibc_condvar_at(probe, 1, true);
}

static bool glibc_semaphore(const struct probe *probe)
{
    uint32_t words[4];
    if (probe->expected != !probe->wide || probe->futex % (probe->wide ? 8 : 4) ||
        !peek(probe, probe->futex, words, sizeof words))
        return false;
    uint32_t waiters = words[probe->wide ? 1 : 3], sharing = words[probe->wide ? 2 : 1];
    return waiters && waiters < WAITER_LIMIT && sharing == (probe->private ? 0 : GLIBC_SHARED) &&
           found(probe, WAIT_SEMAPHORE, probe->futex);
}

static bool glibc_barrier(const struct probe *probe)
{
    struct {
        uint32_t entered, round, size, sharing, left;
    } barrier;
    uint64_t address = probe->futex - sizeof(uint32_t);
    return probe->command == FUTEX_WAIT && address % (probe->wide ? 8 : 4) == 0 &&
           peek(probe, address, &barrier, sizeof barrier) && barrier.round == probe->expected &&
           barrier.size > 1 && barrier.size < WAITER_LIMIT && barrier.round % barrier.size == 0 &&
           barrier.entered > barrier.round && barrier.entered - barrier.round < barrier.size &&
           barrier.left <= barrier.round &&
           barrier.sharing == (probe->private ? 0 : GLIBC_SHARED) &&
           found(probe, WAIT_BARRIER, address);
}

/* {type, lock, waiters}. A normal mutex holds EBUSY where the others hold their owner. */
static bool musl_mutex(const struct probe *probe)
{
    enum { TYPE, LOCK, WAITERS, WORDS };
    enum { ROBUST = 4, INHERIT = 8, SHARED = 128 };
    static const char *const types[] = {NULL, "recursive", "error-checking", NULL};
    uint64_t address = probe->futex - sizeof(uint32_t);
    uint32_t mutex[WORDS];
    if (address % (probe->wide ? 8 : 4) || !peek(probe, address, mutex, sizeof mutex) ||
        (mutex[TYPE] & ~(uint32_t)(MUTEX_TYPE | ROBUST | INHERIT | SHARED)))
        return false;
    bool records_owner = mutex[TYPE] & ~(uint32_t)SHARED;
    bool fits = mutex[TYPE] & INHERIT ? is_priority_inheriting(probe->command)
                : records_owner       ? (probe->expected & FUTEX_WAITERS) &&
                                      is_tid(probe->expected & FUTEX_TID_MASK) && mutex[WAITERS]
                                : probe->expected == (FUTEX_WAITERS | EBUSY);
    if (!fits)
        return false;
    probe->object->type = types[mutex[TYPE] & MUTEX_TYPE];
    probe->object->robust = mutex[TYPE] & ROBUST;
    probe->object->inherits_priority = mutex[TYPE] & INHERIT;
    if (records_owner)
        set_owner(probe, mutex[LOCK] & FUTEX_TID_MASK);
    return found(probe, WAIT_MUTEX, address);
}

/* The kernel itself defines the word of such a lock, whoever uses it. */
static bool bare_priority_lock(const struct probe *probe)
{
    uint32_t word;
    if (!is_priority_inheriting(probe->command) || !peek(probe, probe->futex, &word, sizeof word))
        return false;
    probe->object->inherits_priority = true;
    set_owner(probe, word & FUTEX_TID_MASK);
    return found(probe, WAIT_MUTEX, probe->futex);
}

/* Rust, libstdc++ and most hand-made locks go through libc's syscall(), which is told by the load
 * of the last argument just before it enters the kernel. */
static bool called_through_wrapper(const struct probe *probe)
{
    static const uint8_t x86_64[] = {0x4c, 0x8b, 0x4c, 0x24, 0x08, 0x0f, 0x05};
    static const uint8_t i386_tail[] = {0x8b, 0x44, 0x24, 0x14, 0x65, 0xff, 0x15, 0x10, 0, 0, 0};
    uint8_t code[sizeof i386_tail];
    if (probe->wide)
        return peek(probe, probe->call->pc - sizeof x86_64, code, sizeof x86_64) &&
               memcmp(code, x86_64, sizeof x86_64) == 0;
    /* There the vdso enters the kernel, with three registers pushed above its return address. */
    uint64_t caller = peek_pointer(probe, probe->call->sp + 3 * sizeof(uint32_t));
    return peek(probe, caller - sizeof code, code, sizeof code) &&
           memcmp(code, i386_tail, sizeof code) == 0;
}

static bool glibc_object(const struct probe *probe)
{
    if (probe->command == FUTEX_WAIT_BITSET && (glibc_rwlock(probe) || glibc_condvar(probe)))
        return true;
    return glibc_join(probe) || glibc_stream_lock(probe) || glibc_mutex(probe) ||
           glibc_barrier(probe) || glibc_condvar(probe) || glibc_semaphore(probe) ||
           glibc_refused_mutex(probe);
}

static struct probe make_probe(const struct wait_call *call, struct memory_source memory,
                               struct futex_object *object)
{
    return (struct probe){
        .call = call,
        .memory = memory,
        .futex = call->subject,
        .expected = (uint32_t)call->arguments[2],
        .command = wait_call_futex_command(call),
        .wide = machine_info(call->machine)->word_size == 8,
        .private = call->arguments[1] & FUTEX_PRIVATE_FLAG,
        .object = object,
    };
}

bool futex_read_refused(const struct wait_call *call, uint64_t address, struct memory_source memory,
                        struct futex_object *object)
{
    const struct probe probe = make_probe(call, memory, object);
    struct glibc_mutex mutex;
    return read_glibc_mutex(&probe, address, &mutex) && (mutex.kind & MUTEX_INHERIT) &&
           is_tid(mutex.owner) && (mutex.lock & ~(uint32_t)FUTEX_WAITERS) == mutex.owner &&
           found_glibc_mutex(&probe, address, &mutex);
}

bool futex_inherits_priority(uint64_t operation)
{
    return is_priority_inheriting((unsigned)operation & (FUTEX_PRIVATE_FLAG - 1));
}

void futex_identify(const struct wait_call *call, enum futex_caller caller,
                    struct memory_source memory, struct futex_object *object)
{
    const struct probe probe = make_probe(call, memory, object);
    *object =
        (struct futex_object){.kind = WAIT_FUTEX, .address = probe.futex, .shared = !probe.private};
    if (caller != CALLER_OTHER && !called_through_wrapper(&probe)) {
        if (caller != CALLER_GLIBC && musl_mutex(&probe))
            return;
        if (caller != CALLER_MUSL && glibc_object(&probe)) {
            /* With nothing but the layout to go by, a mutex needs an owner to be believed. */
            if (caller == CALLER_STATIC && object->kind == WAIT_MUTEX && !object->owner &&
                !object->refused)
                object->kind = WAIT_FUTEX;
            return;
        }
    }
    bare_priority_lock(&probe);
}

bool futex_may_be_lock(const struct wait_call *call)
{
    uint32_t expected = (uint32_t)call->arguments[2];
    return call->shape == SHAPE_FUTEX && (is_priority_inheriting(wait_call_futex_command(call)) ||
                                          expected == LOCKED_WITH_WAITERS || expected == 3 ||
                                          (expected > FUTEX_TID_MASK && expected != UINT32_MAX));
}
