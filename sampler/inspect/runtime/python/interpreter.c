#include "sampler/inspect/runtime/python/interpreter.h"

#include "base/clock.h"

enum { BLOCK_COUNT = 64, INTERPRETER_LIMIT = 256, THREAD_LIMIT = 32768, FRAME_LIMIT = 4096 };
enum { CODE_COPY_LIMIT = 4096 };

void interpreter_init(struct interpreter *interpreter, const struct target *target,
                      const struct python_layout *layout, uint64_t runtime)
{
    *interpreter = (struct interpreter){.heap = {target, layout,
                                                 mem_alloc(BLOCK_COUNT * sizeof(struct heap_block)),
                                                 .block_count = BLOCK_COUNT},
                                        .runtime = runtime};
    interpreter_begin_look(interpreter, clock_unix());
}

void interpreter_deinit(struct interpreter *interpreter)
{
    free(interpreter->heap.blocks);
    code_cache_deinit(&interpreter->codes);
    ARRAY_DEINIT(&interpreter->threads);
}

void interpreter_begin_look(struct interpreter *interpreter, int64_t time)
{
    /* The samples of one round are all older than what was read for its first. */
    if (time >= interpreter->heap.since)
        heap_begin_look(&interpreter->heap);
    heap_renew_budget(&interpreter->heap);
    code_cache_trim(&interpreter->codes);
    interpreter->look_time = time;
}

static bool list_threads_of(struct interpreter *interpreter, uint64_t owner)
{
    struct python_heap *heap = &interpreter->heap;
    const struct python_layout *layout = heap->layout;
    for (uint64_t state = heap_word(heap, owner, layout->interpreter_threads); state;
         state = heap_word(heap, state, layout->thread_next)) {
        if (heap_word(heap, state, layout->thread_interpreter) != owner ||
            interpreter->threads.count == THREAD_LIMIT)
            return false;
        uint64_t frame = thread_state_frame(heap, state);
        /* From 3.15 every chain ends in a shim. */
        bool has_frames = frame && (chain_read_frame(heap, frame).kind != CHAIN_SHIM ||
                                    heap_word(heap, frame, layout->frame_previous));
        ARRAY_PUSH(&interpreter->threads,
                   (struct thread_state){state, owner, heap_word(heap, state, layout->thread_ident),
                                         thread_state_tid(heap, state), has_frames});
    }
    return true;
}

void interpreter_list_threads(struct interpreter *interpreter)
{
    struct python_heap *heap = &interpreter->heap;
    interpreter->threads.count = 0;
    interpreter->threads_listed = heap->since;
    interpreter->has_all_threads = true;
    uint64_t owner = heap_word(heap, interpreter->runtime, heap->layout->runtime_interpreters);
    for (int i = 0; owner && i < INTERPRETER_LIMIT; i++) {
        interpreter->has_all_threads &= list_threads_of(interpreter, owner);
        owner = heap_word(heap, owner, heap->layout->interpreter_next);
    }
}

/* A thread has a state in each interpreter that it has entered, the newest first. Before 3.12 the
 * state of a thread that has yet to start has its parent's ids. */
const struct thread_state *interpreter_find_thread(const struct interpreter *interpreter,
                                                   pid_t inner_tid, uint64_t ident)
{
    const struct thread_state *found = NULL;
    ARRAY_FOR_EACH(thread, &interpreter->threads) {
        if (!(inner_tid && thread->inner_tid == inner_tid) && !(ident && thread->ident == ident))
            continue;
        if (thread->has_frames)
            return thread;
        found = thread;
    }
    return found;
}

uint64_t interpreter_main(struct interpreter *interpreter)
{
    struct python_heap *heap = &interpreter->heap;
    uint64_t last = 0,
             next = heap_word(heap, interpreter->runtime, heap->layout->runtime_interpreters);
    for (int i = 0; next && i < INTERPRETER_LIMIT; i++) {
        last = next;
        next = heap_word(heap, last, heap->layout->interpreter_next);
    }
    return last;
}

uint64_t interpreter_module(struct interpreter *interpreter, const char *name)
{
    struct python_heap *heap = &interpreter->heap;
    return dict_get(
        heap, heap_word(heap, interpreter_main(interpreter), heap->layout->interpreter_modules),
        name);
}

