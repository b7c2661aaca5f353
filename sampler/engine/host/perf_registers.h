/* The user registers in a perf sample, on the processor that psample runs on. */
#pragma once

#include "format/machine.h"

/* For sample_regs_user. */
uint64_t arch_perf_register_mask(void);

/* `abi` is a PERF_SAMPLE_REGS_ABI value, and `values` has one for each bit of the mask. */
enum machine arch_perf_registers(uint64_t abi, const uint64_t *values, struct registers *registers);
