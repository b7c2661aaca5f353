#include "format/machine.h"

#include <elf.h>
#include <string.h>

static const struct machine_info machines[MACHINE_COUNT] = {
    [MACHINE_UNKNOWN] = {.name = "unknown", .word_size = 8, .page_size = SMALLEST_PAGE},
    [MACHINE_X86_64] = {.name = "x86_64",
                        .word_size = 8,
                        .elf_machine = EM_X86_64,
                        .page_size = 4096,
                        .register_count = 19,
                        .pc = 16,
                        .sp = 7,
                        .fp = 6,
                        .flags = 17,
                        .syscall_number = 18,
                        .syscall_result = 0,
                        .syscall_arguments = {5, 4, 1, 10, 8, 9},
                        .register_names = {"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
                                           "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
                                           "rip", "eflags", "orig_rax"}},
    [MACHINE_I386] = {.name = "i386",
                      .word_size = 4,
                      .elf_machine = EM_386,
                      .page_size = 4096,
                      .register_count = 11,
                      .pc = 8,
                      .sp = 4,
                      .fp = 5,
                      .flags = 9,
                      .syscall_number = 10,
                      .syscall_result = 0,
                      .syscall_arguments = {3, 1, 2, 6, 7, 5},
                      .register_names = {"eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi",
                                         "eip", "eflags", "oeax"}},
};

const struct machine_info *machine_info(enum machine machine)
{
    return &machines[machine];
}

enum machine machine_from_elf(unsigned elf_machine)
{
    for (enum machine machine = 0; machine < MACHINE_COUNT; machine++) {
        if (machines[machine].elf_machine == elf_machine)
            return machine;
    }
    return MACHINE_UNKNOWN;
}
