#include "base/memory.h"
#include "sampler/inspect/locks/holders/x86_64_operation.h"

#define NUMBERED(n)                                                     \
    {                                                                   \
        X86_REG_R##n, X86_REG_R##n##D, X86_REG_R##n##W, X86_REG_R##n##B \
    }

enum { HIGH_BYTE = 4 };
static const x86_reg general_names[X86_REGISTERS][HIGH_BYTE + 1] = {
    {X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH},
    {X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH},
    {X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH},
    {X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH},
    {X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL},
    {X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL},
    {X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL},
    {X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL},
    NUMBERED(8),
    NUMBERED(9),
    NUMBERED(10),
    NUMBERED(11),
    NUMBERED(12),
    NUMBERED(13),
    NUMBERED(14),
    NUMBERED(15),
};

#define CONDITION(name)                                        \
    {                                                          \
        X86_INS_J##name, X86_INS_SET##name, X86_INS_CMOV##name \
    }

/* In the order of their encodings. */
static const x86_insn conditionals[16][3] = {
    CONDITION(O),  CONDITION(NO), CONDITION(B),  CONDITION(AE), CONDITION(E), CONDITION(NE),
    CONDITION(BE), CONDITION(A),  CONDITION(S),  CONDITION(NS), CONDITION(P), CONDITION(NP),
    CONDITION(L),  CONDITION(GE), CONDITION(LE), CONDITION(G),
};

#define IS(name, opcode) [X86_INS_##name] = OP_##opcode

static const uint8_t opcodes[X86_INS_ENDING] = {
    IS(NOP, NOTHING),
    IS(ENDBR64, NOTHING),
    IS(PAUSE, NOTHING),
    IS(MFENCE, NOTHING),
    IS(LFENCE, NOTHING),
    IS(SFENCE, NOTHING),
    IS(VZEROUPPER, NOTHING),
    IS(PREFETCHW, NOTHING),
    IS(PREFETCHT0, NOTHING),
    IS(BT, SET_FLAGS),
    IS(UCOMISD, SET_FLAGS),
    IS(UCOMISS, SET_FLAGS),
    IS(UD2, TRAP),
    IS(INT3, TRAP),
    IS(HLT, TRAP),
    IS(SYSCALL, SYSCALL),
    IS(CALL, CALL),
    IS(RET, RETURN),
    IS(JMP, JUMP),
    IS(MOV, MOVE),
    IS(MOVABS, MOVE),
    IS(MOVZX, MOVE),
    IS(MOVSX, MOVE_SIGNED),
    IS(MOVSXD, MOVE_SIGNED),
    IS(CDQE, MOVE_SIGNED),
    IS(LEA, LOAD_ADDRESS),
    IS(PUSH, PUSH),
    IS(POP, POP),
    IS(LEAVE, LEAVE),
    IS(ADD, ADD),
    IS(SUB, SUBTRACT),
    IS(INC, INCREMENT),
    IS(DEC, DECREMENT),
    IS(NEG, NEGATE),
    IS(NOT, NOT),
    IS(AND, AND),
    IS(OR, OR),
    IS(XOR, XOR),
    IS(CMP, COMPARE),
    IS(TEST, TEST),
    IS(IMUL, MULTIPLY),
    IS(SHL, SHIFT_LEFT),
    IS(SAL, SHIFT_LEFT),
    IS(SHR, SHIFT_RIGHT),
    IS(SAR, SHIFT_SIGNED),
    IS(XCHG, EXCHANGE),
    IS(XADD, EXCHANGE_ADD),
    IS(CMPXCHG, COMPARE_EXCHANGE),
    IS(MOVUPS, VECTOR_MOVE),
    IS(MOVAPS, VECTOR_MOVE),
    IS(MOVUPD, VECTOR_MOVE),
    IS(MOVAPD, VECTOR_MOVE),
    IS(MOVDQU, VECTOR_MOVE),
    IS(MOVDQA, VECTOR_MOVE),
    IS(VMOVUPS, VECTOR_MOVE),
    IS(VMOVAPS, VECTOR_MOVE),
    IS(VMOVDQU, VECTOR_MOVE),
    IS(VMOVDQA, VECTOR_MOVE),
    IS(MOVQ, MOVE),
    IS(VMOVQ, MOVE),
    IS(XORPS, VECTOR_XOR),
    IS(PXOR, VECTOR_XOR),
    IS(PUNPCKLQDQ, VECTOR_JOIN),
    IS(MOVLHPS, VECTOR_JOIN),
};

static struct operand register_operand(unsigned name, uint8_t size)
{
    enum { VECTOR_SIZE = 16 };
    for (unsigned number = 0; name != X86_REG_INVALID && number < X86_REGISTERS; number++) {
        for (unsigned part = 0; part <= HIGH_BYTE; part++) {
            if (general_names[number][part] == name)
                return (struct operand){OPERAND_GENERAL,
                                        (uint8_t)(part == HIGH_BYTE ? 1 : 8 >> part),
                                        (uint8_t)number, .is_high_byte = part == HIGH_BYTE};
        }
    }
    const unsigned first_vectors[] = {X86_REG_XMM0, X86_REG_YMM0, X86_REG_ZMM0};
    for (unsigned width = 0; width < COUNT_OF(first_vectors); width++) {
        if (name - first_vectors[width] < X86_REGISTERS)
            return (struct operand){OPERAND_VECTOR, (uint8_t)(VECTOR_SIZE << width),
                                    .base = (uint8_t)(name - first_vectors[width])};
    }
    return (struct operand){OPERAND_OTHER, size, .base = NO_REGISTER};
}

