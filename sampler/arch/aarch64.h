/* 64-bit Arm. */
#pragma once

#include "resolve/image/aarch64_encoding.h"
#include "sampler/arch/arch.h"

enum { A64_CALL_NUMBER = 8, A64_PC = 32, A64_PSTATE, A64_SYSCALL, A64_FIRST_ARGUMENT };

extern const struct arch aarch64_arch;

/* 0, which is no valid instruction, outside the code. */
uint32_t aarch64_instruction_at(const struct code_view *code, uint64_t address);

/* aarch64_flow.c */
bool aarch64_infer_rule(struct decoder *decoder, const struct code_view *code, uint64_t pc,
                        bool is_return, struct rule *rule);
bool aarch64_prove_rule(const struct code_view *code, uint64_t entry, uint64_t pc,
                        struct rule *rule);
struct frame_depth aarch64_frame_depth(struct decoder *decoder, const struct code_view *function);
