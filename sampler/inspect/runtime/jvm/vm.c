#include "sampler/inspect/runtime/jvm/vm.h"

#include "sampler/inspect/runtime/jvm/machine.h"

#include <sys/param.h>

enum { FLAG_LIMIT = 4096, SHIFT_LIMIT = 16 };

static const struct jvm_machine *const machines[MACHINE_COUNT] = {
    [MACHINE_X86_64] = &jvm_x86_64, [MACHINE_AARCH64] = &jvm_aarch64};

/* Frames and encodings are not in the exported tables, so only a version that was checked is read.
 */
static bool is_known_version(unsigned version)
{
    return version == 8 || version == 11 || version == 17 || version == 21 || version == 25;
}

static void read_flags(struct jvm *vm)
{
    const struct jvm_layout *layout = &vm->layout;
    bool z = false, generational = vm->version > 21, shenandoah = false;
    const struct {
        const char *name;
        bool *value;
    } wanted[] = {
        {"UseCompressedOops", &vm->compressed_oops},
        {"UseCompressedClassPointers", &vm->compressed_classes},
        {"UseCompactObjectHeaders", &vm->compact_headers},
        {"DebugNonSafepoints", &vm->describes_all_code},
        {"UseShenandoahGC", &shenandoah},
        {"UseZGC", &z},
        {"ZGenerational", &generational},
    };
    uint64_t flag = jvm_word(vm, layout->flags);
    for (uint64_t left = MIN(jvm_word(vm, layout->flag_count), FLAG_LIMIT); left; left--) {
        char name[32];
        jvm_memory_string(&vm->memory, jvm_word(vm, flag + layout->flag_name), name, sizeof name);
        for (size_t i = 0; i < COUNT_OF(wanted); i++) {
            if (strcmp(name, wanted[i].name) == 0)
                *wanted[i].value = jvm_u8(vm, jvm_word(vm, flag + layout->flag_address));
        }
        flag += layout->flag_size;
    }
    vm->collector = shenandoah     ? COLLECTOR_SHENANDOAH
                    : !z           ? COLLECTOR_PLAIN
                    : generational ? COLLECTOR_GENERATIONAL_Z
                                   : COLLECTOR_Z;
}

static void add_code_heap(struct jvm *vm, uint64_t heap)
{
    const struct jvm_layout *layout = &vm->layout;
    struct jvm_code_heap found = {
        .range = {jvm_word(vm, heap + layout->heap_memory + layout->space_low),
                  jvm_word(vm, heap + layout->heap_memory + layout->space_high)},
        .segment_map = jvm_word(vm, heap + layout->heap_segment_map + layout->space_low),
        .segment_shift = jvm_u32(vm, heap + layout->heap_segment_shift) % SHIFT_LIMIT,
    };
    if (found.range.start && found.segment_map)
        vm->code_heaps[vm->code_heap_count++] = found;
}

static void read_code_heaps(struct jvm *vm)
{
    const struct jvm_layout *layout = &vm->layout;
    vm->code_heap_count = 0;
    if (!jvm_has(layout->code_heaps)) {
        add_code_heap(vm, jvm_word(vm, layout->code_heap));
        return;
    }
    uint64_t heaps = jvm_word(vm, layout->code_heaps);
    uint64_t items = jvm_word(vm, heaps + layout->growable_items);
    size_t count = MIN(jvm_u32(vm, heaps + layout->growable_length), JVM_CODE_HEAP_LIMIT);
    for (size_t i = 0; i < count; i++)
        add_code_heap(vm, jvm_word(vm, items + i * JVM_WORD));
}

/* Whether it has come far enough for all that is read here to be final. */
static bool has_started(struct jvm *vm)
{
    const struct jvm_layout *layout = &vm->layout;
    return jvm_has(layout->thread_list)
               ? jvm_u32(vm, jvm_word(vm, layout->thread_list) + layout->thread_list_length)
               : jvm_word(vm, layout->first_thread);
}

enum jvm_readiness jvm_load(struct jvm *vm, struct buffer *problem)
{
    const struct jvm_layout *layout = &vm->layout;
    if (!vm->symbols.tables.fields.entries) {
        buffer_append_string(problem, "this JVM is not HotSpot, or does not export its layout");
        return JVM_UNKNOWN;
    }
    vm->machine = machines[vm->memory.target->machine];
    if (!vm->machine) {
        buffer_append_string(problem, "only a 64-bit JVM can be read");
        return JVM_UNKNOWN;
    }
    jvm_memory_refresh(&vm->memory);
    const char *missing = jvm_layout_read(&vm->memory, &vm->symbols.tables, &vm->layout);
    jvm_memory_string(&vm->memory, jvm_word(vm, layout->release), vm->release, sizeof vm->release);
    vm->version = jvm_u32(vm, layout->major_version);
    /* Java 8 has HotSpot 25, and the last list of one code heap. */
    if (vm->version == 25 && jvm_has(layout->code_heap))
        vm->version = 8;
    if (vm->version && !is_known_version(vm->version)) {
        buffer_printf(problem, "HotSpot %u is not among the known versions: 8, 11, 17, 21 and 25",
                      vm->version);
        return JVM_UNKNOWN;
    }
    if (vm->version && vm->version < vm->machine->oldest_version) {
        buffer_printf(problem, "on %s, HotSpot is known from version %u on",
                      machine_info(vm->machine->machine)->name, vm->machine->oldest_version);
        return JVM_UNKNOWN;
    }
    if (missing) {
        buffer_printf(problem, "this JVM's exported layout lacks %s", missing);
        return JVM_STARTING;
    }
    uint64_t interpreter = jvm_word(vm, layout->interpreter);
    vm->interpreter.start = jvm_word(vm, interpreter + layout->queue_buffer);
    vm->interpreter.end = vm->interpreter.start + jvm_u32(vm, interpreter + layout->queue_end);
    vm->call_stub_return = jvm_word(vm, layout->call_stub_return);
    read_code_heaps(vm);
    if (!vm->version || !has_started(vm) || !jvm_code_heap_at(vm, vm->call_stub_return) ||
        !jvm_code_heap_at(vm, vm->interpreter.start)) {
        buffer_append_string(problem, "the JVM has not started, or its memory cannot be read");
        return JVM_STARTING;
    }
    read_flags(vm);
    /* Shenandoah leaves the heap's own count at 0. */
    vm->collection_counter = vm->collector == COLLECTOR_SHENANDOAH
                                 ? vm->symbols.next_collection_id
                                 : jvm_word(vm, layout->collected_heap) + layout->collections;
    vm->oop_base = jvm_word(vm, layout->oop_base);
    vm->oop_shift = jvm_u32(vm, layout->oop_shift) % SHIFT_LIMIT;
    vm->class_base = jvm_word(vm, layout->class_base);
    vm->class_shift = jvm_u32(vm, layout->class_shift) % SHIFT_LIMIT;
    return JVM_READY;
}
