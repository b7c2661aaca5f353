/* The values of aarch64 operands, and the instructions that touch only registers. */
#include "sampler/inspect/locks/holders/aarch64_operation.h"

enum { WORD = 8, TABLE_ADDRESS_BITS = 48, INDEX_LIMIT = 1023 };

static const struct datum unknown;

/* The symbol of a table's entry. */
union entry_symbol {
    uint64_t symbol;
    struct {
        uint64_t table : TABLE_ADDRESS_BITS;
        uint64_t largest_index : 10; /* INDEX_LIMIT if it is not bounded */
        uint64_t scale : 2;
        uint64_t is_signed : 1;
        uint64_t counts_instructions : 1;
    };
};

struct datum a64_table_entry(struct datum table, struct datum index, unsigned size, bool is_signed)
{
    uint64_t largest = (index.number | ~index.known) / size;
    union entry_symbol entry = {FIRST_RESERVED_SYMBOL};
    if (table.number >> TABLE_ADDRESS_BITS)
        return unknown;
    entry.table = table.number & ((UINT64_C(1) << TABLE_ADDRESS_BITS) - 1);
    entry.largest_index = (largest < INDEX_LIMIT ? largest : INDEX_LIMIT) & INDEX_LIMIT;
    entry.scale = size / 2 & 3;
    entry.is_signed = is_signed;
    return (struct datum){.symbol = entry.symbol};
}

struct switch_table a64_switch_table(struct datum target)
{
    const union entry_symbol entry = {target.symbol};
    if (target.symbol < FIRST_RESERVED_SYMBOL || !target.number)
        return (struct switch_table){0};
    return (struct switch_table){
        .entries = entry.table,
        .base = target.number,
        .count = entry.largest_index == INDEX_LIMIT ? UINT16_MAX : entry.largest_index + 1u,
        .entry_size = 1u << entry.scale,
        .unit = entry.counts_instructions ? A64_SIZE : 1,
        .is_signed = entry.is_signed,
    };
}

/* An entry stays one if it is extended from its own size, and scaled to instructions. */
static bool adjust_table_entry(struct datum *value, const struct a64_operand *operand)
{
    union entry_symbol entry = {value->symbol};
    bool is_extended = operand->size < WORD;
    if (value->symbol < FIRST_RESERVED_SYMBOL || value->number || entry.counts_instructions ||
        (is_extended && operand->size != 1 << entry.scale) || operand->is_inverted ||
        operand->shift != SHIFT_LEFT || (operand->amount != 0 && operand->amount != 2))
        return false;
    if (is_extended)
        entry.is_signed = operand->is_signed;
    entry.counts_instructions = operand->amount != 0;
    value->symbol = entry.symbol;
    return true;
}

struct datum a64_read(const struct cpu *cpu, unsigned place)
{
    if (place >= A64_VECTORS)
        return cpu->vectors[(place - A64_VECTORS) / 2][(place - A64_VECTORS) % 2];
    return place < GENERAL_REGISTERS ? cpu->general[place]
           : place == A64_NUMBER     ? datum_of(0)
                                     : unknown;
}

void a64_write(struct cpu *cpu, unsigned place, struct datum value)
{
    if (place >= A64_VECTORS)
        cpu->vectors[(place - A64_VECTORS) / 2][(place - A64_VECTORS) % 2] = value;
    else if (place < GENERAL_REGISTERS)
        cpu->general[place] = value;
}

struct datum a64_evaluate(const struct cpu *cpu, const struct a64_operand *operand, unsigned size)
{
    struct datum value =
        operand->place == A64_NUMBER ? datum_of(operand->number) : a64_read(cpu, operand->place);
    if (size == WORD && adjust_table_entry(&value, operand))
        return value;
    value = operand->is_signed ? datum_sign_extended(value, operand->size)
                               : datum_cut(value, operand->size);
    value = datum_shifted(operand->shift, value, operand->amount, size);
    return operand->is_inverted ? datum_cut(datum_not(value), size) : value;
}

/* Here, the carry is as the processor has it. */
static bool condition_holds(uint32_t flags, unsigned condition)
{
    bool zero = flags & ZERO, carry = flags & CARRY, sign = flags & SIGN,
         overflow = flags & OVERFLOW;
    const bool tests[] = {
        zero, carry, sign, overflow, carry && !zero, sign == overflow, sign == overflow && !zero};
    return tests[condition / 2] != (condition & 1);
}

