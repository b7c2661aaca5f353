/* The mutexes of musl, which are laid out alike on every machine. */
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

/* A normal mutex holds EBUSY where the others hold their owner. */
static bool identify(const struct futex_wait *wait, bool is_static, struct futex_object *object)
{
    static const char *const types[] = {NULL, "recursive", "error-checking", NULL};
    (void)is_static;
    uint64_t address = wait->address - LOCK * sizeof(uint32_t);
    uint32_t mutex[WORDS];
    if (!read_lock_object(wait->target, address, mutex, sizeof mutex) ||
        (mutex[TYPE] & ~(uint32_t)(BASIC_TYPE | ROBUST | INHERIT | SHARED)))
        return false;
    bool records_owner = mutex[TYPE] & ~(uint32_t)SHARED;
    bool fits = mutex[TYPE] & INHERIT ? futex_inherits_priority(wait->command)
                : records_owner       ? (wait->expected & FUTEX_WAITERS) &&
                                      as_tid(wait->expected & FUTEX_TID_MASK) && mutex[WAITERS]
                                : wait->expected == (FUTEX_WAITERS | EBUSY);
    if (!fits)
        return false;
    object->kind = WAIT_MUTEX;
    object->address = address;
    object->type = types[mutex[TYPE] & BASIC_TYPE];
    object->robust = mutex[TYPE] & ROBUST;
    object->inherits_priority = mutex[TYPE] & INHERIT;
    object->owner = records_owner ? as_tid(mutex[LOCK] & FUTEX_TID_MASK) : 0;
    return true;
}

const struct lock_library musl_locks = {has_file, identify};
