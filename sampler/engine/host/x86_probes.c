#include "sampler/engine/host/probes.h"

#ifdef __x86_64__

#include "base/number.h"
#include "base/text.h"

#include <asm/perf_regs.h>
#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/user.h>

enum action { RUN, SKIP, PUSH, LOWER_STACK, JUMP, BRANCH, CALL, RETURN };
enum { CARRY = 1, PARITY = 1 << 2, ZERO = 1 << 6, SIGN = 1 << 7, OVERFLOW = 1 << 11 };

__asm__(".pushsection .text\n"
        ".globl arch_empty_function, arch_empty_function_return, arch_two_int1, arch_two_int3\n"
        "arch_empty_function: push %rbp; pop %rbp\n"
        "arch_empty_function_return: ret\n"
        "arch_two_int1: .byte 0xf1, 0xf1; ret\n"
        "arch_two_int3: int3; int3; ret\n"
        ".popsection");
void arch_two_int1(void);
void arch_two_int3(void);

const struct breakpoint_kind arch_preferred_breakpoint = {0xf1, TRAP_BRKPT, arch_two_int1};
const struct breakpoint_kind arch_plain_breakpoint = {0xcc, SI_KERNEL, arch_two_int3};

const bool arch_call_pushes_nothing = false;

enum machine arch_machine_from_audit(uint32_t audit)
{
    return audit == AUDIT_ARCH_I386 ? MACHINE_I386 : MACHINE_X86_64;
}

/* NULL for what uprobes refuse: lock, and the segment prefixes but fs and gs. */
static const uint8_t *skip_prefixes(const uint8_t *code, const uint8_t *end, unsigned word_size)
{
    static const uint8_t refused[] = {0x26, 0x2e, 0x36, 0x3e, 0xf0};
    static const uint8_t allowed[] = {0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3};
    for (; code < end; code++) {
        if (memchr(refused, *code, sizeof refused))
            return NULL;
        if (!memchr(allowed, *code, sizeof allowed) && !(word_size == 8 && *code >> 4 == 4))
            return code;
    }
    return NULL;
}

