/* What reading a binary needs to know about its processor. Another one is one more such table. */
#pragma once

#include "resolve/image/cursor.h"
#include "resolve/image/decoder.h"

#include <capstone/capstone.h>

struct processor {
    cs_arch architecture;
    cs_mode mode;
    cs_opt_value syntax;
    /* Sets the kind, target and slot. */
    void (*classify)(const struct processor *processor, const cs_insn *decoded,
                     struct instruction *instruction);
    /* Sets the size, kind and text of an instruction that capstone misreads or, if `rejected`, does
     * not know. False if there is nothing to say. */
    bool (*supplement)(const struct processor *processor, struct cursor code, bool rejected,
                       struct instruction *instruction);
    /* A quick test that saves decoding: false only if these bytes are surely not one call. */
    bool (*may_be_call)(const struct processor *processor, struct cursor code);
    const uint8_t *call_sizes; /* the likeliest first; ends with 0 */

    /* The GOT slot that a PLT entry jumps through, or 0. */
    uint64_t (*plt_slot)(const struct processor *processor, struct cursor entry, uint64_t address,
                         uint64_t got);
    size_t plt_entry_size;
    /* The bytes that a relocation of this type sets to symbol plus addend; 0 for other types. */
    size_t (*absolute_relocation_size)(uint64_t type);
};

extern const struct processor x86_64_processor, i386_processor, aarch64_processor;

/* NULL for one that we do not know. */
const struct processor *processor_for(unsigned elf_machine);
