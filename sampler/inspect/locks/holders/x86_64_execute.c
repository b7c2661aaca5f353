/* The x86-64 instructions that move data and decide branches. Of any other, it is enough to forget
 * what it writes. */
#include "sampler/inspect/locks/holders/x86_64_operation.h"

enum { WORD = 8 };

static const struct datum unknown;

struct execution {
    const struct operation *operation;
    struct cpu *cpu;
    const struct memory_bus *bus;
};

static struct datum address_of(const struct cpu *cpu, const struct operand *operand)
{
    struct datum address = datum_of(operand->number);
    if (operand->kind != OPERAND_MEMORY || operand->has_unknown_address)
        return unknown;
    if (operand->base != NO_REGISTER)
        address = datum_sum(address, cpu->general[operand->base]);
    if (operand->index == NO_REGISTER)
        return address;
    struct datum index = cpu->general[operand->index];
    return datum_is_known(index) ? datum_plus(address, index.number * operand->scale) : unknown;
}

static struct datum load(const struct execution *run, struct datum address, unsigned size)
{
    enum opcode opcode = run->operation->opcode;
    return run->bus->load(run->bus->context, address, size,
                          opcode == OP_COMPARE || opcode == OP_TEST);
}

static void store(const struct execution *run, struct datum address, unsigned size,
                  struct datum value)
{
    run->bus->store(run->bus->context, &(struct memory_write){WRITE_STORE, address, size,
                                                              .operand = datum_cut(value, size)});
}

static struct datum get(const struct execution *run, const struct operand *operand)
{
    struct datum value;
    switch (operand->kind) {
    case OPERAND_GENERAL:
        value = run->cpu->general[operand->base];
        if (operand->is_high_byte)
            value = (struct datum){value.number >> 8, value.known >> 8, 0};
        return datum_cut(value, operand->size);
    case OPERAND_VECTOR:
        return run->cpu->vectors[operand->base][0];
    case OPERAND_NUMBER:
        return datum_of(operand->number);
    case OPERAND_MEMORY:
        if (operand->size && operand->size <= WORD)
            return load(run, address_of(run->cpu, operand), operand->size);
        break;
    case OPERAND_OTHER:
        break;
    }
    return unknown;
}

static void set_general(struct cpu *cpu, const struct operand *operand, struct datum value)
{
    struct datum *whole = &cpu->general[operand->base];
    value = datum_cut(value, operand->size);
    if (operand->size >= 4) {
        *whole = value;
        return;
    }
    unsigned shift = operand->is_high_byte ? 8 : 0;
    uint64_t mask = mask_of_size(operand->size) << shift;
    *whole = (struct datum){(whole->number & whole->known & ~mask) | value.number << shift,
                            (whole->known & ~mask) | (value.known << shift & mask), 0};
}

/* What is wider than a word gets zeros above the value. */
static void set(const struct execution *run, const struct operand *operand, struct datum value)
{
    if (operand->kind == OPERAND_GENERAL) {
        set_general(run->cpu, operand, value);
    } else if (operand->kind == OPERAND_VECTOR) {
        run->cpu->vectors[operand->base][0] = value;
        run->cpu->vectors[operand->base][1] = datum_of(0);
    } else if (operand->kind == OPERAND_MEMORY && operand->size && operand->size <= WORD) {
        store(run, address_of(run->cpu, operand), operand->size, value);
    }
}

/* A word of a vector, or of memory of any size. */
static struct datum get_lane(const struct execution *run, const struct operand *operand,
                             unsigned lane)
{
    if (operand->kind == OPERAND_MEMORY)
        return load(run, datum_plus(address_of(run->cpu, operand), (uint64_t)lane * WORD), WORD);
    return operand->kind == OPERAND_VECTOR ? run->cpu->vectors[operand->base][lane] : unknown;
}

static void set_lanes(const struct execution *run, const struct operand *operand, struct datum low,
                      struct datum high)
{
    if (operand->kind == OPERAND_VECTOR) {
        run->cpu->vectors[operand->base][0] = low;
        run->cpu->vectors[operand->base][1] = high;
    }
    for (unsigned done = 0; operand->kind == OPERAND_MEMORY && done < operand->size; done += WORD)
        store(run, datum_plus(address_of(run->cpu, operand), done),
              operand->size - done < WORD ? operand->size - done : WORD,
              done == 0      ? low
              : done == WORD ? high
                             : unknown);
}

/* An unknown entry of a table gets a symbol for its largest index. If the table's address is added
 * and the sum is jumped to, that was a switch. */
