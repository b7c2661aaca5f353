/* A `with` statement keeps its manager's __exit__ on the value stack, below the depth of its block.
 * A thread that only waits to enter one has it above that. */
#include "sampler/inspect/runtime/python/claims.h"

enum { NESTING_LIMIT = 6, WRAPPER_LIMIT = 3, CALLBACK_LIMIT = 256 };

struct collector {
    struct interpreter *interpreter;
    struct python_heap *heap;
    struct claim_array *claims;
    unsigned nesting;
};

static void collect_from_frame(struct collector *collector, const struct python_frame *frame);

uint64_t lock_within(struct python_heap *heap, uint64_t object)
{
    for (int i = 0; object && i < WRAPPER_LIMIT; i++) {
        if (object_is_a(heap, object, "_thread.lock") ||
            object_is_a(heap, object, "_thread.RLock") ||
            object_is(heap, object, "_multiprocessing.SemLock"))
            return object;
        object = object_is_a(heap, object, "Condition") ? object_get(heap, object, "_lock")
                 : object_is_a(heap, object, "SemLock") ? object_get(heap, object, "_semlock")
                                                        : 0;
    }
    return 0;
}

static void claim_weakly(struct collector *collector, uint64_t object)
{
    uint64_t lock = lock_within(collector->heap, object);
    if (lock)
        ARRAY_PUSH(collector->claims, (struct claim){lock, true});
}

/* Names in code are interned, as are those of attributes and globals. */
static void claim_named(struct collector *collector, uint64_t code, struct entries entries)
{
    struct python_heap *heap = collector->heap;
    uint64_t names = heap_word(heap, code, heap->layout->code_names);
    size_t count = tuple_size(heap, names);
    while (entries_next(heap, &entries)) {
        for (size_t i = 0; i < count && !heap_is_exhausted(heap); i++) {
            if (tuple_item(heap, names, i) == entries.key)
                claim_weakly(collector, entries.value);
        }
    }
}

static void collect_from_generator(struct collector *collector, uint64_t generator)
{
    struct python_heap *heap = collector->heap;
    struct python_frame frame;
    if (!interpreter_generator_frame(collector->interpreter, generator, &frame))
        return;
    collect_from_frame(collector, &frame);
    uint64_t code = frame.code->address;
    if (!code_uses_name(heap, code, "acquire") || !code_uses_name(heap, code, "release"))
        return;
    CLEANUP_ARRAY struct variable_array variables = {0};
    frame_variables(heap, &frame, &variables);
    ARRAY_FOR_EACH(variable, &variables) {
        claim_weakly(collector, variable->value);
        claim_named(collector, code, object_entries(heap, variable->value));
    }
    claim_named(collector, code, dict_entries(heap, frame_globals(heap, &frame)));
}

static bool is_exit_name(struct python_heap *heap, uint64_t name)
{
    return text_is(heap, name, "__exit__") || text_is(heap, name, "__aexit__");
}

static uint64_t code_of(struct python_heap *heap, uint64_t function)
{
    return object_is(heap, function, "function")
               ? heap_word(heap, function, heap->layout->function_code)
               : 0;
}

static bool is_unbound_exit(struct python_heap *heap, uint64_t function)
{
    const struct python_layout *layout = heap->layout;
    return is_exit_name(heap, object_is(heap, function, "method_descriptor")
                                  ? heap_word(heap, function, layout->descriptor_name)
                                  : heap_word(heap, code_of(heap, function), layout->code_name));
}

static void collect_from_callable(struct collector *collector, uint64_t callable);

static void collect_from_exit_stack(struct collector *collector, uint64_t stack)
{
    struct python_heap *heap = collector->heap;
    CLEANUP_ARRAY struct address_array callbacks = {0};
    collection_items(heap, object_get(heap, stack, "_exit_callbacks"), CALLBACK_LIMIT, &callbacks);
    ARRAY_FOR_EACH(callback, &callbacks)
        collect_from_callable(collector, tuple_item(heap, *callback, 1));
}

