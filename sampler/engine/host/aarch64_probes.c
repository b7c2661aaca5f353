#include "sampler/engine/host/probes.h"

#ifdef __aarch64__

#include "base/text.h"
#include "resolve/image/aarch64_encoding.h"

#include <asm/perf_regs.h>
#include <linux/audit.h>

__asm__(".pushsection .text\n"
        ".globl arch_empty_function, arch_empty_function_return\n"
        ".balign 4\n"
        "arch_empty_function: hint 34\n" /* bti c */
        "arch_empty_function_return: ret\n"
        ".popsection");

const bool arch_call_pushes_nothing = true;

enum machine arch_machine_from_audit(uint32_t audit)
{
    return audit == AUDIT_ARCH_AARCH64 ? MACHINE_AARCH64 : MACHINE_UNKNOWN;
}

/* The kernel refuses exclusive accesses, system instructions and branches that check a signed
 * pointer. */
bool arch_prepare_probe(const struct instruction *decoded, const uint8_t *bytes, unsigned word_size,
                        struct probed_instruction *out)
{
    uint32_t word = 0;
    memcpy(&word, bytes, decoded->size);
    *out = (struct probed_instruction){.size = A64_SIZE, .word_size = (uint8_t)word_size};
    memcpy(out->bytes, &word, sizeof word);
    if (a64_is_hint(word))
        return a64_bits(word, 5, 7) == 0 || a64_bits(word, 5, 7) >= 7; /* not wfe and its kin */
    switch (decoded->kind) {
    case INSTRUCTION_PLAIN:
        return (word & 0x3f800000) != 0x08000000 && word >> 24 != 0xd5;
    case INSTRUCTION_CALL:
    case INSTRUCTION_JUMP:
    case INSTRUCTION_CONDITIONAL_JUMP:
    case INSTRUCTION_RETURN:
        return decoded->has_target || !a64_bits(word, 11, 1);
    default:
        return false;
    }
}

bool arch_probe_may_follow(const struct instruction *decoded)
{
    return decoded->kind == INSTRUCTION_PLAIN && !strstr(decoded->operands, "sp");
}

/* perf gives no flags. */
bool arch_can_tell_outcome(const struct instruction *decoded)
{
    return decoded->kind != INSTRUCTION_CONDITIONAL_JUMP;
}

bool arch_branch_is_taken(const struct probed_instruction *instruction, uint64_t flags)
{
    (void)instruction;
    (void)flags;
    return true;
}

bool arch_jump_is_to_register(const struct instruction *jump)
{
    return jump->kind == INSTRUCTION_JUMP && !jump->has_target;
}

/* Tables hold offsets, so the target is the sum of two registers. */
bool arch_jump_is_switch(const struct instruction *recent, size_t count, uint64_t *table)
{
    const struct instruction *jump = &recent[count - 1];
    size_t length = strlen(jump->operands);
    *table = 0;
    for (size_t i = count - 1; arch_jump_is_to_register(jump) && i-- > 0;) {
        const char *operands = recent[i].operands;
        if (text_starts_with(operands, jump->operands) && operands[length] == ',')
            return strcmp(recent[i].mnemonic, "add") == 0 && strrchr(operands, ',') &&
                   !text_starts_with(strrchr(operands, ','), ", #");
    }
    return false;
}

uint64_t arch_probe_register_mask(void)
{
    return UINT64_C(7) << PERF_REG_ARM64_LR;
}

void arch_trap_frame_from_perf(const uint64_t *values, struct trap_frame *frame)
{
    frame->sp = values[1];
    frame->pc = values[2];
    frame->flags = 0;
}

#endif
