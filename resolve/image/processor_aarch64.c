/* Branches are read from their encoding, as capstone 4 knows none of those that check a signed
 * pointer. */
#include "resolve/image/processor_aarch64.h"

#include "resolve/image/aarch64_encoding.h"
#include "resolve/image/processor.h"

#include <elf.h>

static enum instruction_kind kind_of_register_branch(uint32_t word)
{
    static const enum instruction_kind kinds[] = {INSTRUCTION_JUMP, INSTRUCTION_CALL,
                                                  INSTRUCTION_RETURN};
    uint32_t operation = a64_bits(word, 21, 3);
    return operation <= 2 ? kinds[operation] : INSTRUCTION_TRAP;
}

static void branch(struct instruction *instruction, enum instruction_kind kind, int64_t distance)
{
    instruction->kind = kind;
    instruction->has_target = true;
    instruction->target = instruction->address + (uint64_t)(distance * A64_SIZE);
}

void aarch64_read_flow(uint32_t word, struct instruction *instruction)
{
    if ((word & 0x7c000000) == 0x14000000) /* b, bl */
        branch(instruction, word >> 31 ? INSTRUCTION_CALL : INSTRUCTION_JUMP,
               a64_signed_bits(word, 0, 26));
    else if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) /* b.cond, cbz */
        branch(instruction, INSTRUCTION_CONDITIONAL_JUMP, a64_signed_bits(word, 5, 19));
    else if ((word & 0x7e000000) == 0x36000000) /* tbz */
        branch(instruction, INSTRUCTION_CONDITIONAL_JUMP, a64_signed_bits(word, 5, 14));
    else if ((word & 0xfe1f0000) == 0xd61f0000)
        instruction->kind = kind_of_register_branch(word);
    else if ((word & 0xffe0001f) == A64_SVC)
        instruction->kind = INSTRUCTION_SYSCALL;
    else if (word >> 24 == 0xd4 || word >> 16 == 0) /* brk, hlt, udf */
        instruction->kind = INSTRUCTION_TRAP;
}

static void classify(const struct processor *processor, const cs_insn *decoded,
                     struct instruction *instruction)
{
    (void)processor;
    struct cursor code = {.next = decoded->bytes, .left = decoded->size};
    instruction->kind = INSTRUCTION_PLAIN;
    aarch64_read_flow((uint32_t)cursor_unsigned(&code, A64_SIZE), instruction);
}

static const char *hint_name(uint32_t word)
{
    static const char *const names[] = {
        [7] = "xpaclri",  [8] = "pacia1716", [12] = "autia1716", [25] = "paciasp",
        [27] = "pacibsp", [29] = "autiasp",  [31] = "autibsp",   [32] = "bti",
        [34] = "bti c",   [36] = "bti j",    [38] = "bti jc"};
    uint32_t number = a64_bits(word, 5, 7);
    return a64_is_hint(word) && number < sizeof names / sizeof *names ? names[number] : NULL;
}

static void name_checked_branch(uint32_t word, struct instruction *instruction)
{
    bool returns = instruction->kind == INSTRUCTION_RETURN, has_modifier = a64_bits(word, 24, 1);
    snprintf(instruction->mnemonic, sizeof instruction->mnemonic, "%sa%c%s",
             returns                                 ? "ret"
             : instruction->kind == INSTRUCTION_CALL ? "blr"
                                                     : "br",
             a64_bits(word, 10, 1) ? 'b' : 'a', returns || has_modifier ? "" : "z");
    if (!returns)
        snprintf(instruction->operands, sizeof instruction->operands,
                 has_modifier ? "x%u, x%u" : "x%u", a64_source(word), a64_destination(word));
}

