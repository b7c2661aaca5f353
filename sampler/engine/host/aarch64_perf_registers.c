#include "sampler/engine/host/perf_registers.h"

#ifdef __aarch64__

#include <asm/perf_regs.h>
#include <linux/perf_event.h>

uint64_t arch_perf_register_mask(void)
{
    return (UINT64_C(2) << PERF_REG_ARM64_PC) - 1;
}

/* perf's order is DWARF's. */
enum machine arch_perf_registers(uint64_t abi, const uint64_t *values, struct registers *registers)
{
    if (abi == PERF_SAMPLE_REGS_ABI_32)
        return MACHINE_UNKNOWN;
    for (unsigned number = 0; number <= PERF_REG_ARM64_PC; number++)
        registers_set(registers, number, values[number]);
    return MACHINE_AARCH64;
}

#endif
