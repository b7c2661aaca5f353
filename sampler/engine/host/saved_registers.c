#include "sampler/engine/host/saved_registers.h"

#ifdef __x86_64__
enum { R15, R14, R13, R12, BP, BX, R11, R10, R9, R8, AX, CX, DX, SI, DI, ORIG_AX, IP };
enum { FLAGS = IP + 2, SP, WORD_COUNT };

static const struct saved_layout layouts[] = {
    {MACHINE_X86_64,
     WORD_COUNT,
     {AX, DX, CX, BX, SI, DI, BP, SP, R8, R9, R10, R11, R12, R13, R14, R15, IP, FLAGS, ORIG_AX}},
    {MACHINE_I386, WORD_COUNT, {AX, CX, DX, BX, SP, BP, SI, DI, IP, FLAGS, ORIG_AX}},
};
#else
enum { SP = 31, PC, PSTATE, ORIG_X0, SYSCALL_NUMBER, WORD_COUNT };

static const struct saved_layout layouts[] = {
    {MACHINE_AARCH64, WORD_COUNT, {0,      1,  2,  3,  4,  5,      6,
                                   7,      8,  9,  10, 11, 12,     13,
                                   14,     15, 16, 17, 18, 19,     20,
                                   21,     22, 23, 24, 25, 26,     27,
                                   28,     29, 30, SP, PC, PSTATE, SYSCALL_NUMBER,
                                   ORIG_X0}},
    {MACHINE_UNKNOWN, WORD_COUNT, {0}},
};
#endif

const struct saved_layout *arch_saved_layout(bool is_compat)
{
    return &layouts[is_compat];
}
