#include "sampler/unwind/libunwind_step.h"

#include <dwarf.h>
#include <libunwind-ptrace.h>

/* Exported for remote unwinders such as libunwind-ptrace, but in no header. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
int search_unwind_table(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
                        unw_proc_info_t *procedure, int need_unwind_info, void *context);

/* The only form of .eh_frame_hdr that libunwind can search. It aborts on some others. */
struct index_header {
    uint8_t version, pointer_encoding, count_encoding, entry_encoding;
    uint32_t pointer, count;
};

struct libunwind_state {
    unw_addr_space_t space; /* NULL if the module has no usable index */
    uint64_t index_address, entry_count;
    uint64_t bias; /* libunwind caches rules by runtime address */
};

struct access {
    struct walk *walk;
    const struct walk_frame *callee;
    const struct libunwind_state *state;
    enum stack_end failure;
};

/* The stock accessor opens the file by its name, and fails on the vdso, on lld's layout and on
 * deleted files. */
static int find_procedure(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *procedure,
                          int need_unwind_info, void *context)
{
    const struct access *access = context;
    const struct region *region = access->callee->region;
    uint64_t index = region->bias + access->state->index_address;
    unw_dyn_info_t table = {.start_ip = region->mapping.start,
                            .end_ip = region->mapping.end,
                            .format = UNW_INFO_FORMAT_REMOTE_TABLE,
                            .u.rti = {.segbase = index,
                                      .table_data = index + sizeof(struct index_header),
                                      .table_len = access->state->entry_count}};
    if (!region_contains(region, ip))
        return -UNW_EINVALIDIP;
    return search_unwind_table(space, ip, &table, procedure, need_unwind_info, context);
}

static bool read_image(const struct region *region, uint64_t address, unw_word_t *value)
{
    size_t size;
    const uint8_t *bytes = image_bytes_at(region->module->image, address - region->bias, &size);
    *value = 0;
    if (bytes)
        memcpy(value, bytes, size < sizeof *value ? size : sizeof *value);
    return bytes != NULL;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         void *context)
{
    (void)space;
    struct access *access = context;
    if (write)
        return -UNW_EINVAL;
    if (!snapshot_read(access->walk->snapshot, address, value, sizeof *value) &&
        read_image(access->callee->region, address, value))
        return 0;
    enum stack_end end = walk_read(access->walk, address, sizeof *value, value);
    if (end == STACK_GOES_ON)
        return 0;
    access->failure = end;
    return -UNW_EINVAL;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int write, void *context)
{
    (void)space;
    struct access *access = context;
    const struct walk_frame *callee = access->callee;
    if (write || !registers_has(&callee->registers, (unsigned)number)) {
        access->failure = STACK_END_NO_REGISTER;
        return -UNW_EBADREG;
    }
    /* libunwind takes every frame here for the innermost, and looks its pc up as it is. */
    *value = callee->registers.value[number] - (number == UNW_REG_IP && callee->is_return);
    return 0;
}

static bool find_index(struct image *image, struct libunwind_state *state)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(image_elf(image), i, &segment); i++) {
        size_t size;
        const uint8_t *bytes = image_bytes_at(image, segment.p_vaddr, &size);
        struct index_header header;
        if (segment.p_type != PT_GNU_EH_FRAME || !bytes || size < sizeof header)
            continue;
        memcpy(&header, bytes, sizeof header);
        state->index_address = segment.p_vaddr;
        state->entry_count = header.count;
        return header.version == 1 && (header.pointer_encoding & 7) == DW_EH_PE_udata4 &&
               header.count_encoding == DW_EH_PE_udata4 &&
               header.entry_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4) && header.count;
    }
    return false;
}

static struct libunwind_state *create_state(struct image *image)
{
    struct libunwind_state *state = mem_zalloc(1, sizeof *state);
    if (image_info(image)->elf_machine != EM_X86_64 ||
        arch_machine_of_width(sizeof(void *)) != MACHINE_X86_64 || !find_index(image, state))
        return state;
    unw_accessors_t accessors = _UPT_accessors;
    accessors.find_proc_info = find_procedure;
    accessors.access_mem = access_memory;
    accessors.access_reg = access_register;
    /* These would take our context for libunwind-ptrace's own. Unwinding needs none of them. */
    accessors.access_fpreg = NULL;
    accessors.resume = NULL;
    accessors.get_proc_name = NULL;
    state->space = unw_create_addr_space(&accessors, 0);
    if (!state->space)
        mem_exhausted();
    unw_set_caching_policy(state->space, UNW_CACHE_GLOBAL);
    return state;
}

void libunwind_state_destroy(struct libunwind_state *state)
{
    if (state && state->space)
        unw_destroy_addr_space(state->space);
    free(state);
}

static void copy_registers(unw_cursor_t *from, struct walk *walk, struct walk_frame *caller)
{
    uint64_t missing = walk->use.missing_address;
    uint64_t wanted = caller->is_return ? arch_of(MACHINE_X86_64)->callee_saved : UINT64_MAX;
    for (unsigned number = 0; number <= UNW_REG_IP; number++) {
        unw_word_t value;
        if ((number == UNW_REG_IP || number == UNW_REG_SP || (wanted >> number & 1)) &&
            unw_get_reg(from, (int)number, &value) == 0)
            registers_set(&caller->registers, number, value);
    }
    walk->use.missing_address = missing;
}

enum stack_end libunwind_apply(struct walk *walk, const struct rule *rule,
                               const struct walk_frame *callee, struct walk_frame *caller)
{
    struct libunwind_state **slot = rule_table_libunwind(callee->table);
    if (!*slot)
        *slot = create_state(callee->region->module->image);
    struct libunwind_state *state = *slot;
    if (!state->space || !(rule->flags & RULE_FROM_EH_FRAME))
        return walk_apply(walk, rule, callee, caller);
    if (state->bias != callee->region->bias)
        unw_flush_cache(state->space, 0, 0);
    state->bias = callee->region->bias;

    struct access access = {walk, callee, state, STACK_END_NO_RULES};
    unw_cursor_t cursor;
    if (unw_init_remote(&cursor, state->space, &access) < 0 || unw_step(&cursor) < 0)
        return access.failure;
    walk_begin_caller(rule, callee, caller);
    copy_registers(&cursor, walk, caller);
    return registers_has(&caller->registers, UNW_REG_IP) ? STACK_GOES_ON : access.failure;
}
