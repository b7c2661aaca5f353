#include "sampler/arch/arch.h"

#include "sampler/arch/aarch64.h"
#include "sampler/arch/x86.h"

const struct arch *arch_of(enum machine machine)
{
    static const struct arch *const tables[MACHINE_COUNT] = {[MACHINE_UNKNOWN] = &x86_64_arch,
                                                             [MACHINE_X86_64] = &x86_64_arch,
                                                             [MACHINE_I386] = &i386_arch,
                                                             [MACHINE_AARCH64] = &aarch64_arch};
    return tables[machine];
}

uint64_t arch_signature_bits_on_host(enum machine machine)
{
#ifdef __aarch64__
    /* xpaclri strips a signature, and does nothing on a processor that makes none. */
    register uint64_t address __asm__("x30") = UINT64_MAX >> 9;
    __asm__("hint 7" : "+r"(address));
    if (machine == MACHINE_AARCH64)
        return ~address;
#endif
    return arch_of(machine)->signature_bits;
}

enum machine arch_machine_of_width(unsigned word_size)
{
#ifdef __aarch64__
    return word_size == 4 ? MACHINE_UNKNOWN : MACHINE_AARCH64;
#else
    return word_size == 4 ? MACHINE_I386 : MACHINE_X86_64;
#endif
}
