/* Monitors, and the initialisers of classes, which are built on them. */
#include "sampler/inspect/runtime/jvm/waits.h"
#include "sampler/inspect/runtime/jvm/zgc.h"

#include <inttypes.h>
#include <sys/param.h>

enum { OBJECT_HANDLES_SINCE = 16, MIRROR_HANDLES_SINCE = 10, ANONYMOUS_OWNER = 1 };

uint64_t jvm_monitor_object(struct jvm *vm, uint64_t monitor)
{
    return jvm_handle_at(vm, monitor + vm->layout.monitor_object, OBJECT_HANDLES_SINCE);
}

static bool is_on_lock_stack(struct jvm *vm, uint64_t thread, uint64_t object)
{
    enum { CAPACITY = 8 };
    uint64_t locks = thread + vm->layout.thread_lock_stack;
    uint64_t slot = locks + vm->layout.lock_stack_base;
    uint64_t top = thread + jvm_u32(vm, locks + vm->layout.lock_stack_top);
    for (unsigned i = 0; object && i < CAPACITY && slot < top; i++, slot += JVM_WORD) {
        if (vm->collector == COLLECTOR_GENERATIONAL_Z
                ? zgc_is_or_was_at(vm, object, jvm_word(vm, slot))
                : jvm_root_at(vm, slot) == object)
            return true;
    }
    return false;
}

/* A thread that took the lock before there was a monitor is known only by its own record of that: a
 * slot on its stack, or an entry in its list of locks. */
static uint64_t find_owner(const struct jvm_inquiry *wait, uint64_t monitor, uint64_t owner)
{
    struct jvm *vm = wait->vm;
    bool is_id = jvm_has(vm->layout.thread_owner_id);
    uint64_t slot = is_id ? jvm_word(vm, monitor + vm->layout.monitor_stack_locker) : owner;
    uint64_t object = jvm_monitor_object(vm, monitor);
    ARRAY_FOR_EACH(thread, &wait->threads->list) {
        bool owns = owner == ANONYMOUS_OWNER ? jvm_has(vm->layout.thread_lock_stack) &&
                                                   is_on_lock_stack(vm, thread->address, object)
                    : is_id ? jvm_word(vm, thread->address + vm->layout.thread_owner_id) == owner
                            : thread->address == owner;
        if (owns || ((!is_id || owner == ANONYMOUS_OWNER) && jvm_range_has(thread->stack, slot)))
            return thread->address;
    }
    return 0;
}

/* A thread that was notified, or whose wait timed out, needs the monitor back. */
static uint64_t wanted_monitor(const struct jvm_inquiry *wait)
{
    struct jvm *vm = wait->vm;
    uint64_t pending = jvm_word(vm, wait->thread + vm->layout.thread_pending_monitor);
    uint32_t status = jvm_thread_status(&wait->threads->heap, jvm_thread_object(vm, wait->thread));
    return pending || !(status & STATUS_BLOCKED)
               ? pending
               : jvm_word(vm, wait->thread + vm->layout.thread_waiting_monitor);
}

bool jvm_explain_monitor(const struct jvm_inquiry *wait)
{
    enum { FIRST_THREAD_ID = 3 };
    struct jvm *vm = wait->vm;
    struct finding *finding = wait->finding;
    uint64_t monitor = wanted_monitor(wait);
    if (!monitor)
        return false;
    jvm_wait_begin(wait, WAIT_MUTEX, "monitor of");
    jvm_wait_set_object(wait, jvm_monitor_object(vm, monitor));
    finding->wait.address = monitor; /* which no collection moves */
    finding->outlasts_timeout = true;
    uint64_t owner = jvm_word(vm, monitor + vm->layout.monitor_owner);
    uint64_t thread = owner ? find_owner(wait, monitor, owner) : 0;
    /* A thread that has just taken it still has it as pending. */
    finding->only_holders = thread != wait->thread && jvm_wait_add_holder(wait, thread);
    if (!thread && jvm_has(vm->layout.thread_owner_id) && owner >= FIRST_THREAD_ID)
        buffer_printf(&finding->detail,
                      "its owner is Java thread #%" PRIu64 ", a virtual thread that is not mounted",
                      owner);
    return true;
}

