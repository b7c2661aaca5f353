/* Before Armv8.1, an atomic is a load-exclusive, a few instructions and a store-exclusive. This
 * tells which atomic, by what those instructions do with the old value. */
#include "sampler/inspect/locks/holders/aarch64_operation.h"

static const struct datum unknown;

struct reading {
    struct cpu cpu;
    unsigned size;
    uint32_t olds, sums; /* a bit for each register that has the old value; or that plus `amount` */
    struct datum amount, expected;
    bool flags_tell_equality, is_conditional;
};

static uint32_t bit_of(unsigned place)
{
    return place < GENERAL_REGISTERS ? UINT32_C(1) << place : 0;
}

static bool is_old(const struct reading *reading, const struct a64_operation *operation,
                   const struct a64_operand *operand)
{
    return reading->olds & bit_of(operand->place) && !operand->amount && !operand->is_inverted &&
           operand->size >= reading->size && operation->size >= reading->size;
}

/* Whether `right` is a mask that keeps all of the old value. */
static bool keeps_all(const struct reading *reading, const struct a64_operation *operation)
{
    struct datum mask = a64_evaluate(&reading->cpu, &operation->right, sizeof(uint64_t));
    return datum_is(datum_cut(mask, reading->size), mask_of_size(reading->size));
}

static bool is_copy(const struct reading *reading, const struct a64_operation *operation)
{
    if (!is_old(reading, operation, &operation->left))
        return false;
    if (operation->opcode == A64_MOVE_FIELD)
        return !operation->field.from && !operation->field.to &&
               operation->field.width >= 8 * reading->size;
    return operation->opcode == A64_MOVE ||
           (operation->opcode == A64_LOGIC && operation->logic == LOGIC_AND &&
            keeps_all(reading, operation));
}

static void read_computation(struct reading *reading, const struct a64_operation *operation)
{
    bool left = is_old(reading, operation, &operation->left);
    bool right = is_old(reading, operation, &operation->right);
    bool subtracts = operation->opcode == A64_SUBTRACT, copies = is_copy(reading, operation);
    bool is_arithmetic = (subtracts || operation->opcode == A64_ADD) && left != right &&
                         operation->condition == A64_ALWAYS;
    struct datum other =
        a64_evaluate(&reading->cpu, left ? &operation->right : &operation->left, operation->size);
    struct datum negated = datum_difference(datum_of(0), other);
    if (operation->sets_flags && !reading->is_conditional) {
        reading->flags_tell_equality = is_arithmetic || copies;
        reading->expected = copies ? datum_of(0) : subtracts ? other : negated;
    }
    uint32_t written = bit_of(operation->destination), lost = written | operation->clobbered;
    reading->olds = (reading->olds & ~lost) | (copies ? written : 0);
    reading->sums &= ~lost;
    if (written && is_arithmetic && (left || !subtracts)) {
        reading->sums = written;
        reading->amount = subtracts ? negated : other;
    }
    a64_compute(operation, &reading->cpu);
}

/* False unless the way goes on just if the old value is one expected value. */
static bool read_branch(struct reading *reading, const struct a64_operation *branch)
{
    bool is_first = !reading->is_conditional;
    reading->is_conditional = true;
    if (branch->opcode == A64_TEST_BRANCH) {
        reading->flags_tell_equality =
            is_old(reading, branch, &branch->left) && keeps_all(reading, branch);
        reading->expected = datum_of(0);
    }
    return is_first && branch->condition == A64_EQUAL && reading->flags_tell_equality;
}

struct memory_write a64_exclusive_write(const struct a64_operation *load, const struct cpu *cpu)
{
    unsigned size = load->memory.size;
    struct memory_write write = {WRITE_OTHER, a64_read(cpu, load->left.place), size,
                                 .operand = datum_cut(unknown, size)};
    struct reading reading = {*cpu, size, .olds = bit_of(load->destination)};
    a64_write(&reading.cpu, load->destination, datum_cut(unknown, size));
    const struct a64_operation *store = &load->sequel[load->sequel_count - 1];
    for (const struct a64_operation *operation = load->sequel; operation < store; operation++) {
        if (operation->opcode == A64_NOTHING)
            cpu_forget(&reading.cpu, operation->clobbered, 0);
        else if (a64_only_computes(operation))
            read_computation(&reading, operation);
        else if (!read_branch(&reading, operation))
            return write;
    }
    struct datum stored = datum_cut(a64_read(&reading.cpu, store->memory.places[0]), size);
    if (reading.is_conditional)
        return (struct memory_write){WRITE_COMPARE_EXCHANGE, write.address, size, stored,
                                     datum_cut(reading.expected, size)};
    if (reading.sums & bit_of(store->memory.places[0]))
        return (struct memory_write){WRITE_ADD, write.address, size,
                                     .operand = datum_cut(reading.amount, size)};
    if (datum_is_known(stored) || stored.symbol)
        return (struct memory_write){WRITE_EXCHANGE, write.address, size, .operand = stored};
    return write;
}
