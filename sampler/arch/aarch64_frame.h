/* What aarch64 instructions do to the stack pointer, the frame pointer and the link register. */
#pragma once

#include "sampler/arch/aarch64.h"

/* The first value of a register plus an offset; or else what memory first held there. */
struct frame_value {
    uint8_t origin; /* 0 when unknown */
    bool is_loaded;
    int64_t offset;
};

struct frame_state {
    struct frame_value fp, lr, sp;
    struct {
        struct frame_value address, value;
    } stored[2]; /* the last store of the frame pointer, and of the link register */
};

#define FIRST_FRAME_STATE \
    ((struct frame_state){.fp.origin = A64_FP, .lr.origin = A64_LR, .sp.origin = A64_SP})

/* Whether it is a known distance from the first value of that register. */
static inline bool frame_value_is_from(struct frame_value value, unsigned origin)
{
    return value.origin == origin && !value.is_loaded;
}

/* For an instruction that is no branch. */
void frame_state_execute(struct frame_state *state, uint32_t word);
