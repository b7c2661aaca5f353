/* The aarch64 instructions that touch memory or leave the straight way. */
#include "sampler/inspect/locks/holders/aarch64_operation.h"

#include <sys/param.h>

enum { WORD = 8, LEAST_POINTER = 64 << 10 };

static const struct datum unknown;

/* A compiler for x86 compares memory in place where it has no other use for the value. Here that
 * cannot be seen, so a word counts as only compared if it is too small to be a pointer. */
static struct datum load_word(const struct a64_operation *operation, const struct memory_bus *bus,
                              struct datum address, unsigned size)
{
    struct datum value = bus->load(bus->context, address, size, false);
    if (operation->memory.is_compared && datum_is_known(value) && value.number < LEAST_POINTER)
        value = bus->load(bus->context, address, size, true);
    if (operation->memory.is_signed)
        value = datum_sign_extended(datum_cut(value, size), size);
    return datum_cut(value, operation->memory.is_signed ? operation->size : size);
}

static void load_register(const struct a64_operation *operation, struct cpu *cpu,
                          const struct memory_bus *bus, struct datum address, unsigned place)
{
    unsigned size = operation->memory.size;
    if (place == A64_UNTRACKED)
        return;
    a64_write(cpu, place, load_word(operation, bus, address, MIN(size, WORD)));
    if (place >= A64_VECTORS)
        a64_write(cpu, place + 1,
                  size > WORD ? load_word(operation, bus, datum_plus(address, WORD), WORD)
                              : datum_of(0));
}

static void store_register(const struct cpu *cpu, const struct memory_bus *bus,
                           struct datum address, unsigned size, unsigned place)
{
    for (unsigned done = 0; done < size; done += WORD) {
        unsigned part = MIN(size - done, WORD);
        struct datum value = a64_read(cpu, place >= A64_VECTORS ? place + done / WORD : place);
        bus->store(bus->context, &(struct memory_write){WRITE_STORE, datum_plus(address, done),
                                                        part, .operand = datum_cut(value, part)});
    }
}

static bool may_read_switch_table(const struct a64_operation *operation, struct datum base,
                                  struct datum offset)
{
    unsigned size = operation->memory.size;
    return operation->opcode == A64_LOAD && operation->memory.places[0] < GENERAL_REGISTERS &&
           datum_is_known(base) && !datum_is_known(offset) && size < WORD &&
           size == 1u << operation->right.amount && operation->memory.indexing == A64_OFFSET &&
           operation->size == WORD;
}

static void transfer(const struct a64_operation *operation, struct cpu *cpu,
                     const struct memory_bus *bus)
{
    unsigned size = operation->memory.size;
    struct datum base = a64_evaluate(cpu, &operation->left, WORD);
    struct datum offset = a64_evaluate(cpu, &operation->right, WORD), sum = datum_sum(base, offset);
    if (may_read_switch_table(operation, base, offset)) {
        a64_write(cpu, operation->memory.places[0],
                  a64_table_entry(base, offset, size, operation->memory.is_signed));
        return;
    }
    struct datum address = operation->memory.indexing == A64_POST_INDEX ? base : sum;
    for (unsigned i = 0; i < operation->memory.count; i++, address = datum_plus(address, size)) {
        if (operation->opcode == A64_LOAD)
            load_register(operation, cpu, bus, address, operation->memory.places[i]);
        else
            store_register(cpu, bus, address, size, operation->memory.places[i]);
    }
    if (operation->memory.indexing != A64_OFFSET)
        a64_write(cpu, operation->left.place, sum);
}

static struct datum new_value(const struct memory_write *write, struct datum old)
{
    switch (write->kind) {
    case WRITE_EXCHANGE:
        return write->operand;
    case WRITE_ADD:
        return datum_sum(old, write->operand);
    case WRITE_COMPARE_EXCHANGE:
        return !datum_is_known(old) || !datum_is_known(write->expected) ? unknown
               : old.number == write->expected.number                   ? write->operand
                                                                        : old;
    default:
        return unknown;
    }
}

/* Returns the old value. */
static struct datum update(const struct memory_bus *bus, const struct memory_write *write)
{
    unsigned size = write->size;
    if (!bus->update) {
        struct datum old = datum_cut(bus->load(bus->context, write->address, size, false), size);
        bus->store(bus->context,
                   &(struct memory_write){WRITE_STORE, write->address, size,
                                          .operand = datum_cut(new_value(write, old), size)});
        return old;
    }
    struct datum old = datum_cut(bus->update(bus->context, write), size);
    return write->kind == WRITE_COMPARE_EXCHANGE && !datum_is_known(old) ? write->expected : old;
}

static void execute_atomic(const struct a64_operation *operation, struct cpu *cpu,
                           const struct memory_bus *bus)
{
    unsigned size = operation->memory.size;
    const struct memory_write write = {operation->memory.kind, a64_read(cpu, operation->left.place),
                                       size,
                                       datum_cut(a64_read(cpu, operation->memory.places[0]), size),
                                       a64_evaluate(cpu, &operation->third, size)};
    a64_write(cpu, operation->destination, update(bus, &write));
    if (operation->sets_flags)
        cpu->known_flags = 0;
}

