#include "sampler/inspect/runtime/jvm/objects.h"

#include "sampler/inspect/runtime/jvm/zgc.h"

#include <sys/param.h>

enum { STRING_LIMIT = 256 };

#define FIELD_ROW(id, class, name) {class, name},

static const struct {
    const char *class, *name;
} field_rows[] = {JVM_FIELDS(FIELD_ROW)};

/* A concurrent collector leaves pointers to where an object was. */
static uint64_t present_address(struct jvm *vm, uint64_t pointer)
{
    enum { FORWARDED = 3 };
    if (vm->collector == COLLECTOR_Z || vm->collector == COLLECTOR_GENERATIONAL_Z)
        return zgc_resolve(vm, pointer);
    uint64_t mark = vm->collector == COLLECTOR_SHENANDOAH ? jvm_word(vm, pointer) : 0;
    return (mark & FORWARDED) == FORWARDED && mark != FORWARDED ? mark - FORWARDED : pointer;
}

uint64_t jvm_root_at(struct jvm *vm, uint64_t slot)
{
    return present_address(vm, jvm_word(vm, slot));
}

uint64_t jvm_handle_at(struct jvm *vm, uint64_t slot, unsigned handle_since)
{
    return jvm_root_at(vm, vm->version >= handle_since ? jvm_word(vm, slot) : slot);
}

uint64_t jvm_reference_at(struct jvm *vm, uint64_t slot)
{
    if (!vm->compressed_oops)
        return jvm_root_at(vm, slot);
    uint64_t narrow = jvm_u32(vm, slot);
    return narrow ? present_address(vm, vm->oop_base + (narrow << vm->oop_shift)) : 0;
}

uint64_t jvm_class_of(struct jvm *vm, uint64_t object)
{
    if (!vm->compressed_classes)
        return jvm_word(vm, object + JVM_WORD);
    uint64_t narrow = vm->compact_headers ? jvm_word(vm, object) >> vm->layout.mark_class_shift % 64
                                          : jvm_u32(vm, object + JVM_WORD);
    return narrow ? vm->class_base + (narrow << vm->class_shift) : 0;
}

bool jvm_is_instance(struct jvm *vm, uint64_t object, const char *class_name)
{
    return jvm_class_ancestor(vm, jvm_class_of(vm, object), class_name);
}

bool jvm_append_type(struct jvm *vm, uint64_t object, struct buffer *out)
{
    if (jvm_is_instance(vm, object, "java/lang/Class") &&
        jvm_append_class_name(vm, jvm_word(vm, object + jvm_u32(vm, vm->layout.mirror_class)),
                              out)) {
        buffer_append_string(out, ".class");
        return true;
    }
    return jvm_append_class_name(vm, jvm_class_of(vm, object), out);
}

uint64_t jvm_field_of(struct jvm_heap *heap, uint64_t object, enum jvm_field field)
{
    struct jvm *vm = heap->vm;
    struct jvm_known_field *known = &heap->fields[field];
    uint64_t class = jvm_class_of(vm, object);
    if (class != known->class)
        class = jvm_class_ancestor(vm, class, field_rows[field].class);
    if (!class)
        return 0;
    if (class != known->class)
        *known =
            (struct jvm_known_field){class, jvm_class_field(vm, class, field_rows[field].name)};
    return known->offset ? object + known->offset : 0;
}

uint64_t jvm_follow(struct jvm_heap *heap, uint64_t object, enum jvm_field field)
{
    return jvm_reference_at(heap->vm, jvm_field_of(heap, object, field));
}

static bool has_class_name(struct jvm *vm, uint64_t object, const char *name)
{
    uint64_t class = jvm_class_of(vm, object);
    return class && jvm_class_ancestor(vm, class, name) == class;
}

bool jvm_append_string(struct jvm_heap *heap, uint64_t string, struct buffer *out)
{
    struct jvm *vm = heap->vm;
    uint64_t array = jvm_follow(heap, string, FIELD_STRING_VALUE);
    bool has_chars = vm->version == 8;
    if (!has_class_name(vm, array, has_chars ? "[C" : "[B"))
        return false;
    /* An array's class says how large its header is. */
    uint64_t items = array + jvm_u8(vm, jvm_class_of(vm, array) + vm->layout.class_layout + 2);
    uint64_t length_offset = vm->compact_headers ? 8 : vm->compressed_classes ? 12 : 16;
    bool is_wide = has_chars || jvm_u8(vm, jvm_field_of(heap, string, FIELD_STRING_CODER));
    size_t count = jvm_u32(vm, array + length_offset) / (is_wide && !has_chars ? 2 : 1);
    uint16_t units[STRING_LIMIT];
    count = MIN(count, STRING_LIMIT);
    for (size_t i = 0; i < count; i++)
        units[i] = is_wide ? jvm_u16(vm, items + 2 * i) : jvm_u8(vm, items + i);
    jvm_append_utf16(units, count, out);
    return true;
}
