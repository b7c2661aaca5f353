/* What glibc's own files say: its version, and what the version leaves open. */
#include "sampler/inspect/locks/glibc.h"

#include "base/text.h"
#include "resolve/image/decoder.h"
#include "resolve/image/symbol_section.h"
#include "sampler/arch/arch.h"

#include <sys/param.h>

bool glibc_has_file(const char *name)
{
    return text_starts_with(name, "libc.so.6") || text_starts_with(name, "libc-2.") ||
           text_starts_with(name, "libpthread");
}

/* A static program has the version for debuggers, as a bare string among those of the code that
 * starts threads. */
static bool read_static_version(struct image *image, struct libc_code *libc)
{
    enum { NOTES_WITHIN = 4096, NEAR = 8192 };
    static const char abi_note[] = "\4\0\0\0\20\0\0\0\1\0\0\0GNU";
    static const char *const neighbours[] = {"allocatestack.c", "GLIBC_PTHREAD_STACKSIZE"};
    if (!memmem(image_contents(image), MIN(image_info(image)->file_size, NOTES_WITHIN), abi_note,
                sizeof abi_note))
        return false;
    struct cursor bytes = libc_constants(image);
    for (size_t i = 0; bytes.left && !libc->newest && i < COUNT_OF(neighbours); i++) {
        const uint8_t *at = memmem(bytes.next, bytes.left, neighbours[i], strlen(neighbours[i]));
        if (!at)
            continue;
        size_t before = (size_t)(at - bytes.next), after = bytes.left - before;
        before = MIN(before, NEAR);
        libc_read_versions(libc, (struct cursor){at - before, before + MIN(after, NEAR), false}, "",
                           2);
    }
    return true;
}

static bool has_offset(const struct instruction *instruction, unsigned offset)
{
    char x86[16], aarch64[16];
    snprintf(x86, sizeof x86, "%#x(%%", offset);
    snprintf(aarch64, sizeof aarch64, "x0, #%#x", offset);
    return !strstr(instruction->operands, "sp") && (text_starts_with(instruction->operands, x86) ||
                                                    text_ends_with(instruction->operands, aarch64));
}

static unsigned find_flags_offset(struct image *image, const GElf_Sym *function)
{
    enum { START = 96 };
    size_t size;
    const uint8_t *code = image_bytes_at(image, function->st_value, &size);
    DESTROY(decoder) struct decoder *decoder = decoder_create(image_info(image)->elf_machine);
    struct instruction instruction;
    size = code && decoder ? MIN(MIN(size, function->st_size), START) : 0;
    for (size_t at = 0; at < size; at += instruction.size) {
        decoder_decode(decoder, code + at, size - at, function->st_value + at, &instruction);
        if (has_offset(&instruction, LONG_CONDVAR_FLAGS))
            return LONG_CONDVAR_FLAGS;
        if (has_offset(&instruction, SHORT_CONDVAR_FLAGS))
            return SHORT_CONDVAR_FLAGS;
    }
    return 0;
}

/* Distributions have shortened the condition variable, or not, under one version. The first thing
 * that pthread_cond_destroy does is to set a flag in it. */
static void read_condvar_layout(struct image *image, struct libc_code *libc)
{
    struct symbol_section section = symbol_section_find(image, SHT_DYNSYM);
    GElf_Sym symbol;
    for (int i = 0;
         section.symbols && !libc->condvar_flags && gelf_getsym(section.symbols, i, &symbol); i++) {
        const char *name = cursor_string_at(section.names, symbol.st_name);
        if (name && symbol.st_shndx != SHN_UNDEF && strcmp(name, "pthread_cond_destroy") == 0)
            libc->condvar_flags = find_flags_offset(image, &symbol);
    }
}

bool glibc_read_file(const struct libc_file *file, struct libc_code *libc)
{
    enum { STUB_SIZE = 4096 };
    if (libc->is_static)
        return read_static_version(file->image, libc);
    bool is_libc = !text_starts_with(file->name, "libpthread");
    libc->has_thread_library |= !is_libc && file->code_size > STUB_SIZE;
    if (!libc->newest && is_libc && file->image)
        libc_read_versions(libc, libc_constants(file->image), "release version ", 2);
    /* A core may come with no files. Until 2.34, their names have the version. */
    const struct cursor name = {(const uint8_t *)file->name, strlen(file->name) + 1, false};
    if (!libc->newest && !libc_read_versions(libc, name, "-", 2))
        libc->oldest = libc->has_thread_library ? 0 : GLIBC_THREADS_IN_LIBC;
    if (file->image && libc_may_be_from(libc, GLIBC_NEW_LOCKS))
        read_condvar_layout(file->image, libc);
    return true;
}

static bool has_instruction(const uint8_t *code, size_t size, const struct code_pattern *pattern)
{
    for (size_t at = 0; at + pattern->size <= size; at++) {
        unsigned same = 0;
        while (same < pattern->size &&
               (code[at + same] & pattern->mask[same]) == pattern->bytes[same])
            same++;
        if (same == pattern->size)
            return true;
    }
    return false;
}

static enum answer expects_two_before(const struct target *target, uint64_t address)
{
    uint8_t code[48];
    if (target_read_memory(target, address - sizeof code, code, sizeof code) != sizeof code)
        return ANSWER_UNKNOWN;
    return has_instruction(code, sizeof code, &glibc_layouts[target->machine].expects_two)
               ? ANSWER_YES
               : ANSWER_NO;
}

/* A lock sleeps on the constant 2, and the others on what they have just loaded. */
enum answer glibc_waits_in_lock_code(const struct futex_wait *wait)
{
    unsigned slot = arch_of(wait->target->machine)->syscall_wrapper.return_slot;
    enum answer answer = expects_two_before(wait->target, wait->pc);
    if (answer == ANSWER_YES || !slot)
        return answer;
    return expects_two_before(wait->target, read_pointer(wait->target, wait->sp + slot));
}

bool glibc_function_tests_deadlock(enum machine machine, struct image *image, uint64_t address)
{
    enum { SIZE_LIMIT = 4096 };
    uint64_t start, end;
    size_t size;
    if (!image_function_bounds(image, address, &start, &end) || end - start > SIZE_LIMIT)
        return false;
    const uint8_t *code = image_bytes_at(image, start, &size);
    return code &&
           has_instruction(code, MIN(size, end - start), &glibc_layouts[machine].tests_deadlock);
}
