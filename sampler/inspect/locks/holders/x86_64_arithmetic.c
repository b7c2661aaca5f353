#include "sampler/inspect/locks/holders/x86_64_arithmetic.h"

static const struct datum unknown;

static uint64_t sign_bit(unsigned size)
{
    return mask_of_size(size) / 2 + 1;
}

struct datum x86_sign_extended(struct datum value, unsigned size)
{
    if (!datum_is_known(value))
        return unknown;
    return datum_of(value.number & sign_bit(size) ? value.number | ~mask_of_size(size)
                                                  : value.number);
}

void x86_set_flag(struct cpu *cpu, uint32_t flag, bool is_set)
{
    cpu->known_flags |= flag;
    cpu->flags = is_set ? cpu->flags | flag : cpu->flags & ~flag;
}

/* Sets the zero and sign flags, as far as the result tells them, and forgets the others. */
static struct datum with_flags(struct cpu *cpu, struct datum result, unsigned size)
{
    result = datum_cut(result, size);
    cpu->known_flags = 0;
    if (datum_is_known(result) || (result.number & result.known))
        x86_set_flag(cpu, ZERO, !result.number);
    if (result.known & sign_bit(size))
        x86_set_flag(cpu, SIGN, result.number & sign_bit(size));
    return result;
}

struct datum x86_add(struct cpu *cpu, struct datum left, struct datum right, unsigned size,
                     bool subtracts)
{
    right = datum_cut(right, size);
    struct datum result = !subtracts              ? datum_sum(left, right)
                          : datum_is_known(right) ? datum_plus(left, -right.number)
                                                  : unknown;
    result = with_flags(cpu, result, size);
    if (datum_is_known(left) && datum_is_known(right)) {
        uint64_t like_signs =
            subtracts ? left.number ^ right.number : ~(left.number ^ right.number);
        x86_set_flag(cpu, CARRY,
                     subtracts ? left.number < right.number : result.number < left.number);
        x86_set_flag(cpu, OVERFLOW, like_signs & (left.number ^ result.number) & sign_bit(size));
    }
    return result;
}

struct datum x86_logic(struct cpu *cpu, enum opcode opcode, struct datum left, struct datum right,
                       unsigned size)
{
    uint64_t a = left.number & left.known, b = right.number & right.known;
    uint64_t known = left.known & right.known;
    struct datum result =
        opcode == OP_XOR ? (struct datum){(a ^ b) & known, known, 0}
        : opcode == OP_OR
            ? (struct datum){a | b, known | a | b, 0}
            : (struct datum){a & b, known | (left.known & ~a) | (right.known & ~b), 0};
    result = with_flags(cpu, result, size);
    x86_set_flag(cpu, CARRY, false);
    x86_set_flag(cpu, OVERFLOW, false);
    return result;
}

struct datum x86_shift(struct cpu *cpu, enum opcode opcode, struct datum value, struct datum count,
                       unsigned size)
{
    unsigned bits = (unsigned)count.number & (size == sizeof(uint64_t) ? 63 : 31);
    if (datum_is_known(count) && !bits)
        return value;
    if (!datum_is_known(count) || !datum_is_known(value))
        return with_flags(cpu, unknown, size);
    uint64_t number = opcode == OP_SHIFT_LEFT ? value.number << bits
                      : opcode == OP_SHIFT_RIGHT
                          ? value.number >> bits
                          : (uint64_t)((int64_t)x86_sign_extended(value, size).number >> bits);
    return with_flags(cpu, datum_of(number), size);
}

enum answer x86_test_condition(const struct cpu *cpu, unsigned condition)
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