static void collect_from_manager(struct collector *collector, uint64_t manager, uint64_t exit)
{
    struct python_heap *heap = collector->heap;
    uint64_t lock = lock_within(heap, manager), code = code_of(heap, exit);
    bool is_async_lock = object_is_a(heap, manager, "_ContextManagerMixin");
    if (collector->nesting == NESTING_LIMIT || heap_is_exhausted(heap))
        return;
    collector->nesting++;
    if (object_is(heap, manager, "Timeout")) {
        ARRAY_PUSH(collector->claims, (struct claim){manager, false});
    } else if (lock || is_async_lock) {
        uint64_t inner = is_async_lock ? object_get(heap, manager, "_lock") : lock;
        ARRAY_PUSH(collector->claims, (struct claim){inner ? inner : manager, false});
    } else if (object_is_a(heap, manager, "_GeneratorContextManagerBase")) {
        collect_from_generator(collector, object_get(heap, manager, "gen"));
    } else if (object_is_a(heap, manager, "_BaseExitStack")) {
        collect_from_exit_stack(collector, manager);
    } else if ((code_uses_name(heap, code, "release") || code_uses_name(heap, code, "__exit__")) &&
               !code_uses_name(heap, code, "acquire")) {
        claim_named(collector, code, object_entries(heap, manager));
        claim_named(collector, code, dict_entries(heap, object_field(heap, exit, 0)));
    }
    collector->nesting--;
}

static void collect_from_callable(struct collector *collector, uint64_t callable)
{
    struct python_heap *heap = collector->heap;
    if (object_is(heap, callable, "method")) {
        uint64_t function = object_field(heap, callable, 0);
        if (is_unbound_exit(heap, function))
            collect_from_manager(collector, object_field(heap, callable, 1), function);
    } else if (object_is_a(heap, callable, "builtin_function_or_method")) {
        uint64_t definition = heap_word(heap, callable, heap->layout->builtin_definition);
        if (heap_string_is(heap, heap_word(heap, definition, 0), "__exit__"))
            collect_from_manager(collector, heap_word(heap, callable, heap->layout->builtin_self),
                                 0);
    }
}

static void collect_from_frame(struct collector *collector, const struct python_frame *frame)
{
    struct python_heap *heap = collector->heap;
    size_t depth = frame_block_depth(heap, frame);
    uint64_t stack = depth ? frame_stack(heap, frame) : 0;
    for (size_t i = 0; i < depth; i++) {
        uint64_t slot = heap_reference(heap, stack, i * PYTHON_WORD);
        /* From 3.14 the method is not bound, and its manager lies beside it. */
        if (heap->layout->minor >= 14 && i + 1 < depth && is_unbound_exit(heap, slot))
            collect_from_manager(collector, heap_reference(heap, stack, ++i * PYTHON_WORD), slot);
        else
            collect_from_callable(collector, slot);
    }
}

/* Condition.wait lets go of its lock, though the `with` around it still stands. */
static uint64_t find_released_lock(struct python_heap *heap, const struct python_frames *frames)
{
    ARRAY_FOR_EACH(frame, frames) {
        if (!frame_is(frame, "threading.py", "wait") &&
            !frame_is(frame, "multiprocessing/synchronize.py", "wait") &&
            !frame_is(frame, "asyncio/locks.py", "wait"))
            continue;
        uint64_t self = frame_get(heap, frame, "self"), lock = lock_within(heap, self);
        if (object_is_a(heap, self, "Condition"))
            return lock ? lock : object_get(heap, self, "_lock");
    }
    return 0;
}

void claims_collect(struct interpreter *interpreter, const struct python_frames *frames,
                    struct claim_array *out)
{
    struct collector collector = {interpreter, &interpreter->heap, out, 0};
    size_t kept = out->count;
    ARRAY_FOR_EACH(frame, frames)
        collect_from_frame(&collector, frame);
    uint64_t released = out->count > kept ? find_released_lock(collector.heap, frames) : 0;
    for (size_t i = kept; i < out->count; i++) {
        if (out->items[i].lock != released)
            out->items[kept++] = out->items[i];
    }
    out->count = kept;
}
