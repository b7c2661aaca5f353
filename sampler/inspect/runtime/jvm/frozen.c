#include "sampler/inspect/runtime/jvm/frozen.h"

#include "sampler/inspect/runtime/jvm/machine.h"
#include "sampler/inspect/runtime/jvm/threads.h"

enum { CHUNK_LIMIT = 64 };

static uint64_t words_in(struct jvm_heap *heap, uint64_t chunk, enum jvm_field field)
{
    return (uint64_t)jvm_u32(heap->vm, jvm_field_of(heap, chunk, field)) * JVM_WORD;
}

/* A chunk can move, so it has distances in words where a stack has pointers. */
static uint64_t relative_slot(struct jvm_walk *walk, uint64_t base, int slot)
{
    return base + jvm_stack_word(walk, base, slot) * JVM_WORD;
}

static bool append_chunk(struct jvm_walk *walk, struct jvm_heap *heap, uint64_t chunk,
                         struct frame_array *frames)
{
    struct jvm *vm = walk->vm;
    const uint64_t link_size = 2 * (uint64_t)JVM_WORD;
    uint64_t start = chunk + (jvm_u32(vm, jvm_class_of(vm, chunk) + vm->layout.class_layout) & ~7U);
    uint64_t end = start + (jvm_field_of(heap, chunk, FIELD_CHUNK_BOTTOM)
                                ? words_in(heap, chunk, FIELD_CHUNK_BOTTOM)
                                : words_in(heap, chunk, FIELD_CHUNK_SIZE) -
                                      words_in(heap, chunk, FIELD_CHUNK_ARGUMENTS));
    uint64_t sp = start + words_in(heap, chunk, FIELD_CHUNK_SP), own_sp = sp;
    while (sp + link_size < end) {
        struct jvm_frame frame = {jvm_stack_word(walk, sp, -1), own_sp,
                                  .fp = relative_slot(walk, sp - link_size, 0)};
        if (frames->count >= walk->code->methods.host->settings->sampling.max_frames ||
            !jvm_frame_identify(walk, &frame) || !(frame.method || frame.site->frames.count))
            return false;
        jvm_frame_append(walk, &frame, frames);
        if (frame.method &&
            relative_slot(walk, frame.fp, vm->machine->locals_slot) + JVM_WORD >= end)
            break;
        sp = frame.method ? frame.fp + link_size : own_sp + frame.site->frame_size;
        own_sp = frame.method ? relative_slot(walk, frame.fp, SLOT_SENDER_SP) : sp;
    }
    return true;
}

bool jvm_append_frozen_frames(struct jvm_walk *walk, struct jvm_heap *heap, uint64_t thread,
                              struct frame_array *frames)
{
    size_t before = frames->count;
    uint64_t continuation =
        jvm_follow(heap, jvm_thread_passenger(walk->vm, thread), FIELD_VIRTUAL_CONTINUATION);
    uint64_t chunk = jvm_follow(heap, continuation, FIELD_CONTINUATION_TAIL);
    for (unsigned i = 0; chunk && i < CHUNK_LIMIT && append_chunk(walk, heap, chunk, frames); i++)
        chunk = jvm_follow(heap, chunk, FIELD_CHUNK_PARENT);
    return !chunk && frames->count > before;
}
