/* HotSpot, read through the layout that it exports: no agent, no flag and no safepoint. */
#include "base/clock.h"
#include "base/text.h"
#include "sampler/inspect/runtime/jvm/stack.h"
#include "sampler/inspect/runtime/jvm/waits.h"
#include "sampler/target/space/code.h"
#include "sampler/target/space/module.h"

#define LOAD_AGAIN (20 * NS_PER_MS)
#define LONGEST_START (2 * NS_PER_SECOND)
#define THREAD_LIST_LIFE (250 * NS_PER_MS)

struct jvm_state {
    const struct runtime_host *host;
    enum jvm_readiness readiness;
    int64_t opened, next_load;
    struct jvm_stack_reader reader;
    struct jvm_threads threads;
    struct buffer problem, name, status;
    struct jvm vm;
};

static void *open_jvm(const struct runtime_host *host, const struct region *region)
{
    if (!text_starts_with(text_base_name(region->path), "libjvm.so"))
        return NULL;
    struct jvm_state *state = mem_zalloc(1, sizeof *state);
    state->host = state->reader.code.methods.host = host;
    state->threads.heap.vm = state->reader.code.methods.vm = &state->vm;
    state->reader.heap = &state->threads.heap;
    state->vm.memory.target = host->target;
    state->opened = clock_unix();
    jvm_symbols_read(region->module->image, region->bias, &state->vm.symbols);
    return state;
}

static void close_jvm(void *opaque)
{
    struct jvm_state *state = opaque;
    jvm_stack_reader_deinit(&state->reader);
    jvm_threads_deinit(&state->threads);
    jvm_symbols_deinit(&state->vm.symbols);
    buffer_deinit(&state->problem);
    buffer_deinit(&state->name);
    buffer_deinit(&state->status);
    free(state);
}

/* A JVM that was just launched cannot be read yet, which is no news unless it stays so. */
static bool is_ready(struct jvm_state *state, int64_t now)
{
    if (state->readiness != JVM_STARTING || now < state->next_load)
        return state->readiness == JVM_READY;
    bool is_overdue = now - state->opened > LONGEST_START;
    state->problem.length = 0;
    state->readiness = jvm_load(&state->vm, &state->problem);
    state->next_load = now + (is_overdue ? LONGEST_START : LOAD_AGAIN);
    bool tells = state->readiness == JVM_UNKNOWN || is_overdue || state->host->settings->hang.dump;
    runtime_describe(state->host, *state->vm.release ? state->vm.release : NULL,
                     tells && state->problem.length ? buffer_string(&state->problem) : NULL);
    return state->readiness == JVM_READY;
}

/* In jstack's words. */
static const char *status_words(uint32_t status)
{
    bool timed = status & STATUS_TIMED;
    if (status & STATUS_BLOCKED)
        return "BLOCKED (on object monitor)";
    if (status & STATUS_SLEEPING)
        return "TIMED_WAITING (sleeping)";
    if (status & STATUS_IN_WAIT)
        return timed ? "TIMED_WAITING (on object monitor)" : "WAITING (on object monitor)";
    if (status & STATUS_PARKED)
        return timed ? "TIMED_WAITING (parking)" : "WAITING (parking)";
    return status & STATUS_RUNNABLE ? "RUNNABLE" : "";
}

/* The daemons that every JVM has, unless one is in the program's code, such as a finaliser. */
static bool is_housekeeper(const struct jvm_state *state, const struct runtime_stack *stack)
{
    static const char *const loops[] = {"java.lang.ref.Reference$ReferenceHandler.run",
                                        "java.lang.ref.Finalizer$FinalizerThread.run",
                                        "jdk.internal.ref.CleanerImpl.run",
                                        "java.lang.VirtualThread.unblockVirtualThreads"};
    ARRAY_FOR_EACH(frame, &stack->frames) {
        const struct runtime_frame_record *record = jvm_frame_record(state->host, frame);
        if (record && !record->library)
            return false;
        for (size_t i = 0; record && i < COUNT_OF(loops); i++) {
            if (strcmp(record->function, loops[i]) == 0)
                return true;
        }
    }
    return false;
}

