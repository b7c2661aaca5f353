/* x86-64 and i386. */
#pragma once

#include "sampler/arch/arch.h"

extern const struct arch x86_64_arch, i386_arch;

/* x86_flow.c */
bool x86_infer_rule(struct decoder *decoder, const struct code_view *code, uint64_t pc,
                    bool is_return, struct rule *rule);
struct frame_depth x86_frame_depth(struct decoder *decoder, const struct code_view *function);
