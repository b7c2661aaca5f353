#include "sampler/inspect/locks/futex.h"

#include "base/text.h"
#include "format/maps.h"
#include "sampler/arch/arch.h"

#include <linux/futex.h>

/* The first that fits wins. */
static const struct lock_library *const libraries[] = {&musl_locks, &glibc_locks};

bool read_lock_object(const struct target *target, uint64_t address, void *out, size_t size)
{
    return address % machine_info(target->machine)->word_size == 0 &&
           target_read_memory(target, address, out, size) == size;
}

uint64_t read_pointer(const struct target *target, uint64_t address)
{
    uint64_t value = 0;
    size_t size = machine_info(target->machine)->word_size;
    return target_read_memory(target, address, &value, size) == size ? value : 0;
}

bool futex_inherits_priority(uint64_t operation)
{
    enum { COMMAND_LOCK_PI2 = 13 };
    uint64_t command = operation & (FUTEX_PRIVATE_FLAG - 1);
    return command == FUTEX_LOCK_PI || command == COMMAND_LOCK_PI2;
}

bool futex_may_be_lock(uint64_t operation, uint32_t expected)
{
    return futex_inherits_priority(operation) || expected == LOCKED_WITH_WAITERS || expected == 3 ||
           (expected > FUTEX_TID_MASK && expected != UINT32_MAX);
}

static void find_libc(const struct target *target, struct libc_code *libc)
{
    CLEANUP(buffer_deinit) struct buffer maps = {0};
    libc->known = target_read_maps(target, &maps);
    size_t first = COUNT_OF(libraries);
    struct mapping mapping;
    for (char *cursor = buffer_string(&maps);
         libc->known && mapping_parse_next(&cursor, &mapping);) {
        /* On i386, libc enters the kernel through the vdso. */
        bool is_libc = strcmp(mapping.path, "[vdso]") == 0;
        for (size_t i = 0; mapping.executable && i < COUNT_OF(libraries); i++) {
            if (libraries[i]->has_file(text_base_name(mapping.path))) {
                is_libc = true;
                first = i < first ? i : first;
                libc->library = libraries[first];
            }
        }
        if (is_libc)
            ARRAY_PUSH(&libc->ranges, (struct address_range){mapping.start, mapping.end});
    }
}

/* Rust, libstdc++ and most hand-made locks go through libc's syscall(). */
static bool called_through_wrapper(const struct futex_wait *wait)
{
    const struct syscall_wrapper *wrapper = &arch_of(wait->target->machine)->syscall_wrapper;
    uint8_t code[sizeof wrapper->code];
    uint64_t end = wrapper->return_slot
                       ? read_pointer(wait->target, wait->sp + wrapper->return_slot)
                       : wait->pc;
    return target_read_memory(wait->target, end - wrapper->size, code, wrapper->size) ==
               wrapper->size &&
           memcmp(code, wrapper->code, wrapper->size) == 0;
}

static bool is_called_by_libc(const struct futex_wait *wait, const struct libc_code *libc)
{
    bool is_caller = libc->known && !libc->library;
    ARRAY_FOR_EACH(range, &libc->ranges)
        is_caller |= wait->pc >= range->start && wait->pc < range->end;
    return is_caller && !called_through_wrapper(wait);
}

static bool identify_in_libc(const struct futex_wait *wait, const struct libc_code *libc,
                             struct futex_object *object)
{
    bool is_static = !libc->library;
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        if ((is_static || libraries[i] == libc->library) &&
            libraries[i]->identify(wait, is_static, object))
            return true;
    }
    return false;
}

void futex_identify(const struct futex_wait *wait, struct libc_code *libc,
                    struct futex_object *object)
{
    *object = (struct futex_object){
        .kind = WAIT_FUTEX, .address = wait->address, .shared = !wait->private};
    if (!libc->known)
        find_libc(wait->target, libc);
    bool is_libc = is_called_by_libc(wait, libc);
    if (is_libc && identify_in_libc(wait, libc, object))
        return;
    /* The kernel itself defines the word of a priority-inheriting lock, whoever uses it. */
    uint32_t word;
    if (futex_inherits_priority(wait->command) &&
        target_read_memory(wait->target, wait->address, &word, sizeof word) == sizeof word) {
        object->kind = WAIT_MUTEX;
        object->inherits_priority = true;
        object->owner = as_tid(word & FUTEX_TID_MASK);
        return;
    }
    /* The wrapper of musl is not told from the rest of it. */
    if (!is_libc || libc->library != &glibc_locks) {
        guess_static_guard(wait, &object->guesses);
        guess_rust_lock(wait, &object->guesses);
        guess_parking_lot(wait, &object->guesses);
    }
    if (is_libc)
        guess_glibc_once(wait, &object->guesses);
}

bool lock_try_identify(const struct target *target, const struct lock_try *tried,
                       struct futex_object *object)
{
    uint32_t word;
    *object = (struct futex_object){.kind = WAIT_MUTEX, .address = tried->address};
    if (!tried->address) {
        object->kind = tried->kind == TRY_RWLOCK ? WAIT_RWLOCK : WAIT_MUTEX;
        object->access = tried->kind == TRY_RWLOCK ? tried->access : ACCESS_NONE;
        return tried->kind != TRY_WORD;
    }
    if (!target_is_resident(target, tried->address, sizeof word) ||
        target_read_memory(target, tried->address, &word, sizeof word) != sizeof word || !word)
        return false;
    if (glibc_identify_try(target, tried, object))
        return true;
    if (tried->kind != TRY_WORD || word > LOCKED_WITH_WAITERS)
        return false;
    add_rust_mutex(tried->address, &object->guesses);
    return true;
}
