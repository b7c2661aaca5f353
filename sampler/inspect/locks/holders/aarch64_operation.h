/* An aarch64 instruction, as it passes from aarch64_decode.c, through aarch64_prepare.c, to
 * aarch64_execute.c. It is decoded here, since capstone 4 knows no atomic of Armv8.1. */
#pragma once

#include "resolve/image/aarch64_encoding.h"
#include "sampler/inspect/locks/holders/arithmetic.h"

/* Where a value is. The general registers come first, by number, and A64_SP is the last. */
enum {
    A64_NUMBER = GENERAL_REGISTERS, /* the operand's own; the zero register is one */
    A64_UNTRACKED,                  /* it reads as unknown */
    A64_VECTORS,                    /* the low and then the high word of each */
};

/* What a call may change, and what the linker's stubs on the way to it may. */
#define A64_CALLER_SAVED (UINT32_C(0x7ffff) | UINT32_C(1) << A64_LR)
enum { A64_IP0 = 16, A64_IP1 };

enum a64_opcode {
    A64_UNKNOWN, /* what it does is not known, so no path goes on from it */
    A64_TRAP,
    A64_SYSCALL,
    A64_CALL,
    A64_JUMP,
    A64_RETURN,
    A64_BRANCH,      /* on the condition */
    A64_TEST_BRANCH, /* on A64_EQUAL or its opposite, for the bits `right` of `left` being 0 */
    A64_LOAD,
    A64_STORE,
    A64_ATOMIC,
    A64_LOAD_EXCLUSIVE,
    A64_STORE_EXCLUSIVE,

    /* These only compute: `destination` from `left` and `right`. */
    A64_NOTHING,
    A64_FORGET,
    A64_MOVE,
    A64_MOVE_PAIR, /* into both words of a vector */
    A64_MOVE_FIELD,
    A64_ADD,
    A64_SUBTRACT,
    A64_LOGIC,
    A64_SHIFT,
    A64_ADD_PRODUCT,
    A64_SUBTRACT_PRODUCT,
    A64_DIVIDE,
    A64_SELECT,
};

/* As the processor encodes them. The lowest bit makes the opposite of each but the last. */
enum { A64_EQUAL = 0, A64_ALWAYS = 14 };

/* It is extended from its size, cut to that of the operation, shifted, and inverted. */
struct a64_operand {
    uint8_t place, size;
    bool is_signed, is_inverted;
    enum shift shift;
    uint8_t amount;
    uint64_t number;
};

enum a64_indexing { A64_OFFSET, A64_PRE_INDEX, A64_POST_INDEX };

/* The address of a load or store is `left` plus `right`. Those of a call or jump are in `left`, and
 * that of a branch is in `third`. */
struct a64_operation {
    enum a64_opcode opcode;
    uint64_t next;
    uint8_t size;        /* of the result */
    uint8_t destination; /* a place */
    struct a64_operand left, right, third;
    bool sets_flags;
    uint8_t condition, flags_otherwise; /* the second, as N Z C V, is for ccmp */
    uint32_t clobbered, clobbered_vectors;
    union {
        enum logic logic;
        enum shift shift;
        bool increments; /* `right`, if a selection takes that */
        /* Bits of `left` go into `right`, with their sign above them if `is_signed`. */
        struct {
            uint8_t from, to, width;
            bool is_signed;
        } field;
        /* An atomic stores `places[0]`, and a compare-and-swap expects `third`. */
        struct {
            uint8_t places[2], count, size;
            enum a64_indexing indexing;
            bool is_signed, is_compared;
            enum write_kind kind;
        } memory;
        uint64_t slot; /* that a stub of the PLT jumps through */
    };
    /* After a load-exclusive, what leads to its store, with that last. Each branch has the
     * condition on which the way goes on. */
    uint8_t sequel_count;
    const struct a64_operation *sequel;
};

static inline bool a64_only_computes(const struct a64_operation *operation)
{
    return operation->opcode >= A64_NOTHING;
}

/* Register 31 as the stack pointer, and as zero. */
static inline struct a64_operand a64_register_or_sp(unsigned number)
{
    return (struct a64_operand){(uint8_t)number, .size = sizeof(uint64_t)};
}

static inline uint8_t a64_place(unsigned number)
{
    return number == A64_SP ? A64_NUMBER : (uint8_t)number;
}

static inline struct a64_operand a64_register(unsigned number)
{
    return a64_register_or_sp(a64_place(number));
}

static inline struct a64_operand a64_number(uint64_t number)
{
    return (struct a64_operand){A64_NUMBER, sizeof(uint64_t), .number = number};
}

static inline uint8_t a64_vector_word(unsigned number, unsigned word)
{
    return (uint8_t)(A64_VECTORS + 2 * number + word);
}

/* From the three bits that name an extension, such as sxtw. */
static inline struct a64_operand a64_extended(unsigned number, unsigned option, unsigned amount)
{
    return (struct a64_operand){a64_place(number), (uint8_t)(1 << (option & 3)), option & 4,
                                .amount = (uint8_t)amount};
}

struct a64_operation a64_decode(uint32_t word, uint64_t pc);
/* The parts of that. Each gets an operation that is A64_UNKNOWN, and may leave it so. */
void a64_decode_memory(uint32_t word, uint64_t pc, struct a64_operation *operation);
void a64_decode_vector(uint32_t word, struct a64_operation *operation);

void *a64_prepare(const struct code_source *code, uint64_t pc);

/* aarch64_compute.c */
struct datum a64_read(const struct cpu *cpu, unsigned place);
void a64_write(struct cpu *cpu, unsigned place, struct datum value);
struct datum a64_evaluate(const struct cpu *cpu, const struct a64_operand *operand, unsigned size);
enum answer a64_test_condition(const struct cpu *cpu, unsigned condition);
void a64_compute(const struct a64_operation *operation, struct cpu *cpu);

/* What a load gives from a known table at an unknown index. Scaled, added to an address and jumped
 * to, it makes a switch. */
struct datum a64_table_entry(struct datum table, struct datum index, unsigned size, bool is_signed);
struct switch_table a64_switch_table(struct datum target);

/* What a load-exclusive and its sequel amount to, from the registers before it. */
struct memory_write a64_exclusive_write(const struct a64_operation *load, const struct cpu *cpu);
