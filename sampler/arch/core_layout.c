#include "sampler/arch/core_layout.h"

static const struct core_layout layouts[MACHINE_COUNT] = {
    [MACHINE_X86_64] = {.register_slots = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16,
                                           18, 15},
                        .thread_pointer_slot = 21,
                        .tid_offsets = {0x2d0, 0x30}},
    [MACHINE_I386] = {.register_slots = {6, 1, 2, 0, 15, 5, 3, 4, 12, 14, 11},
                      .thread_pointer_slot = -1,
                      .tid_offsets = {0x68, 0x18}},
};

const struct core_layout *arch_core_layout(enum machine machine)
{
    return &layouts[machine];
}
