/* Results and flags, as far as their operands are known. Sizes are in bytes. */
#pragma once

#include "sampler/inspect/locks/holders/emulator.h"

/* As in the flags register of x86. After a subtraction, the carry is the borrow. */
enum { CARRY = 1, ZERO = 1 << 6, SIGN = 1 << 7, OVERFLOW = 1 << 11 };

enum logic { LOGIC_AND, LOGIC_OR, LOGIC_XOR };
enum shift { SHIFT_LEFT, SHIFT_RIGHT, SHIFT_SIGNED, SHIFT_ROTATE };

struct datum datum_not(struct datum value);
struct datum datum_difference(struct datum left, struct datum right);
struct datum datum_product(struct datum left, struct datum right);
struct datum datum_logic(enum logic logic, struct datum left, struct datum right);
/* By fewer bits than the size has. */
struct datum datum_shifted(enum shift shift, struct datum value, unsigned bits, unsigned size);
struct datum datum_sign_extended(struct datum value, unsigned size);
/* What is known of a value that is one of the two. */
struct datum datum_either(struct datum left, struct datum right);

void cpu_set_flag(struct cpu *cpu, uint32_t flag, bool is_set);
/* These return the result, cut to the size. The first sets the zero and sign flags, as far as the
 * result tells them, and forgets the others. */
struct datum cpu_note_result(struct cpu *cpu, struct datum result, unsigned size);
struct datum cpu_add(struct cpu *cpu, struct datum left, struct datum right, unsigned size,
                     bool subtracts);
struct datum cpu_logic(struct cpu *cpu, enum logic logic, struct datum left, struct datum right,
                       unsigned size);
/* The registers that have a bit in each mask. */
void cpu_forget(struct cpu *cpu, uint32_t general, uint32_t vectors);
