#include "resolve/image/processor.h"

#include <elf.h>

const struct processor *processor_for(unsigned elf_machine)
{
    switch (elf_machine) {
    case EM_X86_64:
        return &x86_64_processor;
    case EM_386:
        return &i386_processor;
    case EM_AARCH64:
        return &aarch64_processor;
    default:
        return NULL;
    }
}
