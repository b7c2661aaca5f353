#include "sampler/inspect/runtime/python/chain.h"

#include "sampler/inspect/runtime/python/lasting.h"
#include "sampler/inspect/runtime/python/objects.h"

/* A new thread is at the head of the list. The target may be waiting while we search. */
enum { NEWEST_THREADS = 8, COPY_BLOCKS = 8 };

/* What a pthread_t points to. musl's starts with its own address, and on x86-64 so does glibc's. */
static const struct {
    unsigned glibc_self, glibc_tid, musl_tid; /* the first is 0 where it has no such field */
    unsigned reach; /* the thread pointer is less than this far past its start */
} descriptors[MACHINE_COUNT] = {
    [MACHINE_X86_64] = {0x10, 0x2d0, 0x30, 1},
    [MACHINE_AARCH64] = {0, 0xd0, 0x20, SMALLEST_PAGE},
};

bool thread_ident_matches(enum machine machine, uint64_t ident, uint64_t thread_pointer)
{
    return thread_pointer - ident < descriptors[machine].reach;
}

static pid_t tid_in_descriptor(struct python_heap *heap, uint64_t pthread)
{
    enum machine machine = heap->target->machine;
    unsigned self = descriptors[machine].glibc_self;
    bool starts_with_self = heap_word(heap, pthread, 0) == pthread;
    if (self && !starts_with_self)
        return 0;
    /* musl has its list of threads there, in which a lone thread is its own neighbour twice. */
    bool is_glibc = self ? heap_word(heap, pthread, self) == pthread &&
                               heap_word(heap, pthread, self + PYTHON_WORD) != pthread
                         : !starts_with_self;
    return heap_int(heap, pthread,
                    is_glibc ? descriptors[machine].glibc_tid : descriptors[machine].musl_tid);
}

/* Before 3.11 there is no native id, and at first it was not renewed by fork. */
pid_t thread_state_tid(struct python_heap *heap, uint64_t thread_state)
{
    const struct python_layout *layout = heap->layout;
    if (layout->minor >= 12)
        return heap_int(heap, thread_state, layout->thread_native_id);
    uint64_t pthread = heap_word(heap, thread_state, layout->thread_ident);
    pid_t tid = tid_in_descriptor(heap, pthread);
    return tid > 0 || !pthread || !layout->thread_native_id
               ? tid
               : heap_int(heap, thread_state, layout->thread_native_id);
}

uint64_t thread_state_frame(struct python_heap *heap, uint64_t thread_state)
{
    const struct python_layout *layout = heap->layout;
    uint64_t frame = heap_word(heap, thread_state, layout->thread_frame);
    bool has_cframe = layout->minor == 11 || layout->minor == 12;
    return has_cframe ? heap_word(heap, frame, layout->cframe_frame) : frame;
}

struct heap_frame chain_read_frame(struct python_heap *heap, uint64_t address)
{
    const struct python_layout *layout = heap->layout;
    struct heap_frame frame = {.address = address,
                               .code = heap_reference(heap, address, layout->frame_code)};
    if (layout->minor <= 10) {
        frame.position = (uint64_t)heap_int(heap, address, layout->frame_position);
        frame.kind = CHAIN_ENTRY;
        return frame;
    }
    uint8_t owner = heap_byte(heap, address, layout->frame_owner);
    if (layout->owned_by_c_stack && owner >= layout->owned_by_c_stack)
        return (struct heap_frame){.address = address, .kind = CHAIN_SHIM};
    frame.position = heap_word(heap, address, layout->frame_position);
    if (owner == layout->owned_by_generator)
        frame.kind |= CHAIN_GENERATOR;
    if (layout->frame_is_entry && heap_byte(heap, address, layout->frame_is_entry))
        frame.kind |= CHAIN_ENTRY;
    return frame;
}

void chain_read(struct python_heap *heap, uint64_t thread_state, size_t max_frames,
                struct heap_stack *out)
{
    out->thread_state = thread_state;
    out->turn = heap_word(heap, thread_state, heap->layout->thread_context_version);
    out->end = STACK_WHOLE;
    uint64_t address = thread_state_frame(heap, thread_state), landmark = 0;
    for (size_t count = 1; address && out->end == STACK_WHOLE; count++) {
        uint64_t previous;
        if (address == landmark || address % PYTHON_WORD)
            out->end = STACK_END_CORRUPT;
        else if (!heap_read(heap, address + heap->layout->frame_previous, &previous, PYTHON_WORD))
            out->end = STACK_END_UNREADABLE;
        else if (count > max_frames)
            out->end = STACK_END_MAX_FRAMES;
        if (out->end != STACK_WHOLE)
            break;
        ARRAY_PUSH(&out->frames, chain_read_frame(heap, address));
        if ((count & (count - 1)) == 0)
            landmark = address;
        address = previous;
    }
}

static uint64_t find_thread_state(struct python_heap *heap, const struct heap_plan *plan)
{
    const struct python_layout *layout = heap->layout;
    if (plan->thread_state &&
        heap_word(heap, plan->thread_state, layout->thread_ident) == plan->thread_ident &&
        heap_word(heap, plan->thread_state, layout->thread_interpreter) == plan->interpreter &&
        thread_state_frame(heap, plan->thread_state))
        return plan->thread_state;
    uint64_t state = heap_word(heap, plan->interpreter, layout->interpreter_threads);
    for (int i = 0; state && i < NEWEST_THREADS; i++) {
        if (thread_state_frame(heap, state) && thread_state_tid(heap, state) == plan->inner_tid)
            return state;
        state = heap_word(heap, state, layout->thread_next);
    }
    return 0;
}

static bool copy_text(struct python_heap *heap, uint64_t code, uint64_t field, struct buffer *texts,
                      uint32_t *place)
{
    *place = (uint32_t)texts->length;
    bool is_text = text_append(heap, heap_word(heap, code, field), texts);
    buffer_append_char(texts, '\0');
    return is_text;
}

static void copy_names(struct python_heap *heap, struct heap_stack *stack)
{
    const struct python_layout *layout = heap->layout;
    const struct heap_frame *last = NULL;
    ARRAY_FOR_EACH(frame, &stack->frames) {
        struct heap_names *names = &frame->names;
        if (!frame->code || code_has_lasted(heap->target->pid, frame->code))
            continue;
        if (last && last->code == frame->code) {
            *names = last->names;
            continue;
        }
        last = frame;
        names->first_line = (uint32_t)heap_int(heap, frame->code, layout->code_first_line);
        names->are_copied =
            object_is(heap, frame->code, "code") &&
            copy_text(heap, frame->code, layout->code_name, &stack->texts, &names->function) &&
            copy_text(heap, frame->code, layout->code_file, &stack->texts, &names->file);
    }
}

bool chain_copy(const struct heap_plan *plan, const struct target *process, struct heap_stack *out)
{
    struct heap_block blocks[COPY_BLOCKS];
    struct python_heap heap = {process, plan->layout, blocks, .block_count = COPY_BLOCKS};
    heap_begin_look(&heap);
    uint64_t thread_state = find_thread_state(&heap, plan);
    if (thread_state)
        chain_read(&heap, thread_state, plan->max_frames, out);
    if (!process->is_one_instant)
        copy_names(&heap, out);
    return thread_state;
}