enum answer a64_test_condition(const struct cpu *cpu, unsigned condition)
{
    if (condition >= A64_ALWAYS)
        return ANSWER_YES;
    uint32_t known = cpu->flags & cpu->known_flags;
    uint32_t open = (CARRY | ZERO | SIGN | OVERFLOW) & ~cpu->known_flags;
    bool holds = condition_holds(known, condition);
    for (uint32_t some = open; some; some = (some - 1) & open) {
        if (condition_holds(known | some, condition) != holds)
            return ANSWER_UNKNOWN;
    }
    return holds ? ANSWER_YES : ANSWER_NO;
}

static struct datum choose(enum answer takes_first, struct datum first, struct datum second)
{
    return takes_first == ANSWER_UNKNOWN ? datum_either(first, second)
           : takes_first == ANSWER_YES   ? first
                                         : second;
}

static struct datum add_setting_flags(const struct a64_operation *operation, struct cpu *cpu,
                                      struct datum left, struct datum right)
{
    enum answer applies = a64_test_condition(cpu, operation->condition);
    bool subtracts = operation->opcode == A64_SUBTRACT;
    struct datum result = cpu_add(cpu, left, right, operation->size, subtracts);
    if (subtracts)
        cpu->flags ^= CARRY;
    unsigned given = operation->flags_otherwise;
    struct datum flags =
        choose(applies, (struct datum){cpu->flags & cpu->known_flags, cpu->known_flags, 0},
               (struct datum){(given & 8 ? SIGN : 0u) | (given & 4 ? ZERO : 0u) |
                                  (given & 2 ? CARRY : 0u) | (given & 1 ? OVERFLOW : 0u),
                              SIGN | ZERO | CARRY | OVERFLOW, 0});
    cpu->flags = (uint32_t)flags.number;
    cpu->known_flags = (uint32_t)flags.known;
    return result;
}

static struct datum move_field(const struct a64_operation *operation, struct datum from,
                               struct datum into)
{
    unsigned above = 64u - operation->field.width;
    struct datum field = datum_shifted(SHIFT_LEFT, from, above - operation->field.from, WORD);
    field =
        datum_shifted(operation->field.is_signed ? SHIFT_SIGNED : SHIFT_RIGHT, field, above, WORD);
    field = datum_shifted(SHIFT_LEFT, field, operation->field.to, WORD);
    struct datum others = datum_of(~(UINT64_MAX >> above << operation->field.to));
    return datum_logic(LOGIC_OR, field, datum_logic(LOGIC_AND, into, others));
}

static struct datum result_of(const struct a64_operation *operation, struct cpu *cpu,
                              struct datum left, struct datum right)
{
    unsigned size = operation->size;
    switch (operation->opcode) {
    case A64_MOVE_PAIR:
        a64_write(cpu, operation->destination + 1u, right);
        return left;
    case A64_MOVE:
        return left;
    case A64_MOVE_FIELD:
        return move_field(operation, left, right);
    case A64_ADD:
    case A64_SUBTRACT:
        return operation->sets_flags          ? add_setting_flags(operation, cpu, left, right)
               : operation->opcode == A64_ADD ? datum_sum(left, right)
                                              : datum_difference(left, right);
    case A64_LOGIC:
        return operation->sets_flags ? cpu_logic(cpu, operation->logic, left, right, size)
                                     : datum_logic(operation->logic, left, right);
    case A64_SHIFT:
        right = datum_logic(LOGIC_AND, right, datum_of(8 * size - 1));
        return datum_is_known(right)
                   ? datum_shifted(operation->shift, left, (unsigned)right.number, size)
                   : unknown;
    case A64_ADD_PRODUCT:
        return datum_sum(a64_evaluate(cpu, &operation->third, size), datum_product(left, right));
    case A64_SUBTRACT_PRODUCT:
        return datum_difference(a64_evaluate(cpu, &operation->third, size),
                                datum_product(left, right));
    case A64_DIVIDE:
        return datum_is_known(left) && datum_is_known(right)
                   ? datum_of(right.number ? left.number / right.number : 0)
                   : unknown;
    case A64_SELECT:
        return choose(a64_test_condition(cpu, operation->condition), left,
                      operation->increments ? datum_cut(datum_plus(right, 1), size) : right);
    default:
        if (operation->sets_flags)
            cpu->known_flags = 0;
        return unknown;
    }
}

void a64_compute(const struct a64_operation *operation, struct cpu *cpu)
{
    unsigned size = operation->size;
    if (operation->opcode != A64_NOTHING) {
        struct datum result = result_of(operation, cpu, a64_evaluate(cpu, &operation->left, size),
                                        a64_evaluate(cpu, &operation->right, size));
        a64_write(cpu, operation->destination, datum_cut(result, size));
    }
    cpu_forget(cpu, operation->clobbered, operation->clobbered_vectors);
}
