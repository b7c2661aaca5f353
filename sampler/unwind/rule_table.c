#include "sampler/unwind/rule_table.h"

#include "base/intern.h"
#include "base/text.h"
#include "sampler/unwind/dwarf_rules.h"
#include "sampler/unwind/go_rules.h"
#include "sampler/unwind/libunwind_step.h"
#include "sampler/unwind/link_rules.h"

enum {
    SITE_LIMIT = 1 << 17,
    FUNCTION_SIZE_LIMIT = 1 << 18,
    ENTRY_CODE_SIZE = 80, /* an entry point makes its last call within this */
};

struct site {
    uint64_t address;
    const struct rule *rules[2]; /* by is_return */
    const struct function_frame *frame;
    const struct extent *extent;
    struct call_site call;
    bool knows_call;
};

struct rule_table {
    struct image *image;
    enum machine machine;
    struct dwarf_rules dwarf;
    struct go_table go;
    bool has_go;
    struct decoder *decoder;
    struct libunwind_state *libunwind;
    uint64_t walk;

    struct interner addresses, distinct_rules;
    ARRAY(struct site *) sites; /* by the address's id */
    struct arena storage;
    struct site *last_site; /* a frame asks about its address several times */
};

static void forget_sites(struct rule_table *table)
{
    interner_deinit(&table->addresses);
    interner_deinit(&table->distinct_rules);
    arena_deinit(&table->storage);
    ARRAY_DEINIT(&table->sites);
    table->addresses = table->distinct_rules = (struct interner){0};
    table->storage = (struct arena){0};
    table->last_site = NULL;
}

static void rule_table_destroy(struct rule_table *table)
{
    forget_sites(table);
    dwarf_rules_deinit(&table->dwarf);
    decoder_destroy(table->decoder);
    libunwind_state_destroy(table->libunwind);
    free(table);
}

struct rule_table *rule_table_of(struct module *module, uint64_t walk)
{
    struct rule_table *table = module->rules;
    if (!table) {
        table = module->rules = mem_zalloc(1, sizeof *table);
        module->destroy_rules = rule_table_destroy;
        table->image = module->image;
        table->machine = machine_from_elf(image_info(module->image)->elf_machine);
        table->decoder = decoder_create(image_info(module->image)->elf_machine);
        table->has_go = go_table_open(module->image, &table->go);
    }
    if (table->walk != walk && table->sites.count > SITE_LIMIT)
        forget_sites(table);
    table->walk = walk;
    return table;
}

struct libunwind_state **rule_table_libunwind(struct rule_table *table)
{
    return &table->libunwind;
}

static struct site *site_at(struct rule_table *table, uint64_t address)
{
    if (table->last_site && table->last_site->address == address)
        return table->last_site;
    bool added;
    uint32_t id = intern(&table->addresses, &address, sizeof address, &added);
    if (added)
        ARRAY_PUSH(&table->sites, arena_copy(&table->storage, &(struct site){.address = address},
                                             sizeof(struct site)));
    return table->last_site = table->sites.items[id];
}

/* The whole segment. */
static bool code_around(const struct rule_table *table, uint64_t address, struct code_view *code)
{
    const struct image_segment *segment = image_segment_at(table->image, address);
    if (!segment || !table->decoder)
        return false;
    *code = (struct code_view){.machine = table->machine, .address = segment->address};
    code->bytes = image_bytes_at(table->image, segment->address, &code->size);
    return code->bytes && address - segment->address < code->size;
}

static struct call_site operand_of(const struct instruction *instruction)
{
    return (struct call_site){true, instruction->has_target, instruction->has_slot,
                              instruction->has_target ? instruction->target : instruction->slot};
}

const struct call_site *rule_table_call_before(struct rule_table *table, uint64_t address)
{
    struct site *site = site_at(table, address);
    struct code_view code;
    if (!site->knows_call && code_around(table, address - 1, &code)) {
        size_t offset = address - code.address;
        size_t size = offset < INSTRUCTION_SIZE_LIMIT ? offset : INSTRUCTION_SIZE_LIMIT;
        struct instruction call;
        /* Any byte that looks like the opcode makes a call, but seldom one that lands in code. */
        if (decoder_call_before(table->decoder, code.bytes + offset - size, size, address, &call) &&
            (!call.has_target || image_segment_at(table->image, call.target)))
            site->call = operand_of(&call);
    }
    site->knows_call = true;
    return &site->call;
}

static bool find_in_tables(struct rule_table *table, uint64_t address, bool is_return,
                           struct rule *rule)
{
    /* A call can be the last instruction of its function. */
    uint64_t inside = address - is_return;
    return dwarf_rules_from_eh_frame(&table->dwarf, table->image, inside, rule) ||
           (table->has_go && go_rule_at(&table->go, table->machine, inside, is_return, rule)) ||
           dwarf_rules_from_debug_frame(&table->dwarf, table->image, inside, rule);
}

static bool is_entry_code(const struct rule_table *table, uint64_t address)
{
    uint64_t entry = image_info(table->image)->entry;
    return entry && address - entry < ENTRY_CODE_SIZE;
}

/* 0 unless the code around the address starts with no frame, as a part that was split off does not.
 */
static uint64_t entry_before(struct rule_table *table, uint64_t address)
{
    uint64_t start;
    struct rule rule;
    return dwarf_rules_function_start(&table->dwarf, table->image, address, &start) &&
                   find_in_tables(table, start, false, &rule) &&
                   link_rule_is_of_entry(table->machine, &rule)
               ? start
               : 0;
}

