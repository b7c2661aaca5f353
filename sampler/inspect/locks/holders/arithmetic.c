#include "sampler/inspect/locks/holders/arithmetic.h"

static const struct datum unknown;

static uint64_t sign_bit(unsigned size)
{
    return mask_of_size(size) / 2 + 1;
}

struct datum datum_not(struct datum value)
{
    return (struct datum){~value.number & value.known, value.known, 0};
}

struct datum datum_difference(struct datum left, struct datum right)
{
    return datum_is_known(right) ? datum_plus(left, -right.number) : unknown;
}

struct datum datum_product(struct datum left, struct datum right)
{
    return datum_is_known(left) && datum_is_known(right) ? datum_of(left.number * right.number)
                                                         : unknown;
}

struct datum datum_logic(enum logic logic, struct datum left, struct datum right)
{
    uint64_t a = left.number & left.known, b = right.number & right.known;
    uint64_t known = left.known & right.known;
    return logic == LOGIC_XOR ? (struct datum){(a ^ b) & known, known, 0}
           : logic == LOGIC_OR
               ? (struct datum){a | b, known | a | b, 0}
               : (struct datum){a & b, known | (left.known & ~a) | (right.known & ~b), 0};
}

/* It moves the bits that are set, or those that are unknown, alike. */
static uint64_t shift_bits(enum shift shift, uint64_t word, unsigned bits, unsigned size)
{
    uint64_t mask = mask_of_size(size), vacated = mask & ~(mask >> bits);
    word &= mask;
    if (shift == SHIFT_LEFT)
        return word << bits & mask;
    if (shift == SHIFT_ROTATE && bits)
        return (word >> bits | word << (8 * size - bits)) & mask;
    return word >> bits | (shift == SHIFT_SIGNED && word & sign_bit(size) ? vacated : 0);
}

struct datum datum_shifted(enum shift shift, struct datum value, unsigned bits, unsigned size)
{
    if (!bits)
        return datum_cut(value, size);
    return (struct datum){shift_bits(shift, value.number & value.known, bits, size),
                          ~shift_bits(shift, ~value.known, bits, size), 0};
}

struct datum datum_sign_extended(struct datum value, unsigned size)
{
    unsigned above = 64 - 8 * size;
    return datum_shifted(SHIFT_SIGNED, datum_shifted(SHIFT_LEFT, value, above, 8), above, 8);
}

struct datum datum_either(struct datum left, struct datum right)
{
    if (left.symbol && left.symbol == right.symbol && left.number == right.number)
        return left;
    uint64_t known = left.known & right.known & ~(left.number ^ right.number);
    return (struct datum){left.number & known, known, 0};
}

void cpu_set_flag(struct cpu *cpu, uint32_t flag, bool is_set)
{
    cpu->known_flags |= flag;
    cpu->flags = is_set ? cpu->flags | flag : cpu->flags & ~flag;
}

struct datum cpu_note_result(struct cpu *cpu, struct datum result, unsigned size)
{
    result = datum_cut(result, size);
    cpu->known_flags = 0;
    if (datum_is_known(result) || (result.number & result.known))
        cpu_set_flag(cpu, ZERO, !result.number);
    if (result.known & sign_bit(size))
        cpu_set_flag(cpu, SIGN, result.number & sign_bit(size));
    return result;
}

struct datum cpu_add(struct cpu *cpu, struct datum left, struct datum right, unsigned size,
                     bool subtracts)
{
    right = datum_cut(right, size);
    struct datum result = cpu_note_result(
        cpu, subtracts ? datum_difference(left, right) : datum_sum(left, right), size);
    if (datum_is_known(left) && datum_is_known(right)) {
        uint64_t like_signs =
            subtracts ? left.number ^ right.number : ~(left.number ^ right.number);
        cpu_set_flag(cpu, CARRY,
                     subtracts ? left.number < right.number : result.number < left.number);
        cpu_set_flag(cpu, OVERFLOW, like_signs & (left.number ^ result.number) & sign_bit(size));
    }
    return result;
}

struct datum cpu_logic(struct cpu *cpu, enum logic logic, struct datum left, struct datum right,
                       unsigned size)
{
    struct datum result = cpu_note_result(cpu, datum_logic(logic, left, right), size);
    cpu_set_flag(cpu, CARRY, false);
    cpu_set_flag(cpu, OVERFLOW, false);
    return result;
}

void cpu_forget(struct cpu *cpu, uint32_t general, uint32_t vectors)
{
    for (; general; general &= general - 1)
        cpu->general[__builtin_ctz(general)] = unknown;
    for (; vectors; vectors &= vectors - 1)
        memset(cpu->vectors[__builtin_ctz(vectors)], 0, sizeof cpu->vectors[0]);
}
