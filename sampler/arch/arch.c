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

enum machine arch_machine_of_width(unsigned word_size)
{
#ifdef __aarch64__
    return word_size == 4 ? MACHINE_UNKNOWN : MACHINE_AARCH64;
#else
    return word_size == 4 ? MACHINE_I386 : MACHINE_X86_64;
#endif
}
