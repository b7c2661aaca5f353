/* Where a machine's core files keep a thread's registers. */
#pragma once

#include "format/machine.h"

struct core_layout {
    /* The place of each register among the words of NT_PRSTATUS's pr_reg. */
    uint8_t register_slots[REGISTER_LIMIT];
    unsigned register_count; /* those after them are not in a core */
    int thread_pointer_slot; /* -1 if it is not among them */
    /* How far past the thread pointer glibc and musl keep the thread's id; 0 where that depends on
     * their version. */
    unsigned tid_offsets[2];
};

const struct core_layout *arch_core_layout(enum machine machine);
