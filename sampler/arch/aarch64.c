/* The aarch64 calling convention, and the code around it that has no unwind rules. */
#include "sampler/arch/aarch64.h"

#include <string.h>

enum { WORD = 8, CLONE = 220, CLONE3 = 435, NUMBER_LIMIT = 1024 };

#define LOAD_CALL_NUMBER(number) (UINT32_C(0xd2800008) | (number) << 5)

uint32_t aarch64_instruction_at(const struct code_view *code, uint64_t address)
{
    uint32_t word = 0;
    uint64_t offset = address - code->address;
    if (offset < code->size && code->size - offset >= sizeof word)
        memcpy(&word, code->bytes + offset, sizeof word);
    return word;
}

static void entry_rule(enum machine machine, struct rule *rule)
{
    *rule = (struct rule){.kind = RULE_INFERRED,
                          .kept = arch_of(machine)->callee_saved,
                          .cfa.base = A64_SP,
                          .saved_count = 1,
                          .saved[0] = {.base = A64_LR, .target = A64_PC}};
}

/* gcc puts the frame record at the bottom of a frame, and clang near its top. */
static void frame_chain_rule(enum machine machine, struct rule *rule)
{
    rule_init(rule, RULE_INFERRED, machine, A64_FP, WORD);
    rule_add_slot(rule, A64_FP, A64_FP, 0);
    rule->flags = RULE_GIVES_LOWEST_SP;
}

static bool frame_edge_rule(const struct code_view *code, uint64_t pc, struct rule *rule)
{
    uint32_t word = aarch64_instruction_at(code, pc);
    bool saves_record = (word & 0xfe407fff) == 0xa8007bfd; /* stp x29, x30, [sp ... */
    bool sets_frame_pointer = (word & 0xff8003ff) == 0x910003fd;
    bool signs_or_checks = (word & 0xffffff3f) == 0xd503233f, is_landing = word == 0xd503245f;
    entry_rule(code->machine, rule);
    rule->flags = RULE_GIVES_LOWEST_SP;
    return saves_record || sets_frame_pointer || signs_or_checks || is_landing ||
           word == 0xd65f03c0; /* ret */
}

/* Places in the kernel's signal frame, which has a siginfo and then a ucontext. */
enum {
    FRAME_CONTEXT = 128,
    CONTEXT_STACK_BASE = 16,
    CONTEXT_STACK_SIZE = 32,
    CONTEXT_REGISTERS = 184,
    CONTEXT_RECORDS = 464,
};

static bool is_signal_return(const struct code_view *code, uint64_t address)
{
    enum { RT_SIGRETURN = 139 };
    return aarch64_instruction_at(code, address) == LOAD_CALL_NUMBER(RT_SIGRETURN) &&
           aarch64_instruction_at(code, address + A64_SIZE) == A64_SVC;
}

static bool signal_return_rule(const struct code_view *code, uint64_t pc, bool is_return,
                               struct rule *rule)
{
    /* An interrupted thread can also be at the syscall instruction, or in the call. */
    if (!is_signal_return(code, pc) &&
        (is_return || !(is_signal_return(code, pc - A64_SIZE) ||
                        is_signal_return(code, pc - (uint64_t)2 * A64_SIZE))))
        return false;
    *rule = (struct rule){.kind = RULE_TABLE, .flags = RULE_INTERRUPTS_CALLER | RULE_IS_TRAMPOLINE};
    for (unsigned number = 0; number <= A64_PC; number++)
        rule_add_slot(rule, number, A64_SP, FRAME_CONTEXT + CONTEXT_REGISTERS + number * WORD);
    rule->cfa = rule->saved[A64_SP];
    return true;
}

static uint64_t word_at(const uint8_t *bytes, size_t offset)
{
    uint64_t word;
    memcpy(&word, bytes + offset, sizeof word);
    return word;
}

/* A ucontext describes the alternate stack, and its first record is that of the vector registers.
 */
