/* The registers as the kernel saves them at a syscall, in its struct pt_regs. */
#pragma once

#include "format/machine.h"

#include <stddef.h>

struct saved_layout {
    enum machine machine; /* MACHINE_UNKNOWN for a mode that psample does not know */
    size_t word_count;
    uint8_t places[REGISTER_LIMIT]; /* the word of each of the machine's registers */
};

/* For this processor's own mode, or for its 32-bit one. */
const struct saved_layout *arch_saved_layout(bool is_compat);
