/* The JVM stops all Java threads for a collection, and for much else. It first waits until each has
 * reached a safepoint, and its VM thread then does the work. */
#include "sampler/inspect/runtime/jvm/waits.h"

enum { NO_SAFEPOINT, SYNCHRONISING, SYNCHRONISED };

static bool is_called_from(const struct jvm_inquiry *wait, struct jvm_range function)
{
    ARRAY_FOR_EACH(frame, &wait->sampled->frames) {
        if (frame->flags & FRAME_RUNTIME)
            break;
        if (jvm_range_has(function, frame->address - 1))
            return true;
    }
    return false;
}

static const char *operation_name(struct jvm *vm)
{
    uint64_t vtable = jvm_word(vm, jvm_word(vm, vm->symbols.vm_operation));
    ARRAY_FOR_EACH(operation, &vm->symbols.operations) {
        if (operation->vtable == vtable)
            return operation->name;
    }
    return "an operation";
}

static void add_late_threads(const struct jvm_inquiry *wait, uint32_t late_state)
{
    enum { LIMIT = 16 };
    ARRAY_FOR_EACH(thread, &wait->threads->list) {
        uint32_t state = jvm_u32(wait->vm, thread->address + wait->vm->layout.thread_state);
        if (state == late_state && thread->address != wait->thread &&
            wait->finding->holders.count < LIMIT)
            jvm_wait_add_holder(wait, thread->address);
    }
    wait->finding->wait.needs_all_holders = true;
}

bool jvm_explain_safepoint(const struct jvm_inquiry *wait, bool has_java_reason)
{
    struct jvm *vm = wait->vm;
    const struct jvm_symbols *symbols = &vm->symbols;
    struct finding *finding = wait->finding;
    uint32_t state = jvm_u32(vm, symbols->safepoint_state);
    bool has_asked = is_called_from(wait, symbols->vm_execute);
    bool is_held = state != NO_SAFEPOINT && !has_java_reason &&
                   jvm_u32(vm, wait->thread + vm->layout.thread_state) == THREAD_BLOCKED;
    if (is_called_from(wait, symbols->allocation_stall)) {
        jvm_wait_begin(wait, WAIT_RUNTIME, "the collector");
        buffer_append_string(&finding->detail, "it cannot allocate until memory has been freed");
        return true;
    }
    if (!has_asked && !is_called_from(wait, symbols->safepoint_block) &&
        (!is_held || wait->sampled->internal))
        return false;
    jvm_wait_begin(wait, WAIT_RUNTIME, "a safepoint");
    if (state == SYNCHRONISING) {
        /* Up to HotSpot 11, a thread that has stopped may still read as in the VM. */
        add_late_threads(wait, THREAD_IN_JAVA);
        if (!finding->holders.count)
            add_late_threads(wait, THREAD_IN_VM);
        buffer_printf(&finding->detail,
                      "the JVM is stopping all threads for %s, and the holder has yet to stop",
                      operation_name(vm));
    } else if (state == SYNCHRONISED || has_asked) {
        jvm_wait_add_holder(wait, jvm_word(vm, symbols->vm_thread));
        buffer_printf(&finding->detail, "the JVM %s %s",
                      state == SYNCHRONISED ? "has stopped all threads for" : "is at work on",
                      operation_name(vm));
    }
    return true;
}
