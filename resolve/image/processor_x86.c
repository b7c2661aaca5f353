#include "resolve/image/processor.h"

#include <elf.h>

enum { OPCODE_CALL = 0xe8, OPCODE_GROUP_5 = 0xff, OPCODE_ESCAPE = 0x0f };
enum { PREFIX_OPERAND = 0x66, PREFIX_REPNE = 0xf2, PREFIX_REP = 0xf3 };
enum { PREFIX_VEX2 = 0xc5, PREFIX_VEX3 = 0xc4, PREFIX_EVEX = 0x62 };

static bool is_64_bit(const struct processor *processor)
{
    return processor->mode == CS_MODE_64;
}

static uint64_t as_address(const struct processor *processor, uint64_t value)
{
    return is_64_bit(processor) ? value : (uint32_t)value;
}

static enum instruction_kind kind_of(const cs_insn *decoded)
{
    switch (decoded->id) {
    case X86_INS_CALL:
    case X86_INS_LCALL:
        return INSTRUCTION_CALL;
    case X86_INS_JMP:
    case X86_INS_LJMP:
        return INSTRUCTION_JUMP;
    case X86_INS_RET:
    case X86_INS_RETF:
    case X86_INS_RETFQ:
        return INSTRUCTION_RETURN;
    case X86_INS_SYSCALL:
    case X86_INS_SYSENTER:
        return INSTRUCTION_SYSCALL;
    case X86_INS_INT:
        return decoded->bytes[decoded->size - 1] == 0x80 ? INSTRUCTION_SYSCALL : INSTRUCTION_TRAP;
    case X86_INS_UD2:
    case X86_INS_HLT:
    case X86_INS_INT3:
        return INSTRUCTION_TRAP;
    case X86_INS_LOOP:
    case X86_INS_LOOPE:
    case X86_INS_LOOPNE:
    case X86_INS_XBEGIN:
        return INSTRUCTION_CONDITIONAL_JUMP;
    default:
        return memchr(decoded->detail->groups, CS_GRP_JUMP, decoded->detail->groups_count)
                   ? INSTRUCTION_CONDITIONAL_JUMP
                   : INSTRUCTION_PLAIN;
    }
}

static void classify(const struct processor *processor, const cs_insn *decoded,
                     struct instruction *instruction)
{
    enum instruction_kind kind = instruction->kind = kind_of(decoded);
    const cs_x86 *detail = &decoded->detail->x86;
    if (detail->op_count != 1 || (kind != INSTRUCTION_CALL && kind != INSTRUCTION_JUMP &&
                                  kind != INSTRUCTION_CONDITIONAL_JUMP))
        return;
    const cs_x86_op *operand = &detail->operands[0];
    if (operand->type == X86_OP_IMM) {
        instruction->has_target = true;
        instruction->target = as_address(processor, (uint64_t)operand->imm);
    } else if (operand->type == X86_OP_MEM && operand->mem.index == X86_REG_INVALID &&
               operand->mem.segment != X86_REG_FS && operand->mem.segment != X86_REG_GS &&
               (operand->mem.base == X86_REG_RIP || operand->mem.base == X86_REG_INVALID)) {
        uint64_t base = operand->mem.base == X86_REG_RIP ? decoded->address + decoded->size : 0;
        instruction->has_slot = true;
        instruction->slot = as_address(processor, base + (uint64_t)operand->mem.disp);
    }
}

/* Returns the first byte after the prefixes. *selector is the prefix that selects among opcodes. */
static uint8_t read_opcode(const struct processor *processor, struct cursor *code,
                           uint8_t *selector)
{
    static const uint8_t ignored[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x67, 0xf0};
    for (*selector = 0;;) {
        uint8_t byte = cursor_byte(code);
        if (byte == PREFIX_OPERAND || byte == PREFIX_REPNE || byte == PREFIX_REP)
            *selector = byte;
        else if (!memchr(ignored, byte, sizeof ignored) &&
                 !(is_64_bit(processor) && (byte & 0xf0) == 0x40))
            return byte;
    }
}

