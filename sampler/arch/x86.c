/* The x86 calling conventions, and the code that C libraries write by hand with no unwind rules. */
#include "sampler/arch/x86.h"
#include "base/array.h"

#define BIT(number) (UINT64_C(1) << (number))
#define PATTERN(text) text, sizeof(text) - 1

enum { I386_CLONE = 120, X86_64_CLONE = 56, CLONE3 = 435 };

static void entry_rule(enum machine machine, struct rule *rule)
{
    rule_init(rule, RULE_INFERRED, machine, machine_info(machine)->sp, 0);
    rule->kept = arch_of(machine)->callee_saved;
}

static void frame_chain_rule(enum machine machine, struct rule *rule)
{
    const struct machine_info *info = machine_info(machine);
    rule_init(rule, RULE_INFERRED, machine, info->fp, info->word_size);
    rule_add_slot(rule, info->fp, info->fp, 0);
}

static bool has_bytes(const struct code_view *code, uint64_t address, const char *bytes,
                      size_t size)
{
    uint64_t offset = address - code->address;
    return offset <= code->size && size <= code->size - offset &&
           memcmp(code->bytes + offset, bytes, size) == 0;
}

/* mov %rsp,%rbp has two encodings. */
static bool sets_frame_pointer(const struct code_view *code, uint64_t pc)
{
    if (code->machine == MACHINE_X86_64 && !has_bytes(code, pc++, PATTERN("\x48")))
        return false;
    return has_bytes(code, pc, PATTERN("\x89\xe5")) || has_bytes(code, pc, PATTERN("\x8b\xec"));
}

static bool frame_edge_rule(const struct code_view *code, uint64_t pc, struct rule *rule)
{
    const struct machine_info *info = machine_info(code->machine);
    entry_rule(code->machine, rule);
    if (sets_frame_pointer(code, pc) && has_bytes(code, pc - 1, PATTERN("\x55"))) {
        rule->cfa.offset += (int32_t)info->word_size;
        return true;
    }
    return (has_bytes(code, pc, PATTERN("\x55")) && sets_frame_pointer(code, pc + 1)) ||
           has_bytes(code, pc, PATTERN("\xf3\x0f\x1e")) || /* endbr */
           has_bytes(code, pc, PATTERN("\xc3")) || has_bytes(code, pc, PATTERN("\xc2"));
}

/* The places of the registers, by DWARF number, among the words of the kernel's sigcontext. */
static const uint8_t x86_64_context_slots[] = {13, 12, 14, 11, 9, 8, 10, 15, 0,
                                               1,  2,  3,  4,  5, 6, 7,  16};
static const uint8_t i386_context_slots[] = {11, 10, 9, 8, 7, 6, 5, 4, 14};

static const uint8_t *context_slots(enum machine machine)
{
    return machine == MACHINE_I386 ? i386_context_slots : x86_64_context_slots;
}

static uint64_t word_at(const uint8_t *bytes, size_t index, size_t word_size)
{
    uint64_t wide;
    uint32_t narrow;
    if (word_size == sizeof wide)
        return *(uint64_t *)memcpy(&wide, bytes + index * sizeof wide, sizeof wide);
    return *(uint32_t *)memcpy(&narrow, bytes + index * sizeof narrow, sizeof narrow);
}

static const struct signal_return {
    enum machine machine;
    int context_offset; /* from the stack pointer */
    const char *bytes;
    size_t size;
    bool pops_first;
} signal_returns[] = {
    {MACHINE_X86_64, 40, PATTERN("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"), false},
    {MACHINE_X86_64, 40, PATTERN("\xb8\x0f\0\0\0\x0f\x05"), false},
    {MACHINE_I386, 160, PATTERN("\xb8\xad\0\0\0\xcd\x80"), false},
    {MACHINE_I386, 0, PATTERN("\xb8\x77\0\0\0\xcd\x80"), true},
};

static void describe_signal_context(enum machine machine, int64_t offset, struct rule *rule)
{
    const struct machine_info *info = machine_info(machine);
    const uint8_t *slots = context_slots(machine);
    *rule = (struct rule){.kind = RULE_TABLE, .flags = RULE_INTERRUPTS_CALLER | RULE_IS_TRAMPOLINE};
    for (unsigned number = 0; number <= info->pc; number++)
        rule_add_slot(rule, number, info->sp, offset + slots[number] * info->word_size);
    rule->cfa = rule->saved[info->sp];
}

static bool signal_return_rule(const struct code_view *code, uint64_t pc, bool is_return,
                               struct rule *rule)
{
    for (const struct signal_return *form = signal_returns;
         form < signal_returns + COUNT_OF(signal_returns); form++) {
        if (form->machine != code->machine)
            continue;
        bool before_pop = form->pops_first && has_bytes(code, pc, PATTERN("\x58"));
        /* An interrupted thread can also be at the syscall instruction, or in the call. */
        if (has_bytes(code, pc + before_pop, form->bytes, form->size) ||
            (!is_return && (has_bytes(code, pc + 2 - form->size, form->bytes, form->size) ||
                            has_bytes(code, pc - form->size, form->bytes, form->size)))) {
            describe_signal_context(code->machine, form->context_offset + 4 * before_pop, rule);
            return true;
        }
    }
    return false;
}

