#include "format/machine.h"

#include <elf.h>
#include <string.h>
#include <unistd.h>

static struct machine_info machines[MACHINE_COUNT] = {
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
    [MACHINE_AARCH64] = {.name = "aarch64",
                         .word_size = 8,
                         .elf_machine = EM_AARCH64,
                         .page_size = SMALLEST_PAGE,
                         .register_count = 36,
                         .pc = 32,
                         .sp = 31,
                         .fp = 29,
                         .flags = 33,
                         .syscall_number = 34,
                         .syscall_result = 0,
                         .syscall_arguments = {35, 1, 2, 3, 4, 5},
                         .register_names = {"x0",  "x1",  "x2",  "x3",     "x4",        "x5",
                                            "x6",  "x7",  "x8",  "x9",     "x10",       "x11",
                                            "x12", "x13", "x14", "x15",    "x16",       "x17",
                                            "x18", "x19", "x20", "x21",    "x22",       "x23",
                                            "x24", "x25", "x26", "x27",    "x28",       "x29",
                                            "x30", "sp",  "pc",  "pstate", "syscallno", "orig_x0"}},
};

#ifdef __aarch64__
__attribute__((constructor)) static void learn_page_size(void)
{
    machines[MACHINE_AARCH64].page_size = (unsigned)getpagesize();
}
#endif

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