/* The lock is an empty array that one of the fields of the Class refers to. */
static bool has_init_lock(struct jvm *vm, uint64_t class, uint64_t lock)
{
    enum { MIRROR_SIZE = 256 };
    uint64_t mirror = jvm_handle_at(vm, class + vm->layout.class_mirror, MIRROR_HANDLES_SINCE);
    uint64_t size = jvm_u32(vm, jvm_class_of(vm, mirror) + vm->layout.class_layout);
    for (uint64_t offset = JVM_WORD; offset < MIN(size & ~UINT64_C(7), MIRROR_SIZE);
         offset += vm->compressed_oops ? sizeof(uint32_t) : JVM_WORD) {
        if (jvm_reference_at(vm, mirror + offset) == lock)
            return true;
    }
    return false;
}

/* In version 21, it is one of the JVM's own monitors, which the class points to. */
static bool has_init_monitor(struct jvm *vm, uint64_t class, uint64_t futex)
{
    enum { MONITOR_SIZE = 104 };
    return futex - jvm_word(vm, class + vm->layout.class_initialiser - JVM_WORD) < MONITOR_SIZE ||
           futex - jvm_word(vm, class + vm->layout.class_initialiser + JVM_WORD) < MONITOR_SIZE;
}

/* Nothing leads from the lock to its class. But the JVM's frames have the class in a slot, and the
 * class leads to the lock. */
static uint64_t find_awaited_class(const struct jvm_inquiry *wait)
{
    enum { SEARCH_LIMIT = 16 << 10 };
    struct jvm *vm = wait->vm;
    const struct jvm_layout *layout = &vm->layout;
    uint64_t lock =
        jvm_monitor_object(vm, jvm_word(vm, wait->thread + layout->thread_waiting_monitor));
    uint64_t start = wait->sampled->sp & ~UINT64_C(7);
    uint64_t end = jvm_word(vm, wait->thread + layout->thread_anchor + layout->anchor_sp);
    if (!lock && vm->version != 21)
        return 0;
    for (uint64_t slot = start; slot < MIN(end, start + SEARCH_LIMIT); slot += JVM_WORD) {
        uint64_t class = jvm_word(vm, slot);
        if (jvm_u8(vm, class + layout->class_state) == layout->being_initialised &&
            jvm_is_instance_class(vm, class) &&
            (lock ? has_init_lock(vm, class, lock)
                  : has_init_monitor(vm, class, wait->inquiry->call->subject)))
            return class;
    }
    return 0;
}

bool jvm_explain_initialiser(const struct jvm_inquiry *wait)
{
    struct jvm *vm = wait->vm;
    bool is_blocked = jvm_u32(vm, wait->thread + vm->layout.thread_state) == THREAD_BLOCKED;
    uint64_t class = is_blocked ? find_awaited_class(wait) : 0;
    if (!class)
        return false;
    jvm_wait_begin(wait, WAIT_ONCE, "the initialiser of class");
    jvm_append_class_name(vm, class, &wait->finding->object);
    wait->finding->wait.address = class;
    uint64_t thread = jvm_word(vm, class + vm->layout.class_initialiser);
    wait->finding->only_holders = thread != wait->thread && jvm_wait_add_holder(wait, thread);
    return true;
}

void jvm_explain_object_wait(const struct jvm_inquiry *wait)
{
    struct jvm *vm = wait->vm;
    uint64_t monitor = jvm_word(vm, wait->thread + vm->layout.thread_waiting_monitor);
    uint64_t object = jvm_monitor_object(vm, monitor);
    if (jvm_wait_find_frame(wait, "java.lang.Thread.join", true)) {
        jvm_wait_begin(wait, WAIT_JOIN, "");
        wait->finding->only_holders =
            jvm_wait_add_holder(wait, jvm_thread_of_object(wait->threads, object));
    } else {
        jvm_wait_begin(wait, WAIT_CONDVAR, "a notification of");
        jvm_wait_set_object(wait, object);
    }
    /* Once it is notified, it waits for the monitor, and has not run. */
    wait->finding->may_change = !wait->sampled->internal;
}
