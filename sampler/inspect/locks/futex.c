#include "sampler/inspect/locks/futex.h"

#include "sampler/arch/arch.h"
#include "sampler/inspect/locks/glibc.h"

#include <linux/futex.h>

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

bool is_refused_mutex(const struct futex_wait *wait, struct futex_object *object)
{
    /* musl has it at 212, and at 292 on aarch64. i386 has arguments and a second form of time in
     * between. */
    static const unsigned near_sp[MACHINE_COUNT] = {
        [MACHINE_X86_64] = 240, [MACHINE_I386] = 384, [MACHINE_AARCH64] = 320};
    if (wait->expected || wait->timed || wait->address - wait->sp >= near_sp[wait->target->machine])
        return false;
    object->inherits_priority = object->refused = true;
    return found_object(object, WAIT_MUTEX, 0);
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

void futex_identify(const struct futex_wait *wait, const struct libc_code *libc,
                    struct futex_object *object)
{
    *object = (struct futex_object){
        .kind = WAIT_FUTEX, .address = wait->address, .shared = !wait->private};
    bool is_libc = libc_has_code_at(libc, wait->pc) && !called_through_wrapper(wait);
    const struct lock_library *library;
    for (size_t i = 0; is_libc && (library = libc_candidate(libc, i)); i++) {
        if (library->identify(wait, libc, object))
            return;
    }
    /* The kernel itself defines the word of a priority-inheriting lock, whoever uses it. */
    uint32_t word;
    if (futex_inherits_priority(wait->command) &&
        target_read_memory(wait->target, wait->address, &word, sizeof word) == sizeof word) {
        object->kind = WAIT_MUTEX;
        object->inherits_priority = true;
        object->owner = as_tid(word & FUTEX_TID_MASK);
        return;
    }
    object->unread = is_libc && libc_is_too_new(libc);
    if (object->unread)
        return;
    /* The wrapper of musl is not told from the rest of it. */
    if (!is_libc || libc->is_static || libc->library != &glibc_locks) {
        guess_static_guard(wait, &object->guesses);
        guess_rust_lock(wait, &object->guesses);
        guess_parking_lot(wait, &object->guesses);
    }
    if (is_libc)
        guess_glibc_once(wait, &object->guesses);
}

static void append_word(struct buffer *out, bool wanted, const char *word)
{
    if (wanted)
        buffer_printf(out, "%s%s", out->length ? " " : "", word);
}

void futex_append_type(const struct futex_object *object, struct buffer *type)
{
    /* A robust mutex is marked as shared whether it is or not. */
    append_word(type, object->shared && !object->robust, "process-shared");
    append_word(type, object->robust, "robust");
    append_word(type, object->inherits_priority, "priority-inheriting");
    append_word(type, object->type, object->type);
}

bool lock_try_identify(const struct target *target, const struct lock_try *tried,
                       struct futex_object *object)
{
    return lock_try_identify_in(target, &(struct libc_code){0}, tried, object);
}

bool lock_try_identify_in(const struct target *target, const struct libc_code *libc,
                          const struct lock_try *tried, struct futex_object *object)
{
    uint32_t word;
    *object = (struct futex_object){.kind = WAIT_MUTEX, .address = tried->address};
    if (!tried->address) {
        object->kind = tried->kind == TRY_RWLOCK ? WAIT_RWLOCK : WAIT_MUTEX;
        object->access = tried->kind == TRY_RWLOCK ? tried->access : ACCESS_NONE;
        return tried->kind != TRY_WORD;
    }
    if (!target_is_resident(target, tried->address, sizeof word) ||
        target_read_memory(target, tried->address, &word, sizeof word) != sizeof word)
        return false;
    if (libc->library != &musl_locks && !libc_is_too_new(libc) &&
        glibc_identify_try(target, libc, tried, object))
        return true;
    if (tried->kind != TRY_WORD || !word || word > LOCKED_WITH_WAITERS)
        return false;
    add_rust_mutex(tried->address, &object->guesses);
    return true;
}
