#include "sampler/inspect/runtime/jvm/symbols.h"

#include "base/text.h"
#include "resolve/image/symbol_section.h"

#include <stddef.h>
#include <stdio.h>

enum { OPERATION_LIMIT = 512 };

struct wanted_symbol {
    const char *name;
    size_t place;
    bool is_range;
};

#define ADDRESS(name, member)                             \
    {                                                     \
        name, offsetof(struct jvm_symbols, member), false \
    }
#define RANGE(name, member)                              \
    {                                                    \
        name, offsetof(struct jvm_symbols, member), true \
    }

static const struct wanted_symbol exported[] = {
    ADDRESS("gHotSpotVMStructs", tables.fields.entries),
    ADDRESS("gHotSpotVMStructEntryArrayStride", tables.fields.stride),
    ADDRESS("gHotSpotVMStructEntryTypeNameOffset", tables.fields.type_name),
    ADDRESS("gHotSpotVMStructEntryFieldNameOffset", tables.fields.name),
    ADDRESS("gHotSpotVMStructEntryIsStaticOffset", tables.fields.is_static),
    ADDRESS("gHotSpotVMStructEntryOffsetOffset", tables.fields.value),
    ADDRESS("gHotSpotVMStructEntryAddressOffset", tables.fields.address),
    ADDRESS("gHotSpotVMTypes", tables.types.entries),
    ADDRESS("gHotSpotVMTypeEntryArrayStride", tables.types.stride),
    ADDRESS("gHotSpotVMTypeEntryTypeNameOffset", tables.types.name),
    ADDRESS("gHotSpotVMTypeEntrySizeOffset", tables.types.value),
    ADDRESS("gHotSpotVMIntConstants", tables.constants.entries),
    ADDRESS("gHotSpotVMIntConstantEntryArrayStride", tables.constants.stride),
    ADDRESS("gHotSpotVMIntConstantEntryNameOffset", tables.constants.name),
    ADDRESS("gHotSpotVMIntConstantEntryValueOffset", tables.constants.value),
    ADDRESS("gHotSpotVMLongConstants", tables.long_constants.entries),
    ADDRESS("gHotSpotVMLongConstantEntryArrayStride", tables.long_constants.stride),
    ADDRESS("gHotSpotVMLongConstantEntryNameOffset", tables.long_constants.name),
    ADDRESS("gHotSpotVMLongConstantEntryValueOffset", tables.long_constants.value),
    {0},
};

static const struct wanted_symbol internal[] = {
    ADDRESS("_ZN20SafepointSynchronize6_stateE", safepoint_state),
    ADDRESS("_ZN8VMThread10_vm_threadE", vm_thread),
    ADDRESS("_ZN8VMThread17_cur_vm_operationE", vm_operation),
    ADDRESS("_ZN12StubRoutines19_cont_returnBarrierE", return_barrier),
    ADDRESS("_ZN11ZGeneration6_youngE", z_young),
    ADDRESS("_ZN11ZGeneration4_oldE", z_old),
    ADDRESS("_ZN4GCId8_next_idE", next_collection_id),
    RANGE("_ZN20SafepointSynchronize5blockEP10JavaThread", safepoint_block),
    RANGE("_ZN8VMThread7executeEP12VM_Operation", vm_execute),
    RANGE("_ZN14ZPageAllocator16alloc_page_stallEP15ZPageAllocation", allocation_stall),
    {0},
};

/* The vtable of VM_G1CollectFull is _ZTV16VM_G1CollectFull. */
static void note_operation(struct jvm_symbols *symbols, const char *name, uint64_t address)
{
    enum { VTABLE_HEADER = 16 };
    if (!text_starts_with(name, "_ZTV") || symbols->operations.count == OPERATION_LIMIT)
        return;
    name += strlen("_ZTV");
    name += strspn(name, "0123456789");
    if (!text_starts_with(name, "VM_"))
        return;
    struct jvm_operation operation = {.vtable = address + VTABLE_HEADER};
    snprintf(operation.name, sizeof operation.name, "%s", name + strlen("VM_"));
    ARRAY_PUSH(&symbols->operations, operation);
}

/* One pass, since sorting some 60,000 symbols would take longer than the rest of a dump. */
static void scan(struct symbol_section section, uint64_t bias, const struct wanted_symbol *wanted,
                 struct jvm_symbols *symbols)
{
    enum { PREFIX = 6 };
    GElf_Sym symbol;
    for (int i = 0; section.symbols && gelf_getsym(section.symbols, i, &symbol); i++) {
        const char *name = cursor_string_at(section.names, symbol.st_name);
        if (!symbol.st_value || strlen(name) < PREFIX)
            continue;
        struct jvm_range range = {bias + symbol.st_value, bias + symbol.st_value + symbol.st_size};
        note_operation(symbols, name, range.start);
        for (const struct wanted_symbol *row = wanted; row->name; row++) {
            if (memcmp(name, row->name, PREFIX) == 0 && strcmp(name, row->name) == 0)
                memcpy((char *)symbols + row->place, &range,
                       row->is_range ? sizeof range : sizeof range.start);
        }
    }
}

void jvm_symbols_read(struct image *image, uint64_t bias, struct jvm_symbols *symbols)
{
    scan(symbol_section_find(image, SHT_DYNSYM), bias, exported, symbols);
    scan(symbol_section_find(image, SHT_SYMTAB), bias, internal, symbols);
    const struct image_info *info = image_info(image);
    for (size_t i = 0; i < info->segment_count; i++) {
        uint64_t start = bias + info->segments[i].address;
        if (info->segments[i].executable)
            symbols->code = (struct jvm_range){start, start + info->segments[i].memory_size};
    }
}

void jvm_symbols_deinit(struct jvm_symbols *symbols)
{
    ARRAY_DEINIT(&symbols->operations);
}
