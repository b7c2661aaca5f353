/* Results and flags, as far as their operands are known. Sizes are in bytes. */
#pragma once

#include "sampler/inspect/locks/holders/x86_64_operation.h"

/* As in the flags register. */
enum { CARRY = 1, ZERO = 1 << 6, SIGN = 1 << 7, OVERFLOW = 1 << 11 };

struct datum x86_sign_extended(struct datum value, unsigned size);
void x86_set_flag(struct cpu *cpu, uint32_t flag, bool is_set);
struct datum x86_add(struct cpu *cpu, struct datum left, struct datum right, unsigned size,
                     bool subtracts);
struct datum x86_logic(struct cpu *cpu, enum opcode opcode, struct datum left, struct datum right,
                       unsigned size);
struct datum x86_shift(struct cpu *cpu, enum opcode opcode, struct datum value, struct datum count,
                       unsigned size);
enum answer x86_test_condition(const struct cpu *cpu, unsigned condition);