static struct datum get_signed(const struct execution *run, const struct operand *operand)
{
    if (operand->kind == OPERAND_MEMORY && operand->size == 4 && operand->scale == 4 &&
        operand->index != NO_REGISTER) {
        struct datum index = run->cpu->general[operand->index];
        uint64_t largest = index.number | ~index.known;
        if (!datum_is_known(index))
            return (struct datum){.symbol = FIRST_RESERVED_SYMBOL +
                                            (largest < UINT16_MAX ? largest : UINT16_MAX)};
    }
    return datum_sign_extended(get(run, operand), operand->size);
}

static bool are_one_register(const struct operand *left, const struct operand *right)
{
    return (left->kind == OPERAND_GENERAL || left->kind == OPERAND_VECTOR) &&
           left->kind == right->kind && left->base == right->base &&
           left->is_high_byte == right->is_high_byte;
}

static struct datum shift(struct cpu *cpu, enum opcode opcode, struct datum value,
                          struct datum count, unsigned size)
{
    unsigned bits = (unsigned)count.number & (size == WORD ? 63 : 31);
    if (!datum_is_known(count))
        return cpu_note_result(cpu, unknown, size);
    if (!bits)
        return value;
    /* A narrow value can be shifted by more bits than it has. */
    value = opcode == OP_SHIFT_SIGNED ? datum_sign_extended(value, size) : value;
    enum shift kind = opcode == OP_SHIFT_LEFT    ? SHIFT_LEFT
                      : opcode == OP_SHIFT_RIGHT ? SHIFT_RIGHT
                                                 : SHIFT_SIGNED;
    return cpu_note_result(cpu, datum_shifted(kind, value, bits, WORD), size);
}

/* The destination's new value, from its old one and the source. It sets the flags. */
static struct datum calculate(const struct execution *run, struct datum old, struct datum source)
{
    const struct operand *operands = run->operation->operands;
    enum opcode opcode = run->operation->opcode;
    struct cpu *cpu = run->cpu;
    unsigned size = operands[0].size;
    uint32_t flags = cpu->flags, known_flags = cpu->known_flags;
    switch (opcode) {
    case OP_ADD:
    case OP_EXCHANGE_ADD:
        return cpu_add(cpu, old, source, size, false);
    case OP_SUBTRACT:
    case OP_COMPARE:
        return cpu_add(cpu, old, source, size, true);
    case OP_INCREMENT:
    case OP_DECREMENT:
        old = cpu_add(cpu, old, datum_of(1), size, opcode == OP_DECREMENT);
        cpu->known_flags &= ~(uint32_t)CARRY;
        if (known_flags & CARRY)
            cpu_set_flag(cpu, CARRY, flags & CARRY);
        return old;
    case OP_NEGATE:
        return cpu_add(cpu, datum_of(0), old, size, true);
    case OP_NOT:
        return datum_not(old);
    case OP_XOR:
        if (are_one_register(&operands[0], &operands[1]))
            old = source = datum_of(0);
        return cpu_logic(cpu, LOGIC_XOR, old, source, size);
    case OP_AND:
    case OP_OR:
    case OP_TEST:
        return cpu_logic(cpu, opcode == OP_OR ? LOGIC_OR : LOGIC_AND, old, source, size);
    case OP_MULTIPLY:
        old = run->operation->operand_count == 3 ? get(run, &operands[2]) : old;
        cpu->known_flags = 0;
        return datum_product(old, source);
    case OP_SHIFT_LEFT:
    case OP_SHIFT_RIGHT:
    case OP_SHIFT_SIGNED:
        return shift(cpu, opcode, old, run->operation->operand_count == 1 ? datum_of(1) : source,
                     size);
    default:
        return source;
    }
}

static struct memory_write atomic_write(const struct execution *run, struct datum source)
{
    const struct operand *destination = &run->operation->operands[0];
    struct memory_write write = {WRITE_ADD, address_of(run->cpu, destination), destination->size,
                                 source, datum_cut(run->cpu->general[RAX], destination->size)};
    switch (run->operation->opcode) {
    case OP_ADD:
    case OP_EXCHANGE_ADD:
        break;
    case OP_SUBTRACT:
        write.operand = datum_is_known(source) ? datum_of(-source.number) : unknown;
        break;
    case OP_INCREMENT:
        write.operand = datum_of(1);
        break;
    case OP_DECREMENT:
        write.operand = datum_of(UINT64_MAX);
        break;
    case OP_EXCHANGE:
        write.kind = WRITE_EXCHANGE;
        break;
    case OP_COMPARE_EXCHANGE:
        write.kind = WRITE_COMPARE_EXCHANGE;
        break;
    default:
        write.kind = WRITE_OTHER;
    }
    write.operand = datum_cut(write.operand, write.size);
    return write;
}

