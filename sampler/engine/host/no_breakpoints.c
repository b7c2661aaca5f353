/* Where there is no breakpoint engine, function_tracer.c never chooses it. These let it link. */
#include "sampler/engine/host/probes.h"

#if !ARCH_HAS_BREAKPOINTS

#pragma GCC diagnostic ignored "-Wunused-parameter"

const struct breakpoint_kind arch_preferred_breakpoint, arch_plain_breakpoint;

bool arch_read_trap_frame(pid_t tid, struct trap_frame *frame)
{
    return false;
}

bool arch_write_trap_frame(pid_t tid, const struct trap_frame *frame)
{
    return false;
}

bool arch_can_emulate(const struct probed_instruction *instruction)
{
    return false;
}

bool arch_emulate(const struct probed_instruction *instruction, int memory, bool shadow_stack,
                  struct trap_frame *frame)
{
    return false;
}

bool arch_move_instruction(const struct probed_instruction *instruction, uint64_t address,
                           uint64_t slot, uint8_t copy[ARCH_SLOT_SIZE])
{
    return false;
}

#endif