static void correct_by_code(struct rule_table *table, const struct code_view *code,
                            uint64_t address, bool is_return, struct rule *rule)
{
    const struct arch *arch = arch_of(code->machine);
    struct rule proved;
    if (!arch->prove_rule || rule->kind != RULE_TABLE || rule->cfa.ops || table->has_go)
        return;
    /* The lazy binder's rules start after its first instruction, which is a landing pad. */
    struct rule next;
    if (!is_return && link_rule_is_of_entry(code->machine, rule) &&
        find_in_tables(table, address + sizeof(uint32_t), false, &next) &&
        next.cfa.offset == rule->cfa.offset && link_rule_cover_slot(code->machine, &next)) {
        *rule = next;
        return;
    }
    bool was_jumped_to = link_rule_cover_slot(code->machine, rule);
    if (!is_return &&
        arch->prove_rule(code, was_jumped_to ? 0 : entry_before(table, address), address,
                         &proved) &&
        link_rule_refutes(code->machine, &proved, rule))
        *rule = proved;
}

static void work_out_rule(struct rule_table *table, uint64_t address, bool is_return,
                          struct rule *rule)
{
    struct code_view code;
    bool was_called;
    if (!code_around(table, address - is_return, &code)) {
        *rule = (struct rule){.kind = RULE_NONE};
        return;
    }
    if (is_return && arch_of(code.machine)->is_stack_base(&code, address, &was_called)) {
        *rule = (struct rule){.kind = RULE_OUTERMOST, .flags = was_called ? 0 : RULE_IS_TRAMPOLINE};
        return;
    }
    bool is_in_tables = find_in_tables(table, address, is_return, rule);
    if (is_in_tables && (rule->flags & RULE_IS_TRAMPOLINE))
        return;
    if (is_in_tables)
        correct_by_code(table, &code, address, is_return, rule);
    /* The byte before a trampoline with no rules of its own may belong to another function. */
    if (arch_of(code.machine)->signal_return_rule(&code, address, is_return, rule) || is_in_tables)
        return;
    if (is_entry_code(table, address - is_return) &&
        (is_return || address == image_info(table->image)->entry))
        *rule = (struct rule){.kind = RULE_OUTERMOST};
    else if (!arch_of(code.machine)->infer_rule(table->decoder, &code, address, is_return, rule))
        *rule = (struct rule){.kind = RULE_NONE};
}

const struct rule *rule_table_rule(struct rule_table *table, uint64_t address, bool is_return)
{
    struct site *site = site_at(table, address);
    if (!site->rules[is_return]) {
        struct rule rule;
        work_out_rule(table, address, is_return, &rule);
        uint32_t id = intern(&table->distinct_rules, &rule, rule_size(&rule), NULL);
        site->rules[is_return] = table->distinct_rules.entries.items[id].bytes;
    }
    return site->rules[is_return];
}

bool rule_table_infer(struct rule_table *table, uint64_t address, struct rule *rule)
{
    struct code_view code;
    return code_around(table, address, &code) &&
           arch_of(code.machine)->infer_rule(table->decoder, &code, address, false, rule);
}

const struct function_frame *rule_table_frame(struct rule_table *table, uint64_t address,
                                              bool is_return)
{
    struct site *site = site_at(table, address);
    if (site->frame)
        return site->frame;
    struct function_frame frame = {0};
    frame.has_start =
        dwarf_rules_function_start(&table->dwarf, table->image, address - is_return, &frame.start);
    struct code_view code = {.machine = table->machine, .address = frame.start};
    if (frame.has_start && table->decoder)
        code.bytes = image_bytes_at(table->image, frame.start, &code.size);
    if (code.bytes && address - frame.start <= code.size &&
        address - frame.start <= FUNCTION_SIZE_LIMIT) {
        code.size = address - frame.start;
        frame.depth = arch_of(code.machine)->frame_depth(table->decoder, &code);
    }
    return site->frame = arena_copy(&table->storage, &frame, sizeof frame);
}

const struct extent *rule_table_extent(struct rule_table *table, uint64_t entry)
{
    struct site *site = site_at(table, entry);
    if (!site->extent)
        site->extent = extent_find(table->image, table->decoder, entry, &table->storage);
    return site->extent;
}

bool rule_table_is_planted(struct rule_table *table, uint64_t address)
{
    uint64_t start, end;
    if (image_function_bounds(table->image, address, &start, &end))
        return start == address;
    enum rule_kind kind = rule_table_rule(table, address, true)->kind;
    return kind == RULE_NONE || kind == RULE_INFERRED;
}

bool rule_table_forwards(struct rule_table *table, uint64_t address, struct call_site *jump)
{
    struct instruction instruction;
    do {
        size_t size;
        const uint8_t *bytes = image_bytes_at(table->image, address, &size);
        if (!bytes || !size || !table->decoder)
            return false;
        uint64_t slot = table->machine == MACHINE_AARCH64
                            ? decoder_stub_slot(table->decoder, bytes, size, address)
                            : 0;
        if (slot) {
            *jump = (struct call_site){.exists = true, .has_slot = true, .operand = slot};
            return true;
        }
        decoder_decode(table->decoder, bytes, size, address, &instruction);
        address += instruction.size;
    } while (text_starts_with(instruction.mnemonic, "endbr"));
    *jump = operand_of(&instruction);
    return instruction.kind == INSTRUCTION_JUMP;
}