/* The atomic instructions of Armv8.1, which every lock is made of. */
static bool name_atomic(uint32_t word, struct instruction *instruction)
{
    static const char *const operations[] = {"ldadd",  "ldclr",  "ldeor",  "ldset", "ldsmax",
                                             "ldsmin", "ldumax", "ldumin", "swp"};
    static const char *const widths[] = {"b", "h", "", ""};
    bool compares = (word & 0x3fa07c00) == 0x08a07c00;
    if (!compares && ((word & 0x3f200c00) != 0x38200000 || a64_bits(word, 12, 4) > 8))
        return false;
    char size = word >> 30 == 3 ? 'x' : 'w';
    snprintf(instruction->mnemonic, sizeof instruction->mnemonic, "%s%s%s%s",
             compares ? "cas" : operations[a64_bits(word, 12, 4)],
             a64_bits(word, compares ? 22 : 23, 1) ? "a" : "",
             a64_bits(word, compares ? 15 : 22, 1) ? "l" : "", widths[word >> 30]);
    /* Number 31 is the zero register or the stack pointer. */
    if (a64_bits(word, 16, 5) == A64_SP || a64_destination(word) == A64_SP ||
        a64_source(word) == A64_SP)
        return false;
    snprintf(instruction->operands, sizeof instruction->operands, "%c%u, %c%u, [x%u]", size,
             a64_bits(word, 16, 5), size, a64_destination(word), a64_source(word));
    return true;
}

static bool supplement(const struct processor *processor, struct cursor code, bool rejected,
                       struct instruction *instruction)
{
    (void)processor;
    uint32_t word = (uint32_t)cursor_unsigned(&code, A64_SIZE);
    const char *hint = hint_name(word);
    if (code.failed || !(rejected || hint))
        return false;
    instruction->size = A64_SIZE;
    aarch64_read_flow(word, instruction);
    if (hint || name_atomic(word, instruction))
        instruction->kind = INSTRUCTION_PLAIN;
    if (hint)
        snprintf(instruction->mnemonic, sizeof instruction->mnemonic, "%s", hint);
    else if (instruction->kind == INSTRUCTION_TRAP)
        snprintf(instruction->mnemonic, sizeof instruction->mnemonic, "udf");
    else if (word >> 25 == 0xd6 >> 1 && instruction->kind != INSTRUCTION_UNKNOWN)
        name_checked_branch(word, instruction);
    return true;
}

static bool may_be_call(const struct processor *processor, struct cursor code)
{
    (void)processor;
    struct instruction instruction = {.kind = INSTRUCTION_PLAIN};
    aarch64_read_flow((uint32_t)cursor_unsigned(&code, A64_SIZE), &instruction);
    return instruction.kind == INSTRUCTION_CALL;
}

/* An entry is an optional bti, then `adrp x16, PAGE; ldr x17, [x16, #OFFSET]`. */
static uint64_t plt_slot(const struct processor *processor, struct cursor entry, uint64_t address,
                         uint64_t got)
{
    enum { PAGE_SHIFT = 12 };
    (void)processor;
    (void)got;
    uint32_t page = (uint32_t)cursor_unsigned(&entry, A64_SIZE);
    if (page == 0xd503245f) {
        page = (uint32_t)cursor_unsigned(&entry, A64_SIZE);
        address += A64_SIZE;
    }
    uint32_t load = (uint32_t)cursor_unsigned(&entry, A64_SIZE);
    if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
        return 0;
    uint64_t pages = (uint64_t)(a64_signed_bits(page, 5, 19) * 4 + a64_bits(page, 29, 2));
    return (((address >> PAGE_SHIFT) + pages) << PAGE_SHIFT) +
           a64_bits(load, 10, 12) * sizeof(uint64_t);
}

static size_t relocation_size(uint64_t type)
{
    return type == R_AARCH64_ABS64 ? 8 : type == R_AARCH64_ABS32 ? 4 : 0;
}

const struct processor aarch64_processor = {
    .architecture = CS_ARCH_ARM64,
    .mode = CS_MODE_LITTLE_ENDIAN,
    .syntax = CS_OPT_SYNTAX_DEFAULT,
    .classify = classify,
    .supplement = supplement,
    .may_be_call = may_be_call,
    .call_sizes = (const uint8_t[]){A64_SIZE, 0},
    .plt_slot = plt_slot,
    .plt_entry_size = 16,
    .absolute_relocation_size = relocation_size,
};
