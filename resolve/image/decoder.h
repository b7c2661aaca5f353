/* Machine instructions, whatever the processor. A decoder is for one thread at a time. */
#pragma once

#include "base/cleanup.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { INSTRUCTION_SIZE_LIMIT = 15 };

enum instruction_kind {
    INSTRUCTION_PLAIN,
    INSTRUCTION_CALL,
    INSTRUCTION_JUMP,
    INSTRUCTION_CONDITIONAL_JUMP,
    INSTRUCTION_RETURN,
    INSTRUCTION_SYSCALL,
    INSTRUCTION_TRAP,    /* execution does not go on: ud2, hlt, int3 */
    INSTRUCTION_UNKNOWN, /* not decoded; its size is right where the encoding tells, else 1 */
};

struct instruction {
    uint64_t address;
    unsigned size;
    enum instruction_kind kind;
    bool has_target; /* a direct call or jump */
    bool has_slot;   /* a call or jump through a pointer at a fixed address, such as in the GOT */
    uint64_t target, slot;
    char mnemonic[32], operands[160]; /* for x86, in AT&T syntax */
};

struct decoder;

/* From an ELF header's e_machine. NULL for a processor that we cannot decode. */
struct decoder *decoder_create(unsigned elf_machine);
/* Accepts NULL. */
void decoder_destroy(struct decoder *decoder);
DEFINE_DESTROY(decoder)

/* The instruction at `code`, which is loaded at `address`. It always has a size from 1 to `size`,
 * so a linear sweep is a loop that adds it. `size` must not be 0. */
void decoder_decode(struct decoder *decoder, const uint8_t *code, size_t size, uint64_t address,
                    struct instruction *instruction);

/* The pointer that a PLT stub jumps through, or 0. Not for i386, where it depends on a register. */
uint64_t decoder_stub_slot(const struct decoder *decoder, const uint8_t *code, size_t size,
                           uint64_t address);

/* The call that ends at a return address. `code` holds the `size` bytes before that address, of
 * which INSTRUCTION_SIZE_LIMIT are enough. False if no call ends there. Bytes read backwards are
 * ambiguous: where the start of the function is known, decoder_call_in_function is exact. */
bool decoder_call_before(struct decoder *decoder, const uint8_t *code, size_t size,
                         uint64_t return_address, struct instruction *call);
/* The same, where `code` runs from the start of an instruction up to the return address. */
bool decoder_call_in_function(struct decoder *decoder, const uint8_t *code, size_t size,
                              uint64_t return_address, struct instruction *call);