/* It does the whole atomic, so its store has only to succeed. */
static void load_exclusive(const struct a64_operation *operation, struct cpu *cpu,
                           const struct memory_bus *bus)
{
    struct datum old = datum_cut(unknown, operation->memory.size);
    cpu->settled_store = 0;
    if (operation->sequel_count) {
        const struct memory_write write = a64_exclusive_write(operation, cpu);
        old = update(bus, &write);
        cpu->settled_store = operation->sequel[operation->sequel_count - 1].next;
    }
    a64_write(cpu, operation->destination, old);
}

static void store_exclusive(const struct a64_operation *operation, struct cpu *cpu,
                            const struct memory_bus *bus)
{
    unsigned size = operation->memory.size;
    bool is_settled = cpu->settled_store == operation->next;
    cpu->settled_store = 0;
    if (!is_settled)
        update(bus, &(struct memory_write){WRITE_OTHER, a64_read(cpu, operation->left.place), size,
                                           .operand = datum_cut(unknown, size)});
    a64_write(cpu, operation->destination,
              is_settled ? datum_of(0) : datum_either(datum_of(0), datum_of(1)));
}

static enum answer is_taken(const struct a64_operation *branch, const struct cpu *cpu)
{
    if (branch->opcode == A64_BRANCH)
        return a64_test_condition(cpu, branch->condition);
    struct datum bits =
        datum_logic(LOGIC_AND, a64_read(cpu, branch->left.place), datum_of(branch->right.number));
    if (!bits.number && !datum_is_known(bits))
        return ANSWER_UNKNOWN;
    return !bits.number == (branch->condition == A64_EQUAL) ? ANSWER_YES : ANSWER_NO;
}

static struct step jump(const struct a64_operation *operation, const struct cpu *cpu,
                        const struct memory_bus *bus)
{
    struct datum target = operation->slot
                              ? bus->load(bus->context, datum_of(operation->slot), WORD, false)
                              : a64_evaluate(cpu, &operation->left, WORD);
    return (struct step){STEP_JUMP, ANSWER_YES, target, operation->slot, a64_switch_table(target)};
}

static struct step execute(const void *prepared, struct cpu *cpu, const struct memory_bus *bus)
{
    const struct a64_operation *operation = prepared;
    struct step step = {.kind = STEP_NEXT};
    cpu->pc = operation->next;
    switch (operation->opcode) {
    case A64_UNKNOWN:
        return (struct step){.kind = STEP_UNKNOWN};
    case A64_TRAP:
        return (struct step){.kind = STEP_TRAP};
    case A64_SYSCALL:
        cpu->general[0] = unknown;
        return (struct step){.kind = STEP_SYSCALL};
    case A64_CALL:
        step = (struct step){STEP_CALL, ANSWER_YES,
                             .target = a64_evaluate(cpu, &operation->left, WORD)};
        cpu->general[A64_LR] = datum_of(operation->next);
        return step;
    case A64_RETURN:
        return (struct step){STEP_RETURN, ANSWER_YES, .target = unknown};
    case A64_BRANCH:
    case A64_TEST_BRANCH:
        return (struct step){STEP_BRANCH, is_taken(operation, cpu),
                             .target = datum_of(operation->third.number)};
    case A64_JUMP:
        step = jump(operation, cpu, bus);
        break;
    case A64_LOAD:
    case A64_STORE:
        transfer(operation, cpu, bus);
        break;
    case A64_ATOMIC:
        execute_atomic(operation, cpu, bus);
        break;
    case A64_LOAD_EXCLUSIVE:
        load_exclusive(operation, cpu, bus);
        break;
    case A64_STORE_EXCLUSIVE:
        store_exclusive(operation, cpu, bus);
        break;
    default:
        a64_compute(operation, cpu);
        return (struct step){.kind = operation->opcode == A64_NOTHING ? STEP_NOTHING : STEP_NEXT};
    }
    cpu_forget(cpu, operation->clobbered, operation->clobbered_vectors);
    return step;
}

/* A function keeps only the low words of v8 to v15. */
static void skip_function(struct cpu *cpu)
{
    enum { FIRST_KEPT = 8, KEPT = 8 };
    cpu_forget(cpu, A64_CALLER_SAVED, ~(((UINT32_C(1) << KEPT) - 1) << FIRST_KEPT));
    for (unsigned number = FIRST_KEPT; number < FIRST_KEPT + KEPT; number++)
        cpu->vectors[number][1] = unknown;
    cpu->known_flags = 0;
}

const struct emulator aarch64_emulator = {
    .register_count = GENERAL_REGISTERS,
    .first_arguments = {0, 1, 2},
    .result = 0,
    .exception = 0,
    .selector = 1,
    .syscall_clobbers = 1,
    .call_clobbers = UINT64_C(1) << A64_SP | 1 << A64_LR | 1 << A64_IP0 | 1 << A64_IP1,
    .prepare = a64_prepare,
    .execute = execute,
    .skip_function = skip_function,
};