static bool meets_generated_code(const struct jvm *vm, const struct runtime_sample *sample)
{
    return jvm_count_native(vm, sample) < sample->native.frame_count;
}

/* The JVM's threads start in its code, and the launcher's only waits for the main thread. */
static bool runs_only_the_jvm(const struct jvm_state *state, const struct runtime_sample *sample)
{
    bool in_jvm = false;
    for (size_t i = 0; i < sample->native.frame_count; i++) {
        uint64_t address = sample->native.frames[i].address;
        in_jvm |= jvm_range_has(state->vm.symbols.code, address);
        if (!in_jvm && sample->snapshot->tid == sample->snapshot->pid) {
            const struct region *region =
                space_find_code(state->host->space, address, false).present;
            in_jvm = region && text_starts_with(text_base_name(region->path), "libjli.so");
        }
    }
    return in_jvm && !meets_generated_code(&state->vm, sample);
}

static void describe_java_thread(struct jvm_state *state, uint64_t thread, bool runs,
                                 struct runtime_stack *out)
{
    struct jvm_heap *heap = &state->threads.heap;
    uint64_t object = jvm_thread_object(&state->vm, thread);
    uint64_t passenger = jvm_thread_passenger(&state->vm, thread);
    state->name.length = state->status.length = 0;
    jvm_append_string(heap, jvm_follow(heap, object, FIELD_THREAD_NAME), &state->name);
    /* The status is read a moment after the sample. */
    uint32_t status = jvm_thread_status(heap, object);
    buffer_append_string(&state->status,
                         status_words(runs ? (status & STATUS_BLOCKED) | STATUS_RUNNABLE : status));
    if (passenger) {
        buffer_append_string(&state->status, ", carrying ");
        jvm_append_virtual_thread(heap, passenger, &state->status);
    }
    out->name = state->name.length ? buffer_string(&state->name) : NULL;
    out->state = state->status.length ? buffer_string(&state->status) : NULL;
    out->internal |= is_housekeeper(state, out);
    /* In the midst of a collection, what was said before is better. */
    out->describes_thread = out->name;
}

/* The list is read again when it is old, or seems to be wrong about this thread. */
static uint64_t find_thread(struct jvm_state *state, const struct runtime_sample *sample,
                            uint64_t sp)
{
    const struct snapshot *snapshot = sample->snapshot;
    jvm_threads_update(&state->threads, snapshot->time - THREAD_LIST_LIFE);
    uint64_t thread = jvm_thread_with_stack(&state->threads, sp);
    if (thread ? jvm_thread_object(&state->vm, thread) != 0
               : jvm_find_sampled_thread(&state->threads, snapshot->tid) &&
                     !meets_generated_code(&state->vm, sample))
        return thread;
    jvm_threads_update(&state->threads, snapshot->time);
    return jvm_thread_with_stack(&state->threads, sp);
}

/* The JVM's frames under a wait of Java's own say nothing more. */
static void hide_plumbing(const struct jvm_state *state, struct runtime_stack *out)
{
    ARRAY_FOR_EACH(frame, &out->frames) {
        if (frame->flags & FRAME_RUNTIME)
            return;
        if (jvm_range_has(state->vm.symbols.code, frame->address))
            frame->flags |= FRAME_HIDDEN;
    }
}

static uint64_t pending_monitor(struct jvm *vm, uint64_t thread)
{
    return jvm_word(vm, thread + vm->layout.thread_pending_monitor);
}

static uint64_t last_java_sp(struct jvm *vm, uint64_t thread)
{
    return jvm_word(vm, thread + vm->layout.thread_anchor + vm->layout.anchor_sp);
}

static bool has_timeout(const struct snapshot *snapshot)
{
    struct wait_call call;
    wait_call_init(&call, snapshot);
    return call.timed;
}

/* Up to version 23, one of a monitor's waiters wakes from time to time to look at it. */
static bool still_waits(void *opaque, pid_t tid)
{
    struct jvm_state *state = opaque;
    struct jvm *vm = &state->vm;
    const struct sampled_thread *sampled = jvm_find_sampled_thread(&state->threads, tid);
    jvm_memory_refresh(&vm->memory);
    uint64_t thread = sampled ? jvm_thread_with_stack(&state->threads, sampled->sp) : 0;
    return thread && pending_monitor(vm, thread) == sampled->monitor &&
           last_java_sp(vm, thread) == sampled->java_sp;
}

