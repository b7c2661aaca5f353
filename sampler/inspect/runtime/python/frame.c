#include "sampler/inspect/runtime/python/frame.h"

#include <sys/param.h>

enum { VARIABLE_LIMIT = 1024, BLOCK_LIMIT = 20, DEPTH_LIMIT = 256, NAME_TUPLES = 3 };

bool frame_is(const struct python_frame *frame, const char *library_file, const char *function)
{
    return frame && frame->code && frame->code->library_file &&
           strcmp(frame->code->library_file, library_file) == 0 &&
           (!function || strcmp(frame->code->name, function) == 0);
}

const struct python_frame *frames_find(const struct python_frames *frames, const char *library_file,
                                       const char *function)
{
    ARRAY_FOR_EACH(frame, frames) {
        if (frame_is(frame, library_file, function))
            return frame;
    }
    return NULL;
}

void frame_variables(struct python_heap *heap, const struct python_frame *frame,
                     struct variable_array *out)
{
    const struct python_layout *layout = heap->layout;
    const uint16_t tuples[NAME_TUPLES] = {layout->code_local_names, layout->code_cell_names,
                                          layout->code_free_names};
    size_t slot = 0;
    for (size_t i = 0; i < NAME_TUPLES && tuples[i]; i++) {
        uint64_t names = heap_word(heap, frame->code->address, tuples[i]);
        size_t count = tuple_size(heap, names);
        for (size_t j = 0; j < count && slot < VARIABLE_LIMIT; j++, slot++) {
            uint64_t value =
                heap_reference(heap, frame->address, layout->frame_slots + slot * PYTHON_WORD);
            if (object_is(heap, value, "cell"))
                value = object_field(heap, value, 0);
            if (value)
                ARRAY_PUSH(out, (struct variable){tuple_item(heap, names, j), value});
        }
    }
}

uint64_t frame_get(struct python_heap *heap, const struct python_frame *frame, const char *name)
{
    CLEANUP_ARRAY struct variable_array variables = {0};
    if (frame)
        frame_variables(heap, frame, &variables);
    ARRAY_FOR_EACH(variable, &variables) {
        if (text_is(heap, variable->name, name))
            return variable->value;
    }
    return 0;
}

uint64_t frame_globals(struct python_heap *heap, const struct python_frame *frame)
{
    return heap_word(heap, frame->address, heap->layout->frame_globals);
}

uint64_t frame_stack(struct python_heap *heap, const struct python_frame *frame)
{
    const struct python_layout *layout = heap->layout;
    if (layout->minor <= 10)
        return heap_word(heap, frame->address, layout->frame_values);
    uint64_t names = heap_word(heap, frame->code->address, layout->code_local_names);
    return frame->address + layout->frame_slots + tuple_size(heap, names) * PYTHON_WORD;
}

size_t frame_block_depth(struct python_heap *heap, const struct python_frame *frame)
{
    const struct python_layout *layout = heap->layout;
    if (layout->minor >= 11)
        return MIN(code_handler_depth(heap, frame->code, frame->offset), DEPTH_LIMIT);
    uint32_t blocks = (uint32_t)heap_int(heap, frame->address, layout->frame_block_count);
    if (!blocks || blocks > BLOCK_LIMIT)
        return 0;
    uint32_t level = (uint32_t)heap_int(
        heap, frame->address, layout->frame_block_levels + (blocks - 1) * layout->block_size);
    return MIN(level, DEPTH_LIMIT);
}

uint64_t frame_awaited(struct python_heap *heap, const struct python_frame *frame)
{
    const struct python_layout *layout = heap->layout;
    uint64_t bottom = frame_stack(heap, frame);
    uint64_t count = (uint64_t)heap_int(heap, frame->address, layout->frame_top);
    uint64_t top = layout->minor <= 9 || layout->minor >= 14
                       ? heap_word(heap, frame->address, layout->frame_top)
                   : layout->minor == 10
                       ? bottom + count * PYTHON_WORD
                       : frame->address + layout->frame_slots + count * PYTHON_WORD;
    /* From 3.15 an index, which is no object, lies above what is awaited. */
    for (int i = 0; i < 2 && top > bottom; i++) {
        top -= PYTHON_WORD;
        uint64_t awaited = heap_reference(heap, top, 0);
        if (awaited)
            return awaited;
    }
    return 0;
}
