#include "sampler/inspect/runtime/go/machine.h"

#include "resolve/image/aarch64_encoding.h"

#include <string.h>

enum { X86_NEAR_SIZE = 5 };

static uint64_t x86_near_target(const uint8_t *bytes, uint8_t opcode, uint64_t address)
{
    int32_t distance;
    memcpy(&distance, bytes + 1, sizeof distance);
    return bytes[0] == opcode ? address + X86_NEAR_SIZE + (uint64_t)(int64_t)distance : 0;
}

static uint64_t x86_call_target(const uint8_t *bytes, uint64_t address)
{
    return x86_near_target(bytes, 0xe8, address);
}

static uint64_t x86_final_jump_target(const uint8_t *bytes, size_t size, uint64_t end)
{
    enum { SHORT_JUMP = 0xeb, SHORT_SIZE = 2, NEAR_JUMP = 0xe9 };
    if (size >= X86_NEAR_SIZE && bytes[size - X86_NEAR_SIZE] == NEAR_JUMP)
        return x86_near_target(bytes + size - X86_NEAR_SIZE, NEAR_JUMP, end - X86_NEAR_SIZE);
    if (size >= SHORT_SIZE && bytes[size - SHORT_SIZE] == SHORT_JUMP)
        return end + (uint64_t)(int64_t)(int8_t)bytes[size - 1];
    return 0;
}

static uint64_t a64_branch_target(const uint8_t *bytes, uint32_t opcode, uint64_t address)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word >> 26 == opcode ? address + (uint64_t)(a64_signed_bits(word, 0, 26) * A64_SIZE) : 0;
}

static uint64_t a64_call_target(const uint8_t *bytes, uint64_t address)
{
    enum { BL = 0x25 };
    return a64_branch_target(bytes, BL, address);
}

static uint64_t a64_final_jump_target(const uint8_t *bytes, size_t size, uint64_t end)
{
    enum { B = 0x05 };
    return size < A64_SIZE ? 0 : a64_branch_target(bytes + size - A64_SIZE, B, end - A64_SIZE);
}

const struct go_machine *go_machine_of(enum machine machine)
{
    static const struct go_machine machines[MACHINE_COUNT] = {
        [MACHINE_X86_64] = {.call_size = X86_NEAR_SIZE,
                            .instruction_alignment = 1,
                            .saved_goroutine_word = 1,
                            .call_target = x86_call_target,
                            .final_jump_target = x86_final_jump_target},
        [MACHINE_AARCH64] = {.link_register = A64_LR,
                             .call_size = A64_SIZE,
                             .instruction_alignment = A64_SIZE,
                             .saved_goroutine_word = 0,
                             .call_target = a64_call_target,
                             .final_jump_target = a64_final_jump_target},
    };
    return machines[machine].call_size ? &machines[machine] : NULL;
}
