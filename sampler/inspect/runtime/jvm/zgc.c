/* ZGC moves an object and mends a pointer to it only when that is next used, which in a hung
 * program is never. A pointer's colour says whether it may be stale, and a table says where the
 * object went.
 */
#include "sampler/inspect/runtime/jvm/zgc.h"

#include "sampler/inspect/runtime/jvm/machine.h"

enum { GRANULE_SHIFT = 21, PROBE_LIMIT = 256 };
/* Where things are in a ZGeneration, in a table of forwardings, and in a forwarding. */
enum { GENERATION_TABLE = 32, TABLE_MAP = 8 };
enum { FORWARDING_START = 0, FORWARDING_END = 8, FORWARDING_SHIFT = 16, FORWARDING_LENGTH = 24 };

static uint64_t read_global(struct jvm *vm, uint64_t globals, uint64_t member)
{
    return jvm_word(vm, jvm_word(vm, jvm_word(vm, globals) + member));
}

/* Thomas Wang's, by which the table is laid out. */
static uint32_t hash_of(uint32_t key)
{
    key = ~key + (key << 15);
    key ^= key >> 12;
    key += key << 2;
    key ^= key >> 4;
    key *= 2057;
    return key ^ key >> 16;
}

/* That of the page at an offset in the heap; 0 if it is not being emptied. */
static uint64_t find_forwarding(struct jvm *vm, uint64_t table, uint64_t offset)
{
    uint64_t forwarding =
        jvm_word(vm, jvm_word(vm, table + TABLE_MAP) + (offset >> GRANULE_SHIFT) * JVM_WORD);
    struct jvm_range page = {jvm_word(vm, forwarding + FORWARDING_START),
                             jvm_word(vm, forwarding + FORWARDING_END)};
    page.end += jvm_has(vm->layout.z_range_size) ? page.start : 0;
    return jvm_range_has(page, offset) ? forwarding : 0;
}

/* An entry has a bit that says it is in use, the new offset, and the object's index in its page. */
static uint64_t forward(struct jvm *vm, uint64_t table, uint64_t forwarding_size, uint64_t offset)
{
    enum { INDEX_SHIFT = 46 };
    uint64_t forwarding = find_forwarding(vm, table, offset);
    uint64_t index = (offset - jvm_word(vm, forwarding + FORWARDING_START)) >>
                     jvm_word(vm, forwarding + FORWARDING_SHIFT) % 64;
    uint64_t mask = jvm_word(vm, forwarding + FORWARDING_LENGTH) - 1;
    for (uint64_t i = 0; forwarding && i < PROBE_LIMIT; i++) {
        uint64_t place = (hash_of((uint32_t)index) + i) & mask;
        uint64_t entry = jvm_word(vm, forwarding + forwarding_size + place * JVM_WORD);
        if (!(entry & 1))
            break;
        if (entry >> INDEX_SHIFT == index)
            return (entry & ((UINT64_C(1) << INDEX_SHIFT) - 1)) >> 1;
    }
    return offset;
}

/* In version 11 the page itself has the table, and its entries have another form. All that is read
 * here is small, and so in a page whose objects are aligned as usual. */
static uint64_t forward_by_page(struct jvm *vm, uint64_t heap, uint64_t offset)
{
    enum { INDEX_SHIFT = 42, ALIGNMENT_SHIFT = 3 };
    const struct jvm_layout *layout = &vm->layout;
    uint64_t pages = jvm_word(vm, heap + layout->z_page_table);
    uint64_t page = jvm_word(vm, pages + (offset >> GRANULE_SHIFT) * JVM_WORD) & ~UINT64_C(1);
    uint64_t entries = jvm_word(vm, page + layout->z_page_forwarding);
    uint64_t mask = jvm_word(vm, page + layout->z_page_forwarding + JVM_WORD) - 1;
    uint64_t index = (offset - jvm_word(vm, page + layout->z_page_range)) >> ALIGNMENT_SHIFT;
    for (uint64_t i = 0; entries && i < PROBE_LIMIT; i++) {
        uint64_t entry = jvm_word(vm, entries + ((hash_of((uint32_t)index) + i) & mask) * JVM_WORD);
        if (entry == UINT64_MAX)
            break;
        if (entry >> INDEX_SHIFT == index)
            return entry & ((UINT64_C(1) << INDEX_SHIFT) - 1);
    }
    return offset;
}

/* The colour is above the offset, and the heap is mapped once for each colour. */
static uint64_t resolve_without_generations(struct jvm *vm, uint64_t pointer)
{
    const struct jvm_layout *layout = &vm->layout;
    uint64_t mask = jvm_has(layout->x_offset_mask)
                        ? read_global(vm, layout->x_globals, layout->x_offset_mask)
                        : (UINT64_C(1) << 42) - 1;
    uint64_t remapped = (mask + 1) << 2, offset = pointer & mask;
    uint64_t heap = jvm_word(vm, layout->collected_heap) + layout->x_heap;
    if (pointer & (remapped | read_global(vm, layout->x_globals, layout->x_good_mask)))
        return remapped | offset;
    return remapped |
           (jvm_has(layout->z_page_table) ? forward_by_page(vm, heap, offset)
                                          : forward(vm, heap + layout->x_forwarding_table,
                                                    layout->x_forwarding_size, offset));
}

static uint64_t forward_in(struct jvm *vm, uint64_t generation, uint64_t address)
{
    uint64_t mask = read_global(vm, vm->layout.z_globals, vm->layout.z_offset_mask);
    return (address & ~mask) | forward(vm, jvm_word(vm, generation) + GENERATION_TABLE,
                                       vm->layout.z_forwarding_size, address & mask);
}

/* The colour is below the address. One of its four bits is set, and the number of that bit has one
 * bit for each generation, which flips when that generation is moved. */
static uint64_t resolve_with_generations(struct jvm *vm, uint64_t pointer)
{
    enum { COLOUR_SHIFT = 12, COLOURS = 0xf, YOUNG = 1, OLD = 2, OLD_TO_OLD = 0x30 };
    const struct jvm_symbols *symbols = &vm->symbols;
    unsigned shift = vm->machine->z_address_shift, inverted = shift ? COLOURS : 0;
    uint64_t good_mask = read_global(vm, vm->layout.z_globals, vm->layout.z_load_good_mask);
    unsigned colour = (pointer >> COLOUR_SHIFT & COLOURS) ^ inverted;
    unsigned good = (good_mask >> COLOUR_SHIFT & COLOURS) ^ inverted;
    if (!colour || !good)
        return 0;
    uint64_t address = pointer >> (shift ?: COLOUR_SHIFT + 1 + (unsigned)__builtin_ctz(colour));
    int stale = __builtin_ctz(colour) ^ __builtin_ctz(good);
    if (!stale || !address)
        return address;
    bool is_old = stale == OLD || (stale != YOUNG && (pointer & OLD_TO_OLD) == OLD_TO_OLD);
    uint64_t moved = is_old ? address : forward_in(vm, symbols->z_young, address);
    return moved != address || stale == YOUNG ? moved : forward_in(vm, symbols->z_old, address);
}

uint64_t zgc_resolve(struct jvm *vm, uint64_t pointer)
{
    if (!pointer)
        return 0;
    return vm->collector == COLLECTOR_Z ? resolve_without_generations(vm, pointer)
                                        : resolve_with_generations(vm, pointer);
}

bool zgc_is_or_was_at(struct jvm *vm, uint64_t object, uint64_t address)
{
    return address == object || forward_in(vm, vm->symbols.z_young, address) == object ||
           forward_in(vm, vm->symbols.z_old, address) == object;
}
