#include "sampler/inspect/runtime/python/naming.h"

#include <inttypes.h>

enum { OBJECT_LIMIT = 20000, ITEM_LIMIT = 256, FRAME_LIMIT = 8 };

void name_index_deinit(struct name_index *index)
{
    interner_deinit(&index->objects);
    interner_deinit(&index->roots);
    ARRAY_DEINIT(&index->steps);
}

static uint64_t object_with_id(const struct name_index *index, uint64_t id)
{
    return *(const uint64_t *)index->objects.entries.items[id].bytes;
}

static void add_step(struct name_index *index, uint64_t object, struct name_step step)
{
    bool added = false;
    if (index->steps.count < OBJECT_LIMIT)
        intern(&index->objects, &object, sizeof object, &added);
    if (added)
        ARRAY_PUSH(&index->steps, step);
}

static void add_entries(struct name_index *index, struct python_heap *heap, struct entries entries,
                        enum name_step_kind kind, uint64_t from)
{
    while (index->steps.count < OBJECT_LIMIT && entries_next(heap, &entries))
        add_step(index, entries.value, (struct name_step){kind, entries.key, from});
}

static bool is_library_module(struct python_heap *heap, uint64_t module)
{
    CLEANUP(buffer_deinit) struct buffer file = {0};
    return !text_append(heap, object_get(heap, module, "__file__"), &file) ||
           code_library_file(buffer_string(&file));
}

static void add_parts(struct name_index *index, struct python_heap *heap, uint64_t id)
{
    uint64_t object = object_with_id(index, id);
    if (object_is(heap, object, "module") && is_library_module(heap, object))
        return;
    add_entries(index, heap, object_entries(heap, object), BY_ATTRIBUTE, id);
    struct entries entries = dict_entries(heap, object);
    if (entries.count <= ITEM_LIMIT)
        add_entries(index, heap, entries, BY_KEY, id);
    CLEANUP_ARRAY struct address_array items = {0};
    if (object_is(heap, object, "list") || object_is(heap, object, "tuple"))
        collection_items(heap, object, ITEM_LIMIT, &items);
    for (size_t i = 0; i < items.count; i++)
        add_step(index, items.items[i], (struct name_step){BY_INDEX, i, id});
}

static uint32_t find_id(const struct name_index *index, uint64_t object)
{
    return intern_find(&index->objects, &object, sizeof object);
}

static bool is_new_root(struct name_index *index, uint64_t root)
{
    bool added;
    intern(&index->roots, &root, sizeof root, &added);
    return added;
}

static void add_parts_from(struct name_index *index, struct python_heap *heap, size_t next)
{
    enum { LEVELS = 2 };
    for (int level = 0; level < LEVELS; level++) {
        for (size_t end = index->steps.count; next < end; next++) {
            const struct name_step *step = &index->steps.items[next];
            /* These lead into the interpreter's own objects. */
            if (!text_is(heap, step->key, "__builtins__") &&
                !text_is(heap, step->key, "__loader__") && !text_is(heap, step->key, "__spec__"))
                add_parts(index, heap, next);
        }
    }
}

static void add_globals(struct name_index *index, struct python_heap *heap, uint64_t globals)
{
    size_t first = index->steps.count;
    if (is_new_root(index, globals))
        add_entries(index, heap, dict_entries(heap, globals), BY_GLOBAL, globals);
    add_parts_from(index, heap, first);
}

static void add_variables(struct name_index *index, struct python_heap *heap,
                          const struct python_frame *frame)
{
    size_t first = index->steps.count;
    CLEANUP_ARRAY struct variable_array variables = {0};
    if (is_new_root(index, frame->address))
        frame_variables(heap, frame, &variables);
    ARRAY_FOR_EACH(variable, &variables)
        add_step(index, variable->value, (struct name_step){BY_VARIABLE, variable->name, 0});
    add_parts_from(index, heap, first);
}

static void append_variable(struct python_heap *heap, struct variable variable, struct buffer *out)
{
    if (text_is(heap, variable.name, "self"))
        object_append_type_name(heap, variable.value, out);
    else
        text_append(heap, variable.name, out);
}

static void append_path(const struct name_index *index, struct python_heap *heap, uint64_t id,
                        struct buffer *out)
{
    const struct name_step *step = &index->steps.items[id];
    if (step->kind == BY_VARIABLE) {
        append_variable(heap, (struct variable){step->key, object_with_id(index, id)}, out);
        return;
    }
    if (step->kind == BY_GLOBAL) {
        uint64_t module = dict_get(heap, step->from, "__name__");
        if (!text_is(heap, module, "__main__") && !text_is(heap, module, "__mp_main__") &&
            text_append(heap, module, out))
            buffer_append_char(out, '.');
        text_append(heap, step->key, out);
        return;
    }
    append_path(index, heap, step->from, out);
    if (step->kind == BY_ATTRIBUTE) {
        buffer_append_char(out, '.');
        text_append(heap, step->key, out);
    } else if (step->kind == BY_INDEX || object_is(heap, step->key, "int")) {
        uint64_t number = step->kind == BY_INDEX ? step->key : object_integer(heap, step->key);
        bool is_known = step->kind == BY_INDEX || number || object_field(heap, step->key, 0) <= 1;
        buffer_printf(out, is_known ? "[%" PRIu64 "]" : "[...]", number);
    } else { /* a key can be the program's data, which has no place in a recording */
        buffer_append_string(out, "[...]");
    }
}

static bool name_by_variables(struct python_heap *heap, const struct python_frame *frame,
                              uint64_t object, struct buffer *out)
{
    CLEANUP_ARRAY struct variable_array variables = {0};
    frame_variables(heap, frame, &variables);
    ARRAY_FOR_EACH(variable, &variables) {
        if (variable->value == object && !text_is(heap, variable->name, "self"))
            return text_append(heap, variable->name, out);
    }
    ARRAY_FOR_EACH(variable, &variables) {
        if (!object_find_attribute(heap, variable->value, object, NULL))
            continue;
        append_variable(heap, *variable, out);
        buffer_append_char(out, '.');
        return object_find_attribute(heap, variable->value, object, out);
    }
    return false;
}

bool name_object(struct name_index *index, struct python_heap *heap,
                 const struct python_frames *frames, const struct python_frames *main_frames,
                 uint64_t object, struct buffer *out)
{
    const struct python_frame *own[FRAME_LIMIT];
    size_t count = 0;
    ARRAY_FOR_EACH(frame, frames) {
        if (!frame->code->library_file && count < FRAME_LIMIT)
            own[count++] = frame;
    }
    for (size_t i = 0; i < count && find_id(index, object) == INTERN_NONE; i++)
        add_globals(index, heap, frame_globals(heap, own[i]));
    for (size_t i = main_frames->count, left = FRAME_LIMIT;
         i-- && left && find_id(index, object) == INTERN_NONE;) {
        if (!main_frames->items[i].code->library_file) {
            add_variables(index, heap, &main_frames->items[i]);
            left--;
        }
    }
    if (find_id(index, object) != INTERN_NONE) {
        append_path(index, heap, find_id(index, object), out);
        return true;
    }
    for (size_t i = 0; i < count; i++) {
        if (name_by_variables(heap, own[i], object, out))
            return true;
    }
    for (size_t i = 0; i < frames->count && i < FRAME_LIMIT; i++) {
        if (frames->items[i].code->library_file &&
            name_by_variables(heap, &frames->items[i], object, out))
            return true;
    }
    return false;
}