static int32_t read_int32(const uint8_t *bytes)
{
    int32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

/* The offset is followed by an immediate of 0, 1, 2 or 4 bytes, and follows a ModRM byte. */
static bool find_displacement(const struct instruction *decoded, struct probed_instruction *out)
{
    const char *text = strstr(decoded->operands, "(%rip)");
    if (!text)
        return true;
    while (text > decoded->operands && !strchr(" *:", text[-1]))
        text--;
    bool negative = *text == '-';
    text += negative;
    uint64_t magnitude = 0;
    scan_hex(&text, &magnitude);
    for (unsigned immediate = 0; immediate <= 4 && immediate + 6 <= out->size; immediate++) {
        unsigned at = out->size - immediate - 4;
        if (immediate != 3 && (out->bytes[at - 1] & 0xc7) == 0x05 &&
            read_int32(out->bytes + at) == (int32_t)(negative ? -magnitude : magnitude)) {
            out->displacement_at = (uint8_t)at;
            return true;
        }
    }
    return false;
}

static void recognise_plain(const struct instruction *decoded, const uint8_t *opcode,
                            struct probed_instruction *out)
{
    size_t prefixes = (size_t)(opcode - out->bytes);
    bool wide = out->word_size == 8;
    if (text_starts_with(decoded->mnemonic, "nop") ||
        text_starts_with(decoded->mnemonic, "endbr")) {
        out->action = SKIP;
    } else if (*opcode >> 3 == 0x50 >> 3 &&
               (!prefixes || (prefixes == 1 && out->bytes[0] == 0x41))) {
        out->action = PUSH;
        out->operand = (*opcode & 7) + (prefixes ? 8 : 0);
    } else if (prefixes == wide && (!wide || out->bytes[0] == 0x48) &&
               (*opcode == 0x83 || *opcode == 0x81) && opcode[1] == 0xec) {
        /* No code tests the flags that a prologue's sub leaves. */
        out->action = LOWER_STACK;
        out->operand = *opcode == 0x83 ? (int8_t)opcode[2] : read_int32(opcode + 2);
    }
}

static bool recognise_direct(const struct instruction *decoded, const uint8_t *opcode,
                             struct probed_instruction *out)
{
    out->operand = (int32_t)(decoded->target - decoded->address - decoded->size);
    if (decoded->kind != INSTRUCTION_CONDITIONAL_JUMP) {
        out->action = decoded->kind == INSTRUCTION_CALL ? CALL : JUMP;
        out->displacement_at = out->action == CALL ? (uint8_t)(out->size - 4) : 0;
        return true;
    }
    bool is_long = opcode[0] == 0x0f;
    out->action = BRANCH;
    out->condition = opcode[is_long] & 0xf;
    return opcode[is_long] >> 4 == (is_long ? 8 : 7);
}

bool arch_prepare_probe(const struct instruction *decoded, const uint8_t *bytes, unsigned word_size,
                        struct probed_instruction *out)
{
    /* The vector prefixes, and the instructions that would show or change the step flag. */
    static const uint8_t refused[] = {0xc4, 0xc5, 0x62, 0x9c, 0x9d};
    *out = (struct probed_instruction){.size = (uint8_t)decoded->size,
                                       .word_size = (uint8_t)word_size};
    memcpy(out->bytes, bytes, decoded->size);
    const uint8_t *opcode = skip_prefixes(out->bytes, out->bytes + out->size, word_size);
    if (!opcode || memchr(refused, *opcode, sizeof refused))
        return false;
    if (decoded->has_target)
        return recognise_direct(decoded, opcode, out);
    if (decoded->kind == INSTRUCTION_RETURN) {
        out->action = RETURN;
        out->operand = *opcode == 0xc2 ? opcode[1] | opcode[2] << 8 : 0;
        return *opcode == 0xc2 || *opcode == 0xc3;
    }
    if (decoded->kind == INSTRUCTION_PLAIN)
        recognise_plain(decoded, opcode, out);
    return (decoded->kind == INSTRUCTION_PLAIN || decoded->kind == INSTRUCTION_JUMP) &&
           find_displacement(decoded, out);
}

bool arch_probe_may_follow(const struct instruction *decoded)
{
    return (decoded->kind == INSTRUCTION_PLAIN || decoded->kind == INSTRUCTION_UNKNOWN) &&
           !text_starts_with(decoded->mnemonic, "push") &&
           !text_starts_with(decoded->mnemonic, "pop") && !text_ends_with(decoded->operands, "sp");
}

bool arch_can_tell_outcome(const struct instruction *decoded)
{
    (void)decoded;
    return true;
}

bool arch_branch_is_taken(const struct probed_instruction *instruction, uint64_t flags)
{
    if (instruction->action != BRANCH)
        return true;
    bool less = !(flags & SIGN) != !(flags & OVERFLOW);
    const bool holds[] = {flags & OVERFLOW, flags & CARRY,  flags & ZERO, flags & (CARRY | ZERO),
                          flags & SIGN,     flags & PARITY, less,         less || flags & ZERO};
    return holds[instruction->condition >> 1] != (instruction->condition & 1);
}

bool arch_jump_is_to_register(const struct instruction *jump)
{
    return jump->kind == INSTRUCTION_JUMP && text_starts_with(jump->operands, "*%") &&
           !strchr(jump->operands, ':');
}

/* Position-independent tables hold offsets, so the target is the result of an addition. */
bool arch_jump_is_switch(const struct instruction *recent, size_t count, uint64_t *table)
{
    const struct instruction *jump = &recent[count - 1];
    const char *operand = jump->operands + 1;
    *table = 0;
    if (arch_jump_is_to_register(jump)) {
        const struct instruction *source = jump;
        while (source > recent && (source == jump || !text_ends_with(source->operands, operand)))
            source--;
        if (source == jump || !text_ends_with(source->operands, operand))
            return false;
        if (text_starts_with(source->mnemonic, "add") || text_starts_with(source->mnemonic, "lea"))
            return !strstr(source->operands, "(%rip)");
        operand = source->operands;
    }
    if (strstr(operand, "(, %")) {
        operand += strcspn(operand, "0123456789");
        scan_hex(&operand, table);
    }
    return false;
}

_Static_assert(sizeof(struct user_regs_struct) == sizeof((struct trap_frame){0}.others), "layout");

bool arch_read_trap_frame(pid_t tid, struct trap_frame *frame)
{
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &registers))
        return false;
    memcpy(frame->others, &registers, sizeof registers);
    frame->pc = registers.rip;
    frame->sp = registers.rsp;
    frame->flags = registers.eflags;
    return true;
}