/* From 3.11 the position is an address: that of the instruction, or one before the first. */
static bool find_offset(struct python_heap *heap, const struct python_code *code, uint64_t position,
                        int64_t *offset)
{
    const struct python_layout *layout = heap->layout;
    if (layout->minor <= 10) {
        *offset = (int64_t)(position * (layout->minor == 10 ? 2 : 1));
        return true;
    }
    uint64_t start = code->address + layout->code_instructions;
    /* Without the GIL each thread may have its own copy. Their count comes before them. */
    uint64_t copies = layout->code_copies ? heap_word(heap, code->address, layout->code_copies) : 0;
    for (uint64_t i = 1;; i++) {
        *offset = (int64_t)(position - start);
        if (*offset >= -2 && *offset < code->size)
            return true;
        if (!copies || i > heap_word(heap, copies, 0) || i > CODE_COPY_LIMIT)
            return false;
        start = heap_word(heap, copies, i * PYTHON_WORD);
    }
}

static bool resolve_frame(struct interpreter *interpreter, const struct heap_frame *raw,
                          struct python_frame *frame)
{
    *frame = (struct python_frame){.address = raw->address, .kind = raw->kind};
    if (raw->kind & CHAIN_SHIM)
        return true;
    frame->code =
        code_cache_find(&interpreter->codes, &interpreter->heap, raw->code, interpreter->look_time);
    return frame->code &&
           find_offset(&interpreter->heap, frame->code, raw->position, &frame->offset);
}

bool interpreter_resolve(struct interpreter *interpreter, const struct heap_stack *stack,
                         struct python_frames *out)
{
    ARRAY_FOR_EACH(raw, &stack->frames) {
        struct python_frame frame;
        bool is_there = resolve_frame(interpreter, raw, &frame);
        if (raw->names.are_copied &&
            !(frame.code && code_has_names(frame.code, &interpreter->heap, stack, &raw->names))) {
            frame.code = code_cache_find_gone(&interpreter->codes, stack, &raw->names);
            frame.offset = 0;
            is_there = frame.code;
        }
        if (!is_there)
            return false;
        /* As in a traceback, these are left out: a call that has yet to begin, and the stubs that
         * the interpreter makes for itself, none of whose instructions can be traced. */
        if (frame.code && interpreter->heap.layout->minor >= 11 &&
            !(frame.kind & CHAIN_GENERATOR) && frame.offset < frame.code->first_traceable)
            frame.code = NULL;
        ARRAY_PUSH(out, frame);
    }
    return true;
}

bool interpreter_read_frames(struct interpreter *interpreter, uint64_t thread_state,
                             struct python_frames *out)
{
    CLEANUP(heap_stack_deinit) struct heap_stack stack = {0};
    size_t kept = out->count;
    chain_read(&interpreter->heap, thread_state, FRAME_LIMIT, &stack);
    bool is_whole = interpreter_resolve(interpreter, &stack, out) && stack.end == STACK_WHOLE;
    for (size_t i = kept; i < out->count; i++) {
        if (out->items[i].code)
            out->items[kept++] = out->items[i];
    }
    out->count = kept;
    return is_whole;
}

bool interpreter_generator_frame(struct interpreter *interpreter, uint64_t generator,
                                 struct python_frame *frame)
{
    struct python_heap *heap = &interpreter->heap;
    const struct python_layout *layout = heap->layout;
    if (!object_is(heap, generator, "coroutine") && !object_is(heap, generator, "generator") &&
        !object_is(heap, generator, "async_generator"))
        return false;
    uint64_t address = generator + layout->generator_frame;
    if (layout->minor <= 10)
        address = heap_word(heap, address, 0);
    else if ((int8_t)heap_byte(heap, generator, layout->generator_state) > layout->state_executing)
        return false;
    struct heap_frame raw = chain_read_frame(heap, address);
    if (!address || !resolve_frame(interpreter, &raw, frame) || !frame->code)
        return false;
    /* 3.12 rests on the yield of an `await`, whose own handler keeps even the __aexit__ of a block
     * that is yet to be entered. Later versions rest on the next instruction. */
    if (layout->minor == 12 && !generator_is_running(heap, generator))
        frame->offset += 2;
    return true;
}

/* Before 3.11, only a frame that runs has a caller. */
bool generator_is_running(struct python_heap *heap, uint64_t generator)
{
    const struct python_layout *layout = heap->layout;
    if (layout->minor >= 11)
        return heap_byte(heap, generator, layout->generator_state) == layout->state_executing;
    return heap_word(heap, heap_word(heap, generator, layout->generator_frame),
                     layout->frame_previous);
}