/* Skips a ModRM byte with its SIB byte and displacement, and returns it. */
static uint8_t read_operand(struct cursor *code)
{
    uint8_t modrm = cursor_byte(code), mode = modrm >> 6, base = modrm & 7;
    if (mode == 3)
        return modrm;
    if (base == 4)
        base = cursor_byte(code) & 7;
    cursor_take(code, mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
    return modrm;
}

static const char *misread_name(uint8_t selector, uint8_t opcode, uint8_t modrm)
{
    if (opcode == 0xb9)
        return "ud1";
    if (opcode == 0xff)
        return "ud0";
    unsigned extension = modrm >> 6 == 3 ? modrm >> 3 & 7 : 8;
    if (opcode == 0xae && extension == 5 && selector == PREFIX_REP)
        return "incssp";
    if (opcode == 0xae && extension == 6 && selector)
        return selector == PREFIX_OPERAND ? "tpause"
               : selector == PREFIX_REP   ? "umonitor"
                                          : "umwait";
    if (opcode == 0xc7 && extension == 7 && selector == PREFIX_REP)
        return "rdpid";
    if (opcode == 0x1e && extension == 1 && selector == PREFIX_REP)
        return "rdssp";
    return NULL;
}

/* Reads what selects an opcode map: 1 for 0f, 2 for 0f38, 3 for 0f3a. 0 for a one-byte opcode. */
static unsigned read_map(const struct processor *processor, struct cursor *code, uint8_t first)
{
    uint8_t second = code->left ? *code->next : 0;
    if (first == OPCODE_ESCAPE) {
        unsigned map = second == 0x38 ? 2 : second == 0x3a ? 3 : 1;
        cursor_take(code, map > 1);
        return map;
    }
    /* In 32-bit code the vector prefixes are also les, lds and bound, which need memory. */
    size_t payload = first == PREFIX_VEX2   ? 1
                     : first == PREFIX_VEX3 ? 2
                     : first == PREFIX_EVEX ? 3
                                            : 0;
    if (!payload || (!is_64_bit(processor) && second >> 6 != 3))
        return 0;
    cursor_take(code, payload);
    return first == PREFIX_VEX2 ? 1 : second & 7;
}

/* Newer instructions all follow one regular encoding, so their size is known without a table. */
static bool supplement(const struct processor *processor, struct cursor code, bool rejected,
                       struct instruction *instruction)
{
    static const uint8_t take_immediate[] = {0x70, 0x71, 0x72, 0x73, 0xc2, 0xc4, 0xc5, 0xc6};
    size_t available = code.left;
    uint8_t selector, first = read_opcode(processor, &code, &selector);
    unsigned map = read_map(processor, &code, first);
    if (!map)
        return false;
    uint8_t opcode = cursor_byte(&code), modrm = read_operand(&code);
    if (map == 3 || (map == 1 && memchr(take_immediate, opcode, sizeof take_immediate)))
        cursor_byte(&code);
    const char *name =
        first == OPCODE_ESCAPE && map == 1 ? misread_name(selector, opcode, modrm) : NULL;
    unsigned size = (unsigned)(available - code.left);
    /* capstone also takes a few AVX-512 instructions for longer or shorter ones. */
    bool wrong_size = first == PREFIX_EVEX && size != instruction->size;
    if (code.failed || !(name || rejected || wrong_size))
        return false;
    instruction->size = size;
    instruction->kind = !name                              ? INSTRUCTION_UNKNOWN
                        : opcode == 0xb9 || opcode == 0xff ? INSTRUCTION_TRAP
                                                           : INSTRUCTION_PLAIN;
    snprintf(instruction->mnemonic, sizeof instruction->mnemonic, "%s", name ? name : "");
    return true;
}

static bool may_be_call(const struct processor *processor, struct cursor code)
{
    uint8_t selector, opcode = read_opcode(processor, &code, &selector);
    if (opcode == OPCODE_CALL)
        return code.left == 4;
    return opcode == OPCODE_GROUP_5 && (read_operand(&code) >> 3 & 7) == 2 && !code.left;
}

static uint64_t plt_slot(const struct processor *processor, struct cursor entry, uint64_t address,
                         uint64_t got)
{
    enum { MODRM_FIXED = 0x25, MODRM_EBX = 0xa3, OPCODE_MOV_R11 = 0xbb };
    size_t size = entry.left;
    if (entry.left > 4 && memcmp(entry.next, "\xf3\x0f\x1e", 3) == 0) /* endbr */
        cursor_take(&entry, 4);
    uint8_t selector, opcode = read_opcode(processor, &entry, &selector);
    if (opcode == OPCODE_MOV_R11) { /* mold passes the entry's number first */
        cursor_take(&entry, 4);
        opcode = read_opcode(processor, &entry, &selector);
    }
    uint8_t modrm = cursor_byte(&entry);
    uint64_t displacement = (uint64_t)(int32_t)cursor_unsigned(&entry, 4);
    if (entry.failed || opcode != OPCODE_GROUP_5 || (modrm != MODRM_FIXED && modrm != MODRM_EBX))
        return 0;
    uint64_t base = modrm == MODRM_EBX     ? got
                    : is_64_bit(processor) ? address + size - entry.left
                                           : 0;
    return as_address(processor, base + displacement);
}

static size_t x86_64_relocation_size(uint64_t type)
{
    return type == R_X86_64_64 ? 8 : type == R_X86_64_32 || type == R_X86_64_32S ? 4 : 0;
}

static size_t i386_relocation_size(uint64_t type)
{
    return type == R_386_32 ? 4 : 0;
}

static const uint8_t call_sizes[] = {5, 6, 2, 3, 7, 4, 8, 9, 0};

#define X86_PROCESSOR(bits, relocation_size)                                        \
    {                                                                               \
        .architecture = CS_ARCH_X86, .mode = (bits), .syntax = CS_OPT_SYNTAX_ATT,   \
        .classify = classify, .supplement = supplement, .may_be_call = may_be_call, \
        .call_sizes = call_sizes, .plt_slot = plt_slot, .plt_entry_size = 16,       \
        .absolute_relocation_size = (relocation_size),                              \
    }

const struct processor x86_64_processor = X86_PROCESSOR(CS_MODE_64, x86_64_relocation_size);
const struct processor i386_processor = X86_PROCESSOR(CS_MODE_32, i386_relocation_size);
