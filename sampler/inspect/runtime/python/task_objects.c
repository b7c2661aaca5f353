/* A Task is in no header. In every version it has these in a row: the future that it awaits, its
 * coroutine, its name, its context and, from 3.14, its place in a list. */
#include "sampler/inspect/runtime/python/task_objects.h"

enum { FROM_AWAITED_TO_CONTEXT = 3, TASK_FIELDS = 24, AWAIT_LIMIT = 512 };

static bool is_resumable(struct python_heap *heap, uint64_t object)
{
    return object_is(heap, object, "coroutine") || object_is(heap, object, "generator");
}

static void add_task(struct python_heap *heap, uint64_t task, struct task_objects *out)
{
    if (!object_is_a(heap, task, "_asyncio.Task")) {
        uint64_t coroutine = object_get(heap, task, "_coro");
        if (coroutine)
            ARRAY_PUSH(out, (struct task_object){task, coroutine, object_get(heap, task, "_name"),
                                                 object_get(heap, task, "_fut_waiter")});
        return;
    }
    for (unsigned i = 0; i < TASK_FIELDS; i++) {
        uint64_t context = object_field(heap, task, i + FROM_AWAITED_TO_CONTEXT);
        if ((object_is(heap, context, "_contextvars.Context") ||
             object_is(heap, context, "Context")) &&
            is_resumable(heap, object_field(heap, task, i + 1))) {
            ARRAY_PUSH(out, (struct task_object){task, object_field(heap, task, i + 1),
                                                 object_field(heap, task, i + 2),
                                                 object_field(heap, task, i)});
            return;
        }
    }
}

static bool list_weak_set(struct python_heap *heap, uint64_t weak_set, struct task_objects *out)
{
    CLEANUP_ARRAY struct address_array references = {0};
    bool is_whole =
        collection_items(heap, object_get(heap, weak_set, "data"), PYTHON_TASK_LIMIT, &references);
    ARRAY_FOR_EACH(reference, &references)
        add_task(heap, object_field(heap, *reference, 0), out);
    return is_whole;
}

static uint64_t distance_to_task(struct python_heap *heap, uint64_t node)
{
    for (uint64_t distance = heap->layout->object_header; distance < 2 * TASK_FIELDS * PYTHON_WORD;
         distance += PYTHON_WORD) {
        if (object_is_a(heap, node - distance, "_asyncio.Task"))
            return distance;
    }
    return 0;
}

/* A ring, whose nodes start with the next. */
static bool list_linked(struct python_heap *heap, uint64_t head, struct task_objects *out)
{
    uint64_t distance = 0, node = heap_word(heap, head, 0);
    for (size_t count = 0; node && node != head; node = heap_word(heap, node, 0)) {
        distance = distance ? distance : distance_to_task(heap, node);
        if (!distance || ++count > PYTHON_TASK_LIMIT || out->count >= PYTHON_TASK_LIMIT)
            return false;
        add_task(heap, node - distance, out);
    }
    return node == head;
}

bool task_objects_list(struct interpreter *interpreter, struct task_objects *out)
{
    struct python_heap *heap = &interpreter->heap;
    uint64_t module = interpreter_module(interpreter, "asyncio.tasks");
    if (!module)
        return true;
    const char *registry = heap->layout->minor <= 11 ? "_all_tasks" : "_scheduled_tasks";
    bool is_whole = list_weak_set(heap, object_get(heap, module, registry), out);
    if (heap->layout->thread_tasks) {
        interpreter_list_threads(interpreter);
        ARRAY_FOR_EACH(thread, &interpreter->threads)
            is_whole &= list_linked(heap, thread->address + heap->layout->thread_tasks, out);
    }
    return is_whole && !heap_is_exhausted(heap);
}

void task_read_awaits(struct interpreter *interpreter, uint64_t coroutine,
                      struct python_frames *out)
{
    struct python_heap *heap = &interpreter->heap;
    size_t first = out->count;
    struct python_frame frame;
    for (int i = 0; i < AWAIT_LIMIT; i++) {
        if (object_is(heap, coroutine, "async_generator_asend") ||
            object_is(heap, coroutine, "async_generator_athrow") ||
            object_is(heap, coroutine, "coroutine_wrapper"))
            coroutine = object_field(heap, coroutine, 0);
        if (!interpreter_generator_frame(interpreter, coroutine, &frame))
            break;
        ARRAY_PUSH(out, frame);
        coroutine = frame_awaited(heap, &frame);
    }
    for (size_t low = first, high = out->count; low + 1 < high; low++) {
        frame = out->items[--high];
        out->items[high] = out->items[low];
        out->items[low] = frame;
    }
}