static void compare_exchange(const struct execution *run, struct datum old, struct datum source,
                             bool is_written)
{
    const struct operand *destination = &run->operation->operands[0];
    const struct operand accumulator = {OPERAND_GENERAL, destination->size, .base = RAX};
    struct cpu *cpu = run->cpu;
    struct datum expected = get(run, &accumulator);
    cpu_add(cpu, expected, old, destination->size, true);
    if (is_written && (!(cpu->known_flags & ZERO) || cpu->flags & ZERO)) {
        cpu_set_flag(cpu, ZERO, true);
    } else if (!(cpu->known_flags & ZERO) || destination->kind != OPERAND_MEMORY) {
        set(run, destination, unknown);
        cpu->general[destination->kind == OPERAND_GENERAL ? destination->base : RAX] = unknown;
        cpu->general[RAX] = unknown;
    } else if (cpu->flags & ZERO) {
        set(run, destination, source);
    } else {
        set(run, &accumulator, old);
    }
}

static void read_modify_write(const struct execution *run)
{
    const struct operation *operation = run->operation;
    const struct operand *destination = &operation->operands[0];
    enum opcode opcode = operation->opcode;
    struct datum source = get(run, &operation->operands[1]), old;
    bool is_written = operation->is_atomic && run->bus->update;
    if (is_written) {
        struct memory_write write = atomic_write(run, source);
        old = run->bus->update(run->bus->context, &write);
    } else {
        old = get(run, destination);
    }
    if (opcode == OP_COMPARE_EXCHANGE) {
        compare_exchange(run, old, source, is_written);
        return;
    }
    struct datum result = calculate(run, old, source);
    if (!is_written && opcode != OP_COMPARE && opcode != OP_TEST)
        set(run, destination, result);
    if ((opcode == OP_EXCHANGE || opcode == OP_EXCHANGE_ADD) &&
        !are_one_register(destination, &operation->operands[1]))
        set(run, &operation->operands[1], old);
}

static void push(const struct execution *run, struct datum value)
{
    struct datum *sp = &run->cpu->general[RSP];
    *sp = datum_plus(*sp, -(uint64_t)WORD);
    store(run, *sp, WORD, value);
}

static struct datum pop(const struct execution *run)
{
    struct datum top = run->cpu->general[RSP];
    run->cpu->general[RSP] = datum_plus(top, WORD);
    return load(run, top, WORD);
}

static void forget(struct cpu *cpu, uint32_t general, uint32_t vectors)
{
    cpu_forget(cpu, general, vectors);
    cpu->known_flags = 0;
}

static enum answer test_condition(const struct cpu *cpu, unsigned condition)
{
    enum { PARITY = 1 << 2 }; /* never known */
    static const uint32_t tested[] = {
        OVERFLOW, CARRY, ZERO, CARRY | ZERO, SIGN, PARITY, SIGN | OVERFLOW, SIGN | OVERFLOW | ZERO};
    uint32_t wanted = tested[condition / 2], flags = cpu->flags & wanted;
    if ((cpu->known_flags & wanted) != wanted)
        return ANSWER_UNKNOWN;
    bool is_signed = (wanted & SIGN) && (wanted & OVERFLOW);
    bool holds = is_signed ? (flags & ZERO) || !(flags & SIGN) != !(flags & OVERFLOW) : flags != 0;
    return holds != (condition & 1) ? ANSWER_YES : ANSWER_NO;
}

static void execute_unknown(const struct execution *run)
{
    const struct operand *destination = &run->operation->operands[0];
    set_lanes(run, destination, unknown, unknown);
    if (destination->kind == OPERAND_GENERAL)
        run->cpu->general[destination->base] = unknown;
    forget(run->cpu, run->operation->clobbered, run->operation->clobbered_vectors);
}

static struct step transfer(const struct execution *run, enum step_kind kind)
{
    const struct operand *operand = &run->operation->operands[0];
    struct step step = {kind, ANSWER_YES, .target = get(run, operand)};
    if (step.target.symbol >= FIRST_RESERVED_SYMBOL)
        step.table = (struct switch_table){
            .entries = step.target.number,
            .base = step.target.number,
            .count = step.target.symbol - FIRST_RESERVED_SYMBOL + 1,
            .entry_size = sizeof(int32_t),
            .unit = 1,
            .is_signed = true,
        };
    if (operand->kind == OPERAND_MEMORY && operand->base == NO_REGISTER &&
        operand->index == NO_REGISTER)
        step.slot = operand->number;
    if (kind == STEP_BRANCH)
        step.is_taken = test_condition(run->cpu, run->operation->condition);
    if (kind == STEP_CALL)
        push(run, datum_of(run->operation->next));
    return step;
}

