/* The aarch64 instructions that compute in general registers, and those that branch. */
#include "sampler/inspect/locks/holders/aarch64_operation.h"

static bool bit(uint32_t word, unsigned number)
{
    return word >> number & 1;
}

static unsigned second_source(uint32_t word)
{
    return a64_bits(word, 16, 5);
}

static uint64_t low_bits(unsigned count)
{
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

/* A run of ones, rotated and repeated. 0 for an encoding that is reserved. */
static uint64_t logical_immediate(uint32_t word, unsigned size)
{
    unsigned code = a64_bits(word, 22, 1) << 6 | a64_bits(~word, 10, 6);
    unsigned period = code ? 1u << (31 - __builtin_clz(code)) : 1;
    unsigned ones = a64_bits(word, 10, 6) % period + 1, turn = a64_bits(word, 16, 6) % period;
    if (ones == period || period > 8 * size)
        return 0;
    uint64_t pattern = low_bits(ones);
    for (; period < 64; period *= 2)
        pattern |= pattern << period;
    return datum_shifted(SHIFT_ROTATE, datum_of(pattern), turn, 8).number;
}

static void set_addition(uint32_t word, struct a64_operation *operation)
{
    operation->opcode = bit(word, 30) ? A64_SUBTRACT : A64_ADD;
    operation->sets_flags = bit(word, 29);
}

/* With an immediate or an extended register, 31 is the stack pointer. */
static void set_addition_to_sp(uint32_t word, struct a64_operation *operation)
{
    set_addition(word, operation);
    operation->left = a64_register_or_sp(a64_source(word));
    if (!operation->sets_flags)
        operation->destination = (uint8_t)a64_destination(word);
}

static void set_logic(uint32_t word, struct a64_operation *operation)
{
    static const enum logic kinds[] = {LOGIC_AND, LOGIC_OR, LOGIC_XOR, LOGIC_AND};
    operation->opcode = A64_LOGIC;
    operation->logic = kinds[a64_bits(word, 29, 2)];
    operation->sets_flags = a64_bits(word, 29, 2) == 3;
    /* A copy keeps a symbol, which an "or" would lose. */
    if (operation->logic == LOGIC_OR && operation->left.place == A64_NUMBER) {
        operation->opcode = A64_MOVE;
        operation->left = operation->right;
        operation->right = a64_number(0);
    }
}

static void decode_wide_move(uint32_t word, struct a64_operation *operation)
{
    enum { MOVN, RESERVED, MOVZ, MOVK };
    unsigned kind = a64_bits(word, 29, 2), position = 16 * a64_bits(word, 21, 2);
    uint64_t number = a64_bits(word, 5, 16);
    if (kind == RESERVED || position >= 8u * operation->size)
        return;
    if (kind == MOVK) {
        operation->opcode = A64_MOVE_FIELD;
        operation->left = a64_number(number);
        operation->right = a64_register(a64_destination(word));
        operation->field.to = (uint8_t)position;
        operation->field.width = 16;
    } else {
        operation->opcode = A64_MOVE;
        operation->left = a64_number(kind == MOVN ? ~(number << position) : number << position);
    }
}

/* Shifts by a constant and extensions are among these. */
static void decode_field_move(uint32_t word, struct a64_operation *operation)
{
    enum { SBFM, BFM, UBFM };
    unsigned kind = a64_bits(word, 29, 2), bits = 8u * operation->size;
    unsigned turn = a64_bits(word, 16, 6), top = a64_bits(word, 10, 6);
    if (kind > UBFM || bit(word, 22) != bit(word, 31) || turn >= bits || top >= bits)
        return;
    operation->opcode = A64_MOVE_FIELD;
    operation->right = kind == BFM ? a64_register(a64_destination(word)) : a64_number(0);
    operation->field.is_signed = kind == SBFM;
    operation->field.from = (uint8_t)(top >= turn ? turn : 0);
    operation->field.to = (uint8_t)(top >= turn ? 0 : bits - turn);
    operation->field.width = (uint8_t)(top + 1 - operation->field.from);
}

static void decode_extraction(uint32_t word, struct a64_operation *operation)
{
    unsigned lowest = a64_bits(word, 10, 6), bits = 8u * operation->size;
    if (word & 0x60200000 || bit(word, 22) != bit(word, 31) || lowest >= bits)
        return;
    operation->opcode = A64_LOGIC;
    operation->logic = LOGIC_OR;
    operation->left.amount = (uint8_t)(bits - lowest);
    if (!lowest)
        operation->left = a64_number(0);
    operation->right = a64_register(second_source(word));
    operation->right.shift = SHIFT_RIGHT;
    operation->right.amount = (uint8_t)lowest;
}

static void decode_with_immediate(uint32_t word, uint64_t pc, struct a64_operation *operation)
{
    enum { PAGE_BITS = 12 };
    uint64_t offset = (uint64_t)a64_signed_bits(word, 5, 19) << 2 | a64_bits(word, 29, 2);
    switch (a64_bits(word, 23, 3)) {
    case 0:
    case 1:
        operation->opcode = A64_MOVE;
        operation->size = 8;
        operation->left =
            a64_number(bit(word, 31) ? ((pc >> PAGE_BITS) + offset) << PAGE_BITS : pc + offset);
        break;
    case 2:
        set_addition_to_sp(word, operation);
        operation->right = a64_number(a64_bits(word, 10, 12) << (bit(word, 22) ? 12 : 0));
        break;
    case 4:
        operation->right = a64_number(logical_immediate(word, operation->size));
        if (operation->right.number)
            set_logic(word, operation);
        if (!operation->sets_flags)
            operation->destination = (uint8_t)a64_destination(word);
        break;
    case 5:
        decode_wide_move(word, operation);
        break;
    case 6:
        decode_field_move(word, operation);
        break;
    case 7:
        decode_extraction(word, operation);
        break;
    default:
        break;
    }
}

static void decode_with_shifted_register(uint32_t word, struct a64_operation *operation)
{
    operation->right.shift = a64_bits(word, 22, 2);
    operation->right.amount = (uint8_t)a64_bits(word, 10, 6);
    operation->right.is_inverted = bit(word, 21);
    if (operation->right.amount >= 8 * operation->size)
        return;
    if (!bit(word, 24))
        set_logic(word, operation);
    else if (operation->right.shift != SHIFT_ROTATE)
        set_addition(word, operation);
}

static void decode_multiplication(uint32_t word, struct a64_operation *operation)
{
    enum { PLAIN, LONG, HIGH, UNSIGNED = 4 };
    unsigned kind = a64_bits(word, 21, 3);
    bool is_wide = operation->size == 8;
    operation->third = a64_register(a64_bits(word, 10, 5));
    if (is_wide && kind % UNSIGNED == LONG) {
        operation->left.size = operation->right.size = 4;
        operation->left.is_signed = operation->right.is_signed = kind == LONG;
    }
    if (kind == PLAIN || operation->left.size == 4)
        operation->opcode = bit(word, 15) ? A64_SUBTRACT_PRODUCT : A64_ADD_PRODUCT;
    else if (is_wide && kind % UNSIGNED == HIGH && !bit(word, 15))
        operation->opcode = A64_FORGET;
}

static void decode_with_registers(uint32_t word, struct a64_operation *operation)
{
    operation->right = a64_register(second_source(word));
    if ((word & 0x1f000000) == 0x0a000000 || (word & 0x1f200000) == 0x0b000000) {
        decode_with_shifted_register(word, operation);
    } else if ((word & 0x1fe00000) == 0x0b200000 && a64_bits(word, 10, 3) <= 4) {
        set_addition_to_sp(word, operation);
        operation->right =
            a64_extended(second_source(word), a64_bits(word, 13, 3), a64_bits(word, 10, 3));
    } else if ((word & 0x3fe00410) == 0x3a400000) { /* ccmp, ccmn */
        set_addition(word, operation);
        operation->destination = A64_NUMBER;
        operation->condition = (uint8_t)a64_bits(word, 12, 4);
        operation->flags_otherwise = (uint8_t)a64_bits(word, 0, 4);
        if (bit(word, 11))
            operation->right = a64_number(second_source(word));
    } else if ((word & 0x3fe00800) == 0x1a800000) { /* csel, csinc, csinv, csneg */
        operation->opcode = A64_SELECT;
        operation->condition = (uint8_t)a64_bits(word, 12, 4);
        operation->right.is_inverted = bit(word, 30);
        operation->increments = bit(word, 10);
    } else if ((word & 0x7fe0f000) == 0x1ac02000) {
        operation->opcode = A64_SHIFT;
        operation->shift = a64_bits(word, 10, 2);
    } else if ((word & 0x7fe0fc00) == 0x1ac00800) {
        operation->opcode = A64_DIVIDE;
    } else if ((word & 0x7f000000) == 0x1b000000) {
        decode_multiplication(word, operation);
    } else if ((word & 0x1fe0fc00) == 0x1a000000 || /* adc, sbc */
               (word & 0x7fe0fc00) == 0x1ac00c00 || /* sdiv */
               (word & 0x7fe0e000) == 0x1ac04000 || /* crc32 */
               (word & 0x7fffe000) == 0x5ac00000 || /* rbit, rev, clz and their kin */
               (word & 0xffff8000) == 0xdac10000) { /* those that sign or check any register */
        operation->opcode = A64_FORGET;
        operation->sets_flags = bit(word, 29);
    }
}

/* Those that sign or check a pointer change it. */
static void decode_hint(uint32_t word, struct a64_operation *operation)
{
    enum { XPACLRI = 7, FIRST_WITH_IP1 = 8, FIRST_WITH_LR = 24, CHKFEAT = 40 };
    unsigned number = a64_bits(word, 5, 7);
    operation->opcode = A64_NOTHING;
    if (number == XPACLRI || number - FIRST_WITH_LR < 8)
        operation->clobbered = UINT32_C(1) << A64_LR;
    else if (number - FIRST_WITH_IP1 < 8)
        operation->clobbered = 1 << A64_IP1;
    else if (number == CHKFEAT)
        operation->clobbered = 1 << A64_IP0;
}

static struct a64_operand relative_target(uint32_t word, uint64_t pc, unsigned lowest,
                                          unsigned count)
{
    return a64_number(pc + (uint64_t)a64_signed_bits(word, lowest, count) * A64_SIZE);
}

static void decode_control(uint32_t word, uint64_t pc, struct a64_operation *operation)
{
    if ((word & 0x7c000000) == 0x14000000) {
        operation->opcode = bit(word, 31) ? A64_CALL : A64_JUMP;
        operation->left = relative_target(word, pc, 0, 26);
    } else if ((word & 0xff000000) == 0x54000000) {
        operation->opcode = A64_BRANCH;
        operation->condition = (uint8_t)a64_bits(word, 0, 4);
        operation->third = relative_target(word, pc, 5, 19);
    } else if ((word & 0x7c000000) == 0x34000000) { /* cbz, tbz and their opposites */
        bool tests_bit = bit(word, 25);
        operation->opcode = A64_TEST_BRANCH;
        operation->condition = A64_EQUAL + bit(word, 24);
        operation->left = a64_register(a64_destination(word));
        operation->right =
            a64_number(tests_bit ? UINT64_C(1) << (32 * bit(word, 31) + a64_bits(word, 19, 5))
                                 : mask_of_size(operation->size));
        operation->third = relative_target(word, pc, 5, tests_bit ? 14 : 19);
    } else if ((word & 0xffdffc1f) == 0xd61f0000) {
        operation->opcode = bit(word, 21) ? A64_CALL : A64_JUMP;
    } else if ((word & 0xfffffc1f) == 0xd65f0000 || (word & 0xfffffbff) == 0xd65f0bff) {
        operation->opcode = A64_RETURN; /* or retaa, or retab */
    } else if (word == A64_SVC) {
        operation->opcode = A64_SYSCALL;
    } else if ((word & 0xffe0001f) == 0xd4200000 || (word & 0xffe0001f) == 0xd4400000) {
        operation->opcode = A64_TRAP; /* brk, hlt */
    } else if (a64_is_hint(word)) {
        decode_hint(word, operation);
    } else if ((word & 0xfffff09f) == 0xd503309f || (word & 0xfffff0ff) == 0xd503305f) {
        operation->opcode = A64_NOTHING; /* barriers, and clrex */
    } else if ((word & 0xfff00000) == 0xd5300000) {
        /* mrs, as of the thread pointer, which no sample has. A random number sets the flags. */
        operation->opcode = A64_FORGET;
        operation->sets_flags = (word & 0xffffffc0) == 0xd53b2400;
    }
}

struct a64_operation a64_decode(uint32_t word, uint64_t pc)
{
    struct a64_operation operation = {
        .opcode = A64_UNKNOWN,
        .next = pc + A64_SIZE,
        .size = bit(word, 31) ? 8 : 4,
        .destination = a64_place(a64_destination(word)),
        .left = a64_register(a64_source(word)),
        .right = a64_number(0),
        .third = a64_number(0),
        .condition = A64_ALWAYS,
    };
    if (word <= UINT16_MAX) /* udf */
        operation.opcode = A64_TRAP;
    else if ((word & 0x1c000000) == 0x10000000)
        decode_with_immediate(word, pc, &operation);
    else if ((word & 0x1c000000) == 0x14000000)
        decode_control(word, pc, &operation);
    else if ((word & 0x0a000000) == 0x08000000)
        a64_decode_memory(word, pc, &operation);
    else if ((word & 0x0e000000) == 0x0a000000)
        decode_with_registers(word, &operation);
    else if ((word & 0x0e000000) == 0x0e000000)
        a64_decode_vector(word, &operation);
    return operation;
}