bool arch_write_trap_frame(pid_t tid, const struct trap_frame *frame)
{
    struct user_regs_struct registers;
    memcpy(&registers, frame->others, sizeof registers);
    registers.rip = frame->pc;
    registers.rsp = frame->sp;
    return ptrace(PTRACE_SETREGS, tid, NULL, &registers) == 0;
}

static uint64_t register_by_encoding(const struct trap_frame *frame, int32_t number)
{
    struct user_regs_struct r;
    memcpy(&r, frame->others, sizeof r);
    const uint64_t values[] = {r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi,
                               r.r8,  r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15};
    return values[number];
}

bool arch_can_emulate(const struct probed_instruction *instruction)
{
    return instruction->action != RUN;
}

bool arch_emulate(const struct probed_instruction *instruction, int memory, bool shadow_stack,
                  struct trap_frame *frame)
{
    unsigned word = instruction->word_size;
    uint64_t operand = (uint64_t)(int64_t)instruction->operand;
    uint64_t pc = frame->pc + instruction->size, sp = frame->sp;
    switch ((enum action)instruction->action) {
    case RUN:
        return false;
    case SKIP:
        break;
    case LOWER_STACK:
        sp -= operand;
        break;
    case JUMP:
    case BRANCH:
        pc += arch_branch_is_taken(instruction, frame->flags) ? operand : 0;
        break;
    case PUSH:
    case CALL: {
        bool calls = instruction->action == CALL;
        uint64_t value = calls ? pc : register_by_encoding(frame, instruction->operand);
        sp -= word;
        if (pwrite(memory, &value, word, (off_t)sp) != word)
            return false;
        pc += calls ? operand : 0;
        break;
    }
    case RETURN:
        pc = 0;
        if (shadow_stack || pread(memory, &pc, word, (off_t)sp) != word)
            return false;
        sp += word + operand;
        break;
    }
    frame->pc = word == 4 ? (uint32_t)pc : pc;
    frame->sp = sp;
    return true;
}

bool arch_move_instruction(const struct probed_instruction *instruction, uint64_t address,
                           uint64_t slot, uint8_t copy[ARCH_SLOT_SIZE])
{
    memset(copy, 0x90, ARCH_SLOT_SIZE);
    memcpy(copy, instruction->bytes, instruction->size);
    if (!instruction->displacement_at)
        return true;
    int64_t wide = read_int32(copy + instruction->displacement_at) + (int64_t)(address - slot);
    int32_t moved = (int32_t)wide;
    memcpy(copy + instruction->displacement_at, &moved, sizeof moved);
    return moved == wide;
}

uint64_t arch_probe_register_mask(void)
{
    return 1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP | 1 << PERF_REG_X86_FLAGS;
}

void arch_trap_frame_from_perf(const uint64_t *values, struct trap_frame *frame)
{
    frame->sp = values[0];
    frame->pc = values[1];
    frame->flags = values[2];
}

#endif