static void read_stack(void *opaque, const struct runtime_sample *sample, struct runtime_stack *out)
{
    struct jvm_state *state = opaque;
    struct jvm *vm = &state->vm;
    const struct snapshot *snapshot = sample->snapshot;
    if (!is_ready(state, clock_unix()) || !sample->native.frame_count)
        return;
    jvm_memory_refresh(&vm->memory);
    uint64_t sp = snapshot->registers.value[machine_info(snapshot->machine)->sp];
    uint64_t thread = find_thread(state, sample, sp);

    bool stays_put = snapshot->blocked || vm->memory.target->is_one_instant;
    bool has_java = jvm_stack_read(&state->reader, sample, thread, stays_put, out);
    if (stays_put && thread && !runtime_thread_is_unmoved(state->host, snapshot))
        has_java = jvm_stack_read(&state->reader, sample, thread, false, out);
    if (!has_java)
        out->frames.count = 0;
    out->describes_thread = true;
    bool runs = snapshot->state == 'R';
    out->hints.wants_lock = thread && !runs && jvm_wants_lock(&state->threads.heap, thread);
    out->internal = !has_java && !out->hints.wants_lock && runs_only_the_jvm(state, sample);
    if (thread)
        describe_java_thread(state, thread, runs, out);

    struct sampled_thread *sampled = jvm_sampled_thread(&state->threads, snapshot->tid);
    sampled->sp = sp;
    sampled->has_java = has_java;
    sampled->internal = out->internal;
    sampled->monitor = pending_monitor(vm, thread);
    sampled->java_sp = last_java_sp(vm, thread);
    out->retries_wait = sampled->monitor && !runs && has_timeout(snapshot);
    sampled->frames.count = 0;
    for (size_t i = 0; !runs && i < out->frames.count; i++)
        ARRAY_PUSH(&sampled->frames, out->frames.items[i]);
    if (!runs && out->state && !text_starts_with(out->state, "RUNNABLE"))
        hide_plumbing(state, out);
}

static void explain_wait(void *opaque, const struct inquiry *inquiry)
{
    struct jvm_state *state = opaque;
    if (state->readiness == JVM_READY)
        jvm_explain_wait(&state->threads, state->host, inquiry);
}

static void thread_gone(void *opaque, pid_t tid)
{
    struct jvm_state *state = opaque;
    jvm_forget_thread(&state->threads, tid);
}

/* VirtualThread is among the classes that the JVM keeps at hand, soon after Thread. */
static bool has_virtual_threads(struct jvm *vm)
{
    enum { NEIGHBOURS = 16 };
    for (uint64_t i = 0; i < NEIGHBOURS; i++) {
        uint64_t class = jvm_word(vm, vm->layout.thread_class_slot + i * JVM_WORD);
        if (jvm_class_ancestor(vm, class, "java/lang/VirtualThread"))
            return jvm_u8(vm, class + vm->layout.class_state) > vm->layout.being_initialised;
    }
    return false;
}

static struct runtime_watch tick(void *opaque, int64_t now, bool last)
{
    struct jvm_state *state = opaque;
    const struct runtime_host *host = state->host;
    jvm_memory_refresh(&state->vm.memory);
    if (last && state->readiness == JVM_READY && has_virtual_threads(&state->vm)) {
        const struct task_list_record list = {
            .time = now,
            .pid = host->target->pid,
            .language = jvm_runtime.language,
            .problem =
                "it uses virtual threads, and only those that are mounted on a thread are shown",
        };
        host->sink.accept(host->sink.context,
                          &(struct record){RECORD_TASK_LIST, .task_list = list});
    }
    return (struct runtime_watch){0};
}

const struct runtime_ops jvm_runtime = {
    .language = "java",
    .open = open_jvm,
    .close = close_jvm,
    .read_stack = read_stack,
    .explain_wait = explain_wait,
    .tick = tick,
    .still_waits = still_waits,
    .thread_gone = thread_gone,
    .spares_blocked_threads = true,
};
