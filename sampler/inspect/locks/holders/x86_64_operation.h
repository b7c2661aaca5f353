/* An x86-64 instruction, as it passes from x86_64_prepare.c to x86_64_execute.c. */
#pragma once

#include "sampler/inspect/locks/holders/arithmetic.h"

/* DWARF's numbers. */
enum {
    RAX,
    RDX,
    RCX,
    RBX,
    RSI,
    RDI,
    RBP,
    RSP,
    R11 = 11,
    X86_REGISTERS = 16,
    NO_REGISTER = UINT8_MAX
};

enum opcode {
    OP_UNKNOWN, /* all that it may write becomes unknown */
    OP_NOTHING,
    OP_SET_FLAGS,
    OP_TRAP,
    OP_SYSCALL,
    OP_CALL,
    OP_RETURN,
    OP_JUMP,
    OP_BRANCH,
    OP_MOVE,
    OP_MOVE_SIGNED,
    OP_MOVE_IF,
    OP_SET_IF,
    OP_LOAD_ADDRESS,
    OP_PUSH,
    OP_POP,
    OP_LEAVE,
    OP_ADD,
    OP_SUBTRACT,
    OP_INCREMENT,
    OP_DECREMENT,
    OP_NEGATE,
    OP_NOT,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_COMPARE,
    OP_TEST,
    OP_MULTIPLY,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,
    OP_SHIFT_SIGNED,
    OP_EXCHANGE,
    OP_EXCHANGE_ADD,
    OP_COMPARE_EXCHANGE,
    OP_VECTOR_MOVE,
    OP_VECTOR_XOR,
    OP_VECTOR_JOIN,
};

enum operand_kind {
    OPERAND_OTHER,
    OPERAND_GENERAL,
    OPERAND_VECTOR,
    OPERAND_NUMBER,
    OPERAND_MEMORY
};

struct operand {
    enum operand_kind kind;
    uint8_t size;
    uint8_t base, index, scale; /* a register operand has only a base */
    bool is_high_byte;          /* ah and its kin */
    bool has_unknown_address;   /* as in thread-local storage */
    uint64_t number;            /* or displacement, with the pc added if it is relative to that */
};

struct operation {
    enum opcode opcode;
    uint64_t next;
    uint8_t condition; /* as the processor encodes it */
    bool is_atomic;
    uint8_t operand_count;
    struct operand operands[3];            /* the destination first */
    uint32_t clobbered, clobbered_vectors; /* for OP_UNKNOWN: a bit for each register */
};

bool x86_64_open_decoder(csh *decoder);
void *x86_64_prepare(const struct code_source *code, uint64_t pc);
