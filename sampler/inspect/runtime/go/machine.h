/* What differs by machine in Go's code. */
#pragma once

#include "format/machine.h"

#include <stddef.h>

struct go_machine {
    /* A call leaves the return address in this register, and a function that has a frame saves it
     * at the bottom of that. 0 if a call pushes it. */
    unsigned link_register;
    unsigned call_size, instruction_alignment;
    /* Of the two words that a call into C saves, the goroutine's; the other is its stack's depth.
     */
    unsigned saved_goroutine_word;
    /* Where the direct call in these `call_size` bytes leads; 0 if they are none. */
    uint64_t (*call_target)(const uint8_t *bytes, uint64_t address);
    /* The same for a jump that is the last of `size` bytes, which end at `end`. */
    uint64_t (*final_jump_target)(const uint8_t *bytes, size_t size, uint64_t end);
};

/* NULL where goroutines cannot be read. */
const struct go_machine *go_machine_of(enum machine machine);
