/* What the symbols of libjvm.so say. Addresses are those in the process, and 0 where it has no such
 * symbol. */
#pragma once

#include "base/intern.h"
#include "resolve/image/image.h"
#include "sampler/inspect/runtime/jvm/layout.h"

struct jvm_range {
    uint64_t start, end;
};

static inline bool jvm_range_has(struct jvm_range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

struct jvm_operation {
    uint64_t vtable;
    char name[48];
};

struct jvm_symbols {
    struct jvm_tables tables;
    struct jvm_range code;

    /* These are in .symtab, which builds keep for the JVM's own crash reports. */
    uint64_t safepoint_state, vm_thread, vm_operation;
    uint64_t return_barrier;
    uint64_t z_young, z_old, next_collection_id;
    struct jvm_range safepoint_block, vm_execute, allocation_stall;
    ARRAY(struct jvm_operation) operations;
};

void jvm_symbols_read(struct image *image, uint64_t bias, struct jvm_symbols *symbols);
void jvm_symbols_deinit(struct jvm_symbols *symbols);