static bool interrupted_sp(enum machine machine, const struct stack_copy *copy, uint64_t sp,
                           uint64_t *interrupted)
{
    enum { ALIGNMENT = 16 };
    const uint64_t vector_record = UINT64_C(0x0000021046508001);
    (void)machine;
    for (size_t at = -copy->address % ALIGNMENT; at + CONTEXT_RECORDS + WORD <= copy->size;
         at += ALIGNMENT) {
        const uint8_t *context = copy->bytes + at;
        if (word_at(context, CONTEXT_RECORDS) != vector_record)
            continue;
        uint64_t base = word_at(context, CONTEXT_STACK_BASE),
                 size = word_at(context, CONTEXT_STACK_SIZE);
        *interrupted = word_at(context, CONTEXT_REGISTERS + A64_SP * WORD);
        /* What a nested signal interrupted is on the same stack. */
        if (sp - base < size && *interrupted - base >= size)
            return true;
    }
    return false;
}

/* musl's clone makes the exit syscall with the thread's result. */
static bool is_stack_base(const struct code_view *code, uint64_t pc, bool *was_called)
{
    enum { EXIT = 93 };
    *was_called = true;
    return aarch64_instruction_at(code, pc) == LOAD_CALL_NUMBER(EXIT) &&
           aarch64_instruction_at(code, pc + A64_SIZE) == A64_SVC;
}

static bool is_newborn(enum machine machine, const struct registers *registers)
{
    (void)machine;
    uint64_t number = registers->value[A64_SYSCALL];
    return registers_has(registers, A64_SYSCALL) && registers_has(registers, 0) &&
           (number == CLONE || number == CLONE3) && !registers->value[0] && registers->value[1];
}

/* svc leaves no trace in the registers, but for the number that it needs. */
static bool may_be_in_syscall(const struct code_view *code, const struct registers *registers)
{
    uint64_t pc = registers->value[A64_PC];
    return !code->size || aarch64_instruction_at(code, pc - A64_SIZE) == A64_SVC ||
           aarch64_instruction_at(code, pc) == A64_SVC;
}

/* Before a thread stops or is dumped, the kernel forgets its call, and moves it back to the svc if
 * the call is to be restarted. */
static enum forgotten_call recover_syscall(const struct code_view *code,
                                           struct registers *registers)
{
    enum { RESTART_CODE = 514 };
    uint64_t *value = registers->value;
    bool is_before = aarch64_instruction_at(code, value[A64_PC]) == A64_SVC;
    bool is_after = aarch64_instruction_at(code, value[A64_PC] - A64_SIZE) == A64_SVC;
    bool is_call = (is_before || is_after) && value[A64_CALL_NUMBER] < NUMBER_LIMIT;
    registers_set(registers, A64_SYSCALL, is_call ? value[A64_CALL_NUMBER] : UINT64_MAX);
    if (!is_call)
        return CALL_WAS_NONE;
    if (!is_before)
        return CALL_HAS_RETURNED;
    registers_set(registers, A64_FIRST_ARGUMENT, value[0]);
    value[0] = (uint64_t)-RESTART_CODE;
    value[A64_PC] += A64_SIZE;
    return CALL_IS_REWOUND;
}

const struct arch aarch64_arch = {
    .callee_saved = UINT64_C(0x7ff) << 19,
    .link_register = A64_LR,
    .signature_bits = UINT64_MAX << 48,
    .syscall_wrapper = {"\xe6\x03\x07\xaa\x01\x00\x00\xd4", 8, 0},
    .entry_rule = entry_rule,
    .frame_chain_rule = frame_chain_rule,
    .is_newborn = is_newborn,
    .may_be_in_syscall = may_be_in_syscall,
    .recover_syscall = recover_syscall,
    .interrupted_sp = interrupted_sp,
    .frame_edge_rule = frame_edge_rule,
    .signal_return_rule = signal_return_rule,
    .is_stack_base = is_stack_base,
    .infer_rule = aarch64_infer_rule,
    .prove_rule = aarch64_prove_rule,
    .frame_depth = aarch64_frame_depth,
};
