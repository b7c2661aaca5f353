#include "sampler/inspect/runtime/jvm/threads.h"

#include "base/clock.h"

#include <inttypes.h>
#include <sys/param.h>

enum { THREAD_LIMIT = 1 << 16, THREAD_HANDLES_SINCE = 16 };

static void destroy_sampled(struct sampled_thread *thread)
{
    ARRAY_DEINIT(&thread->frames);
    free(thread);
}

void jvm_threads_deinit(struct jvm_threads *threads)
{
    ARRAY_DEINIT(&threads->list);
    HASH_DESTROY_ALL(threads->sampled, destroy_sampled);
}

static struct jvm_range stack_of(struct jvm *vm, uint64_t thread)
{
    uint64_t base = jvm_word(vm, thread + vm->layout.thread_stack_base);
    return (struct jvm_range){base - jvm_word(vm, thread + vm->layout.thread_stack_size), base};
}

static void add_thread(struct jvm_threads *threads, uint64_t address)
{
    struct java_thread thread = {address, stack_of(threads->heap.vm, address)};
    if (thread.stack.start < thread.stack.end)
        ARRAY_PUSH(&threads->list, thread);
}

static int compare_stacks(const void *left, const void *right)
{
    const struct java_thread *first = left, *second = right;
    return COMPARE(first->stack.start, second->stack.start);
}

void jvm_threads_update(struct jvm_threads *threads, int64_t since)
{
    struct jvm *vm = threads->heap.vm;
    const struct jvm_layout *layout = &vm->layout;
    if (threads->list_time && (threads->list_time > since || vm->memory.target->is_one_instant))
        return;
    threads->list_time = clock_unix();
    threads->list.count = 0;
    if (jvm_has(layout->thread_list)) {
        uint64_t list = jvm_word(vm, layout->thread_list);
        uint64_t items = jvm_word(vm, list + layout->thread_list_items);
        size_t count = MIN(jvm_u32(vm, list + layout->thread_list_length), THREAD_LIMIT);
        for (size_t i = 0; i < count; i++)
            add_thread(threads, jvm_word(vm, items + i * JVM_WORD));
    } else {
        uint64_t thread = jvm_word(vm, layout->first_thread);
        for (size_t i = 0; thread && i < THREAD_LIMIT; i++) {
            add_thread(threads, thread);
            thread = jvm_word(vm, thread + layout->thread_next);
        }
    }
    ARRAY_SORT(&threads->list, compare_stacks);
}

static int compare_with_stack(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct java_thread *thread = item;
    return address < thread->stack.start ? -1 : address >= thread->stack.end;
}

uint64_t jvm_thread_with_stack(struct jvm_threads *threads, uint64_t address)
{
    const struct java_thread *thread =
        threads->list.count ? bsearch(&address, threads->list.items, threads->list.count,
                                      sizeof *thread, compare_with_stack)
                            : NULL;
    return thread && jvm_range_has(stack_of(threads->heap.vm, thread->address), address)
               ? thread->address
               : 0;
}

bool jvm_thread_is_listed(const struct jvm_threads *threads, uint64_t thread)
{
    ARRAY_FOR_EACH(listed, &threads->list) {
        if (listed->address == thread)
            return true;
    }
    return false;
}

struct sampled_thread *jvm_find_sampled_thread(const struct jvm_threads *threads, pid_t tid)
{
    struct sampled_thread *thread;
    HASH_FIND_INT(threads->sampled, &tid, thread);
    return thread;
}

struct sampled_thread *jvm_sampled_thread(struct jvm_threads *threads, pid_t tid)
{
    struct sampled_thread *thread = jvm_find_sampled_thread(threads, tid);
    if (!thread) {
        thread = mem_zalloc(1, sizeof *thread);
        thread->tid = tid;
        HASH_ADD_INT(threads->sampled, tid, thread);
    }
    return thread;
}

void jvm_forget_thread(struct jvm_threads *threads, pid_t tid)
{
    struct sampled_thread *thread = jvm_find_sampled_thread(threads, tid);
    if (thread) {
        HASH_DEL(threads->sampled, thread);
        destroy_sampled(thread);
    }
}

uint64_t jvm_thread_object(struct jvm *vm, uint64_t thread)
{
    return jvm_handle_at(vm, thread + vm->layout.thread_object, THREAD_HANDLES_SINCE);
}

uint64_t jvm_thread_passenger(struct jvm *vm, uint64_t thread)
{
    uint64_t object = jvm_handle_at(vm, thread + vm->layout.thread_virtual, THREAD_HANDLES_SINCE);
    return jvm_is_instance(vm, object, "java/lang/VirtualThread") ? object : 0;
}

uint64_t jvm_thread_of_object(struct jvm_threads *threads, uint64_t object)
{
    struct jvm_heap *heap = &threads->heap;
    uint64_t carrier = jvm_follow(heap, object, FIELD_VIRTUAL_CARRIER);
    uint64_t thread =
        jvm_word(heap->vm, jvm_field_of(heap, carrier ? carrier : object, FIELD_THREAD_NATIVE));
    return jvm_thread_is_listed(threads, thread) ? thread : 0;
}

uint32_t jvm_thread_status(struct jvm_heap *heap, uint64_t object)
{
    uint64_t holder = jvm_follow(heap, object, FIELD_THREAD_HOLDER);
    return jvm_u32(heap->vm, holder ? jvm_field_of(heap, holder, FIELD_HOLDER_STATUS)
                                    : jvm_field_of(heap, object, FIELD_THREAD_STATUS));
}

void jvm_append_virtual_thread(struct jvm_heap *heap, uint64_t object, struct buffer *out)
{
    CLEANUP(buffer_deinit) struct buffer name = {0};
    buffer_printf(out, "virtual thread #%" PRIu64,
                  jvm_word(heap->vm, jvm_field_of(heap, object, FIELD_THREAD_ID)));
    if (jvm_append_string(heap, jvm_follow(heap, object, FIELD_THREAD_NAME), &name) && name.length)
        buffer_printf(out, " \"%s\"", buffer_string(&name));
}
