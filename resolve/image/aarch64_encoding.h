/* The fields of the few aarch64 instructions that are read without a decoder. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { A64_SIZE = 4, A64_FP = 29, A64_LR = 30, A64_SP = 31 };

#define A64_SVC UINT32_C(0xd4000001)

static inline uint32_t a64_bits(uint32_t word, unsigned lowest, unsigned count)
{
    return word >> lowest & ((UINT32_C(1) << count) - 1);
}

static inline int64_t a64_signed_bits(uint32_t word, unsigned lowest, unsigned count)
{
    int64_t sign = INT64_C(1) << (count - 1);
    return (a64_bits(word, lowest, count) ^ sign) - sign;
}

static inline unsigned a64_destination(uint32_t word)
{
    return a64_bits(word, 0, 5);
}

static inline unsigned a64_source(uint32_t word)
{
    return a64_bits(word, 5, 5);
}

/* nop, bti, and those that sign or check the link register. */
static inline bool a64_is_hint(uint32_t word)
{
    return (word & 0xfffff01f) == 0xd503201f;
}
