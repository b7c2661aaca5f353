/* The objects of musl that record a thread: mutexes, the lock of a FILE, and a join. */
#include "sampler/inspect/locks/futex.h"

#include "base/text.h"

#include <linux/futex.h>

enum { TYPE, LOCK, WAITERS, WORDS };
enum { BASIC_TYPE = 3, ROBUST = 4, INHERIT = 8, SHARED = 128 };

static bool has_file(const char *name)
{
    return text_starts_with(name, "ld-musl-") || text_starts_with(name, "libc.musl-") ||
           strcmp(name, "libc.so") == 0;
}

/* Only the loader has the version, so a static program says nothing. */
static bool read_file(const struct libc_file *file, struct libc_code *libc)
{
    return !libc->is_static && file->image &&
           libc_read_versions(libc, libc_constants(file->image), "", 1);
}

static bool read_mutex(const struct target *target, uint64_t futex, uint32_t mutex[static WORDS])
{
    return read_lock_object(target, futex - LOCK * sizeof *mutex, mutex, WORDS * sizeof *mutex) &&
           !(mutex[TYPE] & ~(uint32_t)(BASIC_TYPE | ROBUST | INHERIT | SHARED));
}

/* A normal mutex holds EBUSY where the others hold their owner. */
static bool records_owner(const uint32_t *mutex)
{
    return mutex[TYPE] & ~(uint32_t)SHARED;
}

/* One that records its owner is in that thread's list. The library's own locks, and on i386 a
 * rwlock, hold a count that looks like an owner. */
static bool is_listed(const struct target *target, uint64_t futex)
{
    enum { PREVIOUS = 3 };
    const struct machine_info *machine = machine_info(target->machine);
    uint64_t link = read_pointer(target, futex - LOCK * sizeof(uint32_t) +
                                             (uint64_t)PREVIOUS * machine->word_size);
    return link >= machine->page_size && link % machine->word_size == 0;
}

static bool found_mutex(struct futex_object *object, uint64_t futex, const uint32_t *mutex)
{
    static const char *const types[] = {NULL, "recursive", "error-checking", NULL};
    object->type = types[mutex[TYPE] & BASIC_TYPE];
    object->robust = mutex[TYPE] & ROBUST;
    object->inherits_priority = mutex[TYPE] & INHERIT;
    object->shared = mutex[TYPE] & SHARED;
    object->owner = records_owner(mutex) ? as_tid(mutex[LOCK] & FUTEX_TID_MASK) : 0;
    return found_object(object, WAIT_MUTEX, futex - LOCK * sizeof *mutex);
}

static bool is_mutex(const struct futex_wait *wait, struct futex_object *object)
{
    uint32_t mutex[WORDS];
    if (!read_mutex(wait->target, wait->address, mutex))
        return false;
    bool fits = wait->expected == (FUTEX_WAITERS | EBUSY);
    if (mutex[TYPE] & INHERIT)
        fits = futex_inherits_priority(wait->command);
    else if (records_owner(mutex))
        fits = (wait->expected & FUTEX_WAITERS) && as_tid(wait->expected & FUTEX_TID_MASK) &&
               mutex[WAITERS] && (!mutex[LOCK] || is_listed(wait->target, wait->address));
    return fits && found_mutex(object, wait->address, mutex);
}

static bool read_inheriting_mutex(const struct target *target, uint64_t futex,
                                  struct futex_object *object)
{
    uint32_t mutex[WORDS];
    return read_mutex(target, futex, mutex) && (mutex[TYPE] & INHERIT) &&
           as_tid(mutex[LOCK] & FUTEX_TID_MASK) && is_listed(target, futex) &&
           found_mutex(object, futex, mutex);
}

/* A thread's descriptor starts with its own address. These offsets are those since 1.2.2. */
static bool is_join(const struct futex_wait *wait, struct futex_object *object)
{
    enum { EXITING = 1, JOINABLE = 2, ID_BEFORE_STATE = 8 };
    static const unsigned states[MACHINE_COUNT] = {
        [MACHINE_X86_64] = 0x38, [MACHINE_I386] = 0x20, [MACHINE_AARCH64] = 0x28};
    uint64_t descriptor = wait->address - states[wait->target->machine];
    uint32_t tid;
    if (!wait->private || (wait->expected != EXITING && wait->expected != JOINABLE) ||
        read_pointer(wait->target, descriptor) != descriptor ||
        !read_lock_object(wait->target, wait->address - ID_BEFORE_STATE, &tid, sizeof tid))
        return false;
    object->owner = as_tid(tid);
    return found_object(object, WAIT_JOIN, 0);
}

/* The lock of a FILE holds its owner, and is followed by the character that flushes it. */
static bool is_stream_lock(const struct futex_wait *wait, struct futex_object *object)
{
    enum { MAY_HAVE_WAITERS = 1 << 30 };
    uint32_t words[2];
    if (!wait->private || wait->timed || !as_tid(wait->expected ^ MAY_HAVE_WAITERS) ||
        target_read_memory(wait->target, wait->address, words, sizeof words) != sizeof words ||
        (words[1] != '\n' && words[1] != UINT32_MAX))
        return false;
    object->type = "stdio";
    object->owner = as_tid(words[0] & FUTEX_TID_MASK);
    return found_object(object, WAIT_MUTEX, wait->address);
}

static bool identify(const struct futex_wait *wait, const struct libc_code *libc,
                     struct futex_object *object)
{
    /* In a program that does not name its library, glibc's objects come before a refusal. */
    return is_mutex(wait, object) || is_stream_lock(wait, object) ||
           (libc_may_be_from(libc, LIBC_VERSION(1, 2, 2)) && is_join(wait, object)) ||
           (libc->library && is_refused_mutex(wait, object));
}

const struct lock_library musl_locks = {
    "musl", LIBC_VERSION(1, 2, 6), has_file, read_file, identify, read_inheriting_mutex,
};
