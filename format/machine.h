/* The processors that a recording can come from, and their registers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum machine { MACHINE_UNKNOWN, MACHINE_X86_64, MACHINE_I386, MACHINE_AARCH64, MACHINE_COUNT };

/* No machine has smaller pages, so a block of this size is mapped as a whole or not at all. */
enum { SMALLEST_PAGE = 4096, LARGEST_PAGE = 64 << 10 };

enum { REGISTER_LIMIT = 36, SYSCALL_ARGUMENT_COUNT = 6, NO_SYSCALL = -1 };

/* Indexed by DWARF register number. Flags and the syscall number follow the general registers, and
 * then the syscall's first argument where the result takes its register. */
struct registers {
    uint64_t known; /* a bit for each register */
    uint64_t value[REGISTER_LIMIT];
};

struct machine_info {
    const char *name;
    unsigned word_size;
    unsigned elf_machine; /* as in an ELF header */
    unsigned page_size;   /* where a kernel can choose: that of this host, or else the smallest */
    unsigned register_count;
    unsigned pc, sp, fp, flags;
    unsigned syscall_number, syscall_result, syscall_arguments[SYSCALL_ARGUMENT_COUNT];
    const char *register_names[REGISTER_LIMIT];
};

/* MACHINE_UNKNOWN has no registers. */
const struct machine_info *machine_info(enum machine machine);
/* From an ELF header's e_machine. */
enum machine machine_from_elf(unsigned elf_machine);

static inline bool registers_has(const struct registers *registers, unsigned number)
{
    return number < REGISTER_LIMIT && (registers->known >> number & 1);
}

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
    registers->known |= UINT64_C(1) << number;
    registers->value[number] = value;
}
