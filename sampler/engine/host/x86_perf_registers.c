#include "sampler/engine/host/perf_registers.h"

#ifdef __x86_64__

#include "base/array.h"

#include <asm/perf_regs.h>
#include <linux/perf_event.h>

/* DWARF numbers, in perf's order: ax bx cx dx si di bp sp ip flags, then r8 to r15. */
static const uint8_t x86_64_numbers[] = {0,  3, 2, 1,  4,  5,  6,  7,  16,
                                         17, 8, 9, 10, 11, 12, 13, 14, 15};
static const uint8_t i386_numbers[] = {0, 3, 1, 2, 6, 7, 5, 4, 8, 9};

uint64_t arch_perf_register_mask(void)
{
    return ((UINT64_C(2) << PERF_REG_X86_FLAGS) - 1) | UINT64_C(0xff) << PERF_REG_X86_R8;
}

enum machine arch_perf_registers(uint64_t abi, const uint64_t *values, struct registers *registers)
{
    if (abi == PERF_SAMPLE_REGS_ABI_32) {
        for (size_t i = 0; i < COUNT_OF(i386_numbers); i++)
            registers_set(registers, i386_numbers[i], (uint32_t)values[i]);
        return MACHINE_I386;
    }
    for (size_t i = 0; i < COUNT_OF(x86_64_numbers); i++)
        registers_set(registers, x86_64_numbers[i], values[i]);
    return MACHINE_X86_64;
}

#endif
