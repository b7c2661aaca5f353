#include "sampler/arch/core_layout.h"

static const struct core_layout layouts[MACHINE_COUNT] = {
    [MACHINE_X86_64] = {.register_slots = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16,
                                           18, 15},
                        .register_count = 19,
                        .thread_pointer_slot = 21,
                        .tid_offsets = {0x2d0, 0x30}},
    [MACHINE_I386] = {.register_slots = {6, 1, 2, 0, 15, 5, 3, 4, 12, 14, 11},
                      .register_count = 11,
                      .thread_pointer_slot = -1,
                      .tid_offsets = {0x68, 0x18}},
    [MACHINE_AARCH64] = {.register_slots = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11,
                                            12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23,
                                            24, 25, 26, 27, 28, 29, 30, 31, 32, 33},
                         .register_count = 34,
                         .thread_pointer_slot = -1},
};

const struct core_layout *arch_core_layout(enum machine machine)
{
    return &layouts[machine];
}
