#include "sampler/unwind/dwarf_rules.h"

#include "resolve/image/debug_file.h"
#include "sampler/arch/arch.h"

#include <dwarf.h>

enum { SIMPLE_OPS = 3, PROLOGUE_ROW_LIMIT = 64 };

void dwarf_rules_deinit(struct dwarf_rules *rules)
{
    if (rules->eh_frame)
        dwarf_cfi_end(rules->eh_frame);
    if (rules->dwarf)
        dwarf_end(rules->dwarf);
    image_destroy(rules->debug_file);
}

static bool set_simple(struct value_rule *value, uint64_t base, uint64_t offset)
{
    value->base = (uint8_t)base;
    value->offset = (int32_t)offset;
    return (base == BASE_CFA || base < REGISTER_LIMIT) && (uint64_t)value->offset == offset;
}

static bool set_expression(struct value_rule *value, const Dwarf_Op *ops, size_t count)
{
    value->ops = ops;
    value->op_count = (uint8_t)count;
    return count && count <= UINT8_MAX;
}

/* libdw gives the plain kinds of rule as short expressions in the caller's array. */
static bool convert_register(const Dwarf_Op *ops, size_t count, bool is_plain,
                             struct value_rule *value)
{
    if (count == 1 && ops[0].atom == DW_OP_regx)
        return set_simple(value, ops[0].number, 0);
    value->is_in_memory = ops[count - 1].atom != DW_OP_stack_value;
    count -= !value->is_in_memory;
    if (is_plain)
        return set_simple(value, BASE_CFA, count > 1 ? ops[1].number : 0);
    return set_expression(value, ops, count);
}

static bool convert_cfa(Dwarf_Frame *frame, struct value_rule *cfa)
{
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_cfa(frame, &ops, &count) != 0)
        return false;
    if (count == 1 && ops[0].atom == DW_OP_bregx)
        return ops[0].number != BASE_CFA && set_simple(cfa, ops[0].number, ops[0].number2);
    return set_expression(cfa, ops, count);
}

static bool convert(Dwarf_Frame *frame, enum machine machine, struct rule *rule)
{
    const struct machine_info *info = machine_info(machine);
    bool is_signal = false;
    int return_column = dwarf_frame_info(frame, NULL, NULL, &is_signal);
    *rule = (struct rule){.kind = RULE_TABLE,
                          .flags = is_signal ? RULE_INTERRUPTS_CALLER | RULE_IS_TRAMPOLINE : 0};
    unsigned link = arch_of(machine)->link_register;
    /* Old aarch64 kernels describe only two registers of a signal frame. */
    if (return_column < 0 || (link && is_signal))
        return false;
    for (unsigned number = 0; number <= info->pc; number++) {
        Dwarf_Op plain[SIMPLE_OPS], *ops;
        size_t count;
        int column = number == info->pc ? return_column : (int)number;
        if (dwarf_frame_register(frame, column, plain, &ops, &count) != 0)
            return false;
        struct value_rule value = {.target = (uint8_t)number};
        if (link && number == link) /* a call does not preserve it */
            continue;
        if (link && count == 0 && !ops && number == info->pc) /* it is still in its register */
            rule->saved[rule->saved_count++] =
                (struct value_rule){.base = (uint8_t)column, .target = (uint8_t)number};
        else if (count == 0 && number == info->pc)
            rule->kind = RULE_OUTERMOST;
        else if (count == 0) /* libdw's own idea of the ABI leaves out rbx */
            rule->kept |= arch_of(machine)->callee_saved & UINT64_C(1) << number;
        else if (convert_register(ops, count, ops == plain, &value))
            rule->saved[rule->saved_count++] = value;
    }
    return rule->kind == RULE_OUTERMOST || convert_cfa(frame, &rule->cfa);
}

static bool look_up(Dwarf_CFI *table, const struct image *image, uint64_t address,
                    struct rule *rule)
{
    CLEANUP_FREE Dwarf_Frame *frame = NULL;
    return table && dwarf_cfi_addrframe(table, address, &frame) == 0 &&
           convert(frame, machine_from_elf(image_info(image)->elf_machine), rule);
}

bool dwarf_rules_from_eh_frame(struct dwarf_rules *rules, struct image *image, uint64_t address,
                               struct rule *rule)
{
    if (!rules->opened_eh_frame)
        rules->eh_frame = dwarf_getcfi_elf(image_elf(image));
    rules->opened_eh_frame = true;
    if (!look_up(rules->eh_frame, image, address, rule))
        return false;
    rule->flags |= RULE_FROM_EH_FRAME;
    return true;
}

static Elf *find_debug_frame(struct dwarf_rules *rules, struct image *image)
{
    Elf *elf = image_debug_frame_elf(image);
    if (elf)
        return elf;
    struct debug_search search = {.root = -1, .path = image_info(image)->name};
    DESTROY(image) struct image *debug_file = debug_file_find(image, &search, NULL);
    elf = debug_file ? image_debug_frame_elf(debug_file) : NULL;
    if (elf)
        rules->debug_file = TAKE(debug_file);
    return elf;
}

bool dwarf_rules_from_debug_frame(struct dwarf_rules *rules, struct image *image, uint64_t address,
                                  struct rule *rule)
{
    if (!rules->opened_debug_frame) {
        Elf *elf = find_debug_frame(rules, image);
        rules->dwarf = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
        rules->debug_frame = rules->dwarf ? dwarf_getcfi(rules->dwarf) : NULL;
    }
    rules->opened_debug_frame = true;
    return look_up(rules->debug_frame, image, address, rule);
}

bool dwarf_rules_function_start(struct dwarf_rules *rules, struct image *image, uint64_t address,
                                uint64_t *start)
{
    uint64_t end;
    if (image_function_bounds(image, address, start, &end))
        return true;
    /* libdw tells only where a row starts. Go back to one where nothing is pushed yet. */
    enum machine machine = machine_from_elf(image_info(image)->elf_machine);
    struct rule entry;
    arch_of(machine)->entry_rule(machine, &entry);
    for (int row = 0; rules->debug_frame && row < PROLOGUE_ROW_LIMIT; row++) {
        CLEANUP_FREE Dwarf_Frame *frame = NULL;
        struct value_rule cfa = {0};
        if (dwarf_cfi_addrframe(rules->debug_frame, address, &frame) != 0 ||
            dwarf_frame_info(frame, start, NULL, NULL) < 0 || !convert_cfa(frame, &cfa))
            return false;
        if (!cfa.ops && cfa.base == entry.cfa.base && cfa.offset == entry.cfa.offset)
            return true;
        address = *start - 1;
    }
    return false;
}