static void execute_conditional(const struct execution *run)
{
    const struct operand *operands = run->operation->operands;
    enum answer holds = test_condition(run->cpu, run->operation->condition);
    if (run->operation->opcode == OP_SET_IF)
        set(run, &operands[0],
            holds == ANSWER_UNKNOWN ? (struct datum){0, ~UINT64_C(1), 0}
                                    : datum_of(holds == ANSWER_YES));
    else
        set(run, &operands[0],
            holds == ANSWER_UNKNOWN ? unknown : get(run, &operands[holds == ANSWER_YES]));
}

enum { SYSCALL_CLOBBERS = 1 << RAX | 1 << RCX | 1 << R11 };

static struct step execute(const void *prepared, struct cpu *cpu, const struct memory_bus *bus)
{
    const struct operation *operation = prepared;
    const struct execution execution = {operation, cpu, bus}, *run = &execution;
    const struct operand *destination = &operation->operands[0], *source = &operation->operands[1];
    cpu->pc = operation->next;
    switch (operation->opcode) {
    case OP_NOTHING:
        return (struct step){.kind = STEP_NOTHING};
    case OP_UNKNOWN:
        execute_unknown(run);
        break;
    case OP_SET_FLAGS:
        cpu->known_flags = 0;
        break;
    case OP_TRAP:
        return (struct step){.kind = STEP_TRAP};
    case OP_SYSCALL:
        forget(cpu, SYSCALL_CLOBBERS, 0);
        return (struct step){.kind = STEP_SYSCALL};
    case OP_CALL:
        return transfer(run, STEP_CALL);
    case OP_JUMP:
        return transfer(run, STEP_JUMP);
    case OP_BRANCH:
        return transfer(run, STEP_BRANCH);
    case OP_RETURN:
        return (struct step){STEP_RETURN, ANSWER_YES, .target = pop(run)};
    case OP_MOVE:
        set(run, destination, get(run, source));
        break;
    case OP_MOVE_SIGNED:
        set(run, destination, get_signed(run, source));
        break;
    case OP_MOVE_IF:
    case OP_SET_IF:
        execute_conditional(run);
        break;
    case OP_LOAD_ADDRESS:
        set(run, destination, address_of(cpu, source));
        break;
    case OP_PUSH:
        push(run, get(run, destination));
        break;
    case OP_POP:
        set(run, destination, pop(run));
        break;
    case OP_LEAVE:
        cpu->general[RSP] = cpu->general[RBP];
        cpu->general[RBP] = pop(run);
        break;
    case OP_VECTOR_MOVE:
        if (operation->operand_count == 2)
            set_lanes(run, destination, get_lane(run, source, 0), get_lane(run, source, 1));
        else /* under a mask */
            set_lanes(run, destination, unknown, unknown);
        break;
    case OP_VECTOR_XOR: {
        struct datum result = are_one_register(destination, source) ? datum_of(0) : unknown;
        set_lanes(run, destination, result, result);
        break;
    }
    case OP_VECTOR_JOIN:
        set_lanes(run, destination, get_lane(run, destination, 0), get_lane(run, source, 0));
        break;
    default:
        read_modify_write(run);
    }
    return (struct step){.kind = STEP_NEXT};
}

static void skip_function(struct cpu *cpu)
{
    enum { CALLER_SAVED = 1 << RAX | 1 << RDX | 1 << RCX | 1 << RSI | 1 << RDI | 0xf << 8 };
    forget(cpu, CALLER_SAVED, (1 << X86_REGISTERS) - 1);
    cpu->general[RSP] = datum_plus(cpu->general[RSP], WORD);
}

const struct emulator x86_64_emulator = {
    .register_count = X86_REGISTERS,
    .first_arguments = {RDI, RSI, RDX},
    .result = RAX,
    .exception = RAX,
    .selector = RDX,
    .syscall_clobbers = SYSCALL_CLOBBERS,
    .call_clobbers = 1 << RSP,
    .open_decoder = x86_64_open_decoder,
    .prepare = x86_64_prepare,
    .execute = execute,
    .skip_function = skip_function,
};
