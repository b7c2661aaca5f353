/* One HotSpot JVM: what stays the same for its whole life, and the means to read the rest. */
#pragma once

#include "sampler/inspect/runtime/jvm/symbols.h"

enum { JVM_WORD = 8, JVM_CODE_HEAP_LIMIT = 8 };

struct jvm_code_heap {
    struct jvm_range range;
    uint64_t segment_map;
    unsigned segment_shift;
};

enum jvm_collector { COLLECTOR_PLAIN, COLLECTOR_SHENANDOAH, COLLECTOR_Z, COLLECTOR_GENERATIONAL_Z };

struct jvm {
    const struct jvm_machine *machine;
    struct jvm_symbols symbols;
    struct jvm_layout layout;
    unsigned version; /* 8, 11, 17 */
    char release[64];

    struct jvm_code_heap code_heaps[JVM_CODE_HEAP_LIMIT];
    size_t code_heap_count;
    struct jvm_range interpreter;
    uint64_t call_stub_return; /* where Java code returns to the JVM that called it */

    enum jvm_collector collector;
    uint64_t collection_counter; /* its address; 0 for none */
    bool compressed_oops, compressed_classes, compact_headers;
    bool describes_all_code; /* -XX:+DebugNonSafepoints */
    uint64_t oop_base, class_base;
    unsigned oop_shift, class_shift;

    struct jvm_memory memory;
};

enum jvm_readiness { JVM_STARTING, JVM_READY, JVM_UNKNOWN };

/* Fills in the rest of one that has its symbols and its memory. Unless it is ready, `problem` says
 * what is wrong. */
enum jvm_readiness jvm_load(struct jvm *vm, struct buffer *problem);

static inline uint64_t jvm_word(struct jvm *vm, uint64_t address)
{
    return jvm_memory_number(&vm->memory, address, JVM_WORD);
}

static inline uint32_t jvm_u32(struct jvm *vm, uint64_t address)
{
    return (uint32_t)jvm_memory_number(&vm->memory, address, sizeof(uint32_t));
}

static inline uint16_t jvm_u16(struct jvm *vm, uint64_t address)
{
    return (uint16_t)jvm_memory_number(&vm->memory, address, sizeof(uint16_t));
}

static inline uint8_t jvm_u8(struct jvm *vm, uint64_t address)
{
    return (uint8_t)jvm_memory_number(&vm->memory, address, 1);
}

static inline struct jvm_stream jvm_stream_at(struct jvm *vm, uint64_t start, uint64_t end)
{
    return (struct jvm_stream){&vm->memory, start, end, .avoids_zero = vm->version >= 20};
}

/* NULL unless the address is in generated code. */
static inline const struct jvm_code_heap *jvm_code_heap_at(const struct jvm *vm, uint64_t address)
{
    for (size_t i = 0; i < vm->code_heap_count; i++) {
        if (jvm_range_has(vm->code_heaps[i].range, address))
            return &vm->code_heaps[i];
    }
    return NULL;
}