static struct operand operand_of(const cs_x86_op *given, uint64_t next)
{
    if (given->type == X86_OP_REG)
        return register_operand(given->reg, given->size);
    if (given->type != X86_OP_MEM)
        return (struct operand){OPERAND_NUMBER, given->size, .number = (uint64_t)given->imm};
    const x86_op_mem *memory = &given->mem;
    bool is_relative = memory->base == X86_REG_RIP;
    struct operand base = register_operand(memory->base, 0);
    struct operand index = register_operand(memory->index, 0);
    return (struct operand){OPERAND_MEMORY,
                            given->size,
                            base.base,
                            index.base,
                            (uint8_t)memory->scale,
                            .has_unknown_address =
                                memory->segment == X86_REG_FS || memory->segment == X86_REG_GS ||
                                (memory->base && !is_relative && base.size != 8) ||
                                (memory->index && index.size != 8),
                            .number = (uint64_t)memory->disp + (is_relative ? next : 0)};
}

static void find_conditional(unsigned id, struct operation *operation)
{
    static const enum opcode uses[] = {OP_BRANCH, OP_SET_IF, OP_MOVE_IF};
    for (unsigned condition = 0; condition < COUNT_OF(conditionals); condition++) {
        for (unsigned use = 0; use < COUNT_OF(uses); use++) {
            if (conditionals[condition][use] == id) {
                operation->opcode = uses[use];
                operation->condition = (uint8_t)condition;
            }
        }
    }
}

static void find_clobbered(csh handle, const cs_insn *instruction, struct operation *operation)
{
    cs_regs read, written;
    uint8_t read_count, written_count;
    if (cs_insn_group(handle, instruction, CS_GRP_JUMP) ||
        cs_insn_group(handle, instruction, CS_GRP_BRANCH_RELATIVE) ||
        cs_insn_group(handle, instruction, CS_GRP_INT) ||
        cs_regs_access(handle, instruction, read, &read_count, written, &written_count))
        operation->opcode = OP_TRAP;
    for (unsigned i = 0; operation->opcode != OP_TRAP && i < written_count; i++) {
        struct operand clobbered = register_operand(written[i], 0);
        if (clobbered.kind == OPERAND_GENERAL)
            operation->clobbered |= 1u << clobbered.base;
        else if (clobbered.kind == OPERAND_VECTOR)
            operation->clobbered_vectors |= 1u << clobbered.base;
    }
}

static struct operation *operation_of(csh handle, const cs_insn *instruction)
{
    const cs_x86 *detail = &instruction->detail->x86;
    struct operation *operation = mem_zalloc(1, sizeof *operation);
    operation->opcode = instruction->id < X86_INS_ENDING ? opcodes[instruction->id] : OP_UNKNOWN;
    operation->next = instruction->address + instruction->size;
    operation->operand_count = detail->op_count;
    for (unsigned i = 0; i < detail->op_count && i < COUNT_OF(operation->operands); i++)
        operation->operands[i] = operand_of(&detail->operands[i], operation->next);
    if (instruction->id == X86_INS_CDQE) {
        operation->operands[0] = register_operand(X86_REG_RAX, 0);
        operation->operands[1] = register_operand(X86_REG_EAX, 0);
    }
    if (operation->opcode == OP_EXCHANGE && operation->operands[1].kind == OPERAND_MEMORY) {
        operation->operands[1] = operation->operands[0];
        operation->operands[0] = operand_of(&detail->operands[1], operation->next);
    }
    operation->is_atomic =
        operation->operands[0].kind == OPERAND_MEMORY &&
        (detail->prefix[0] == X86_PREFIX_LOCK || operation->opcode == OP_EXCHANGE);
    bool is_narrow_stack = (operation->opcode == OP_PUSH || operation->opcode == OP_POP) &&
                           detail->prefix[2] == X86_PREFIX_OPSIZE;
    if (is_narrow_stack || (operation->opcode == OP_MULTIPLY && detail->op_count == 1))
        operation->opcode = OP_UNKNOWN;
    if (operation->opcode == OP_UNKNOWN)
        find_conditional(instruction->id, operation);
    if (operation->opcode == OP_UNKNOWN)
        find_clobbered(handle, instruction, operation);
    return operation;
}

bool x86_64_open_decoder(csh *decoder)
{
    return cs_open(CS_ARCH_X86, CS_MODE_64, decoder) == CS_ERR_OK &&
           cs_option(*decoder, CS_OPT_DETAIL, CS_OPT_ON) == CS_ERR_OK;
}

void *x86_64_prepare(const struct code_source *code, uint64_t pc)
{
    size_t size;
    const uint8_t *bytes = code->bytes_at(code->context, pc, &size);
    cs_insn *instruction;
    if (!bytes || !cs_disasm(code->decoder, bytes, size, pc, 1, &instruction))
        return NULL;
    struct operation *operation = operation_of(code->decoder, instruction);
    cs_free(instruction, 1);
    return operation;
}