/* The words that start a ucontext. The registers follow them. */
enum { UC_FLAGS, UC_LINK, UC_STACK_BASE, UC_STACK_FLAGS, UC_STACK_SIZE, UC_REGISTERS };

/* The kernel puts the first signal's ucontext at the top of the alternate stack, under the vector
 * registers, and it describes that very stack. */
static bool describes_own_stack(const uint8_t *bytes, uint64_t address, size_t word, uint64_t sp)
{
    enum {
        KNOWN_FLAGS = 7,
        SMALLEST_STACK = 2048,
        LARGEST_STACK = 64 << 20,
        VECTOR_STATE_LIMIT = 16 << 10
    };
    uint64_t base = word_at(bytes, UC_STACK_BASE, word), size = word_at(bytes, UC_STACK_SIZE, word);
    return base + size - address <= VECTOR_STATE_LIMIT && base && sp - base < size &&
           size >= SMALLEST_STACK && size <= LARGEST_STACK &&
           word_at(bytes, UC_FLAGS, word) <= KNOWN_FLAGS && !word_at(bytes, UC_LINK, word);
}

static bool interrupted_sp(enum machine machine, const struct stack_copy *copy, uint64_t sp,
                           uint64_t *interrupted)
{
    const struct machine_info *info = machine_info(machine);
    size_t word = info->word_size, sp_index = UC_REGISTERS + context_slots(machine)[info->sp];
    /* Where addresses are low, chance words describe a stack too, but lack the code segment. */
    size_t cs_index = UC_REGISTERS + (machine == MACHINE_I386 ? 15 : 18);
    uint8_t user_cs = machine == MACHINE_I386 ? 0x23 : 0x33;
    for (size_t at = -copy->address % word; at + (cs_index + 1) * word <= copy->size; at += word) {
        const uint8_t *context = copy->bytes + at;
        if (context[cs_index * word] != user_cs ||
            !describes_own_stack(context, copy->address + at, word, sp))
            continue;
        *interrupted = word_at(context, sp_index, word);
        /* What a nested signal interrupted is on the same stack. */
        if (*interrupted - word_at(context, UC_STACK_BASE, word) >=
            word_at(context, UC_STACK_SIZE, word))
            return true;
    }
    return false;
}

static bool is_stack_base(const struct code_view *code, uint64_t pc, bool *was_called)
{
    /* musl's clone makes the exit syscall with the thread's result. */
    *was_called = has_bytes(code, pc, PATTERN("\x89\xc7\x31\xc0\xb0\x3c\x0f\x05")) ||
                  has_bytes(code, pc, PATTERN("\x89\xc3\x31\xc0\x40\xcd\x80"));
    /* glibc's makecontext plants the address of code that finds uc_link through rbx. */
    if (has_bytes(code, pc, PATTERN("\xf3\x0f\x1e")))
        pc += 4;
    return *was_called || has_bytes(code, pc, PATTERN("\x48\x89\xdc\x48\x8b\x3c\x24")) ||
           has_bytes(code, pc, PATTERN("\x8d\x24\x9c"));
}

static bool is_newborn(enum machine machine, const struct registers *registers)
{
    const struct machine_info *info = machine_info(machine);
    if (!registers_has(registers, info->syscall_number) ||
        !registers_has(registers, info->syscall_result) || registers->value[info->syscall_result])
        return false;
    uint64_t number = registers->value[info->syscall_number];
    bool has_own_stack = registers->value[info->syscall_arguments[1]] != 0;
    return (number == CLONE3 || number == (machine == MACHINE_I386 ? I386_CLONE : X86_64_CLONE)) &&
           has_own_stack;
}

/* `syscall` leaves the next pc in rcx, and a restart moves the pc back over it. */
static bool may_be_in_syscall(const struct code_view *code, const struct registers *registers)
{
    enum { RCX = 2, SYSCALL_SIZE = 2 };
    enum machine machine = code->machine;
    return machine != MACHINE_X86_64 || !registers_has(registers, RCX) ||
           registers->value[RCX] - registers->value[machine_info(machine)->pc] <= SYSCALL_SIZE;
}

#define X86_RULES                                                                             \
    .entry_rule = entry_rule, .frame_chain_rule = frame_chain_rule, .is_newborn = is_newborn, \
    .interrupted_sp = interrupted_sp, .frame_edge_rule = frame_edge_rule,                     \
    .signal_return_rule = signal_return_rule, .is_stack_base = is_stack_base,                 \
    .infer_rule = x86_infer_rule, .frame_depth = x86_frame_depth,                             \
    .may_be_in_syscall = may_be_in_syscall

const struct arch x86_64_arch = {
    .callee_saved = BIT(3) | BIT(6) | BIT(12) | BIT(13) | BIT(14) | BIT(15),
    .red_zone = 128,
    .stack_limit_slot = 0x70,
    .syscall_wrapper = {"\x4c\x8b\x4c\x24\x08\x0f\x05", 7, 0},
    X86_RULES,
};

const struct arch i386_arch = {
    .callee_saved = BIT(3) | BIT(5) | BIT(6) | BIT(7),
    .stack_limit_slot = 0x30,
    .syscall_wrapper = {"\x8b\x44\x24\x14\x65\xff\x15\x10\x00\x00\x00", 11, 12},
    X86_RULES,
};
