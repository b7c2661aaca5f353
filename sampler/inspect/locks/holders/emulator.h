/* Runs machine instructions on values that may be unknown. All that differs between processors is
 * behind this: another one is one more struct emulator. */
#pragma once

#include "format/machine.h"
#include "sampler/target/host_view.h"

#include <capstone/capstone.h>

/* A zeroed one is unknown. With a symbol, it is whatever that stands for, plus the number. */
struct datum {
    uint64_t number; /* with no symbol, 0 in the bits that are not known */
    uint64_t known;  /* a mask of bits; 0 with a symbol */
    uint64_t symbol;
};

/* Symbols from here up are an emulator's own. */
#define FIRST_RESERVED_SYMBOL (UINT64_C(1) << 63)

static inline struct datum datum_of(uint64_t number)
{
    return (struct datum){number, UINT64_MAX, 0};
}

static inline bool datum_is_known(struct datum datum)
{
    return datum.known == UINT64_MAX;
}

static inline bool datum_is(struct datum datum, uint64_t number)
{
    return datum_is_known(datum) && datum.number == number;
}

static inline uint64_t mask_of_size(unsigned size)
{
    return size >= 8 ? UINT64_MAX : (UINT64_C(1) << 8 * size) - 1;
}

/* Its low bytes, with zeros above them. */
static inline struct datum datum_cut(struct datum datum, unsigned size)
{
    uint64_t mask = mask_of_size(size);
    return size >= 8 ? datum
                     : (struct datum){datum.number & datum.known & mask, datum.known | ~mask, 0};
}

static inline struct datum datum_plus(struct datum datum, uint64_t amount)
{
    datum.number += amount;
    return datum_is_known(datum) || datum.symbol ? datum : (struct datum){0};
}

static inline struct datum datum_sum(struct datum left, struct datum right)
{
    return datum_is_known(right)  ? datum_plus(left, right.number)
           : datum_is_known(left) ? datum_plus(right, left.number)
                                  : (struct datum){0};
}

/* The most that any machine has. */
enum { GENERAL_REGISTERS = 32, VECTOR_REGISTERS = 32 };

/* A zeroed one knows nothing. */
struct cpu {
    uint64_t pc;
    struct datum general[GENERAL_REGISTERS];   /* by DWARF number */
    struct datum vectors[VECTOR_REGISTERS][2]; /* the low 16 bytes: compilers copy through them */
    uint32_t flags, known_flags;
    uint64_t settled_store; /* the pc after a store-exclusive whose write has been made already */
};

enum write_kind { WRITE_STORE, WRITE_EXCHANGE, WRITE_ADD, WRITE_COMPARE_EXCHANGE, WRITE_OTHER };

struct memory_write {
    enum write_kind kind;
    struct datum address;
    unsigned size;
    struct datum operand;  /* what is stored or added */
    struct datum expected; /* by a compare-and-exchange */
};

/* As a free lock that is one word is taken. */
static inline bool write_takes_plain_lock(const struct memory_write *write)
{
    return write->kind == WRITE_COMPARE_EXCHANGE && datum_is(write->expected, 0) &&
           datum_is(write->operand, 1);
}

/* Sizes are from 1 to 8 bytes, and values are cut to them. */
struct memory_bus {
    struct datum (*load)(void *context, struct datum address, unsigned size, bool is_compared);
    void (*store)(void *context, const struct memory_write *write);
    /* An atomic write, which returns the old value. A compare-and-exchange succeeds unless that is
     * known to differ. With NULL, it is a load and a store. */
    struct datum (*update)(void *context, const struct memory_write *write);
    void *context;
};

enum step_kind {
    STEP_NOTHING,
    STEP_NEXT,
    STEP_BRANCH, /* a conditional one */
    STEP_JUMP,
    STEP_CALL,   /* the return address has been saved */
    STEP_RETURN, /* and here it has been taken back */
    STEP_SYSCALL,
    STEP_TRAP,
    STEP_UNKNOWN, /* nothing can be said of what it did, or of what comes next */
};

/* Each entry is the distance of one target from the base. */
struct switch_table {
    uint64_t entries, base;
    uint64_t count; /* as far as the index is known to be bounded; 0 for no table */
    unsigned entry_size, unit;
    bool is_signed;
};

/* What an instruction did. The pc is then that of the one after it, whatever its kind. */
struct step {
    enum step_kind kind;
    enum answer is_taken;
    struct datum target;
    uint64_t slot;             /* the fixed address that the target was read from, or 0 */
    struct switch_table table; /* a jump to an unknown target may be a switch */
};

struct code_source {
    /* From an address to the end of its piece of code. NULL if there is none. */
    const uint8_t *(*bytes_at)(void *context, uint64_t address, size_t *size);
    void *context;
    csh decoder; /* from open_decoder */
};

struct emulator {
    unsigned register_count;
    unsigned first_arguments[3], result, exception,
        selector; /* registers; the last two, at a pad */
    /* A bit for each register that a syscall changes, and that a call does before it arrives. */
    uint64_t syscall_clobbers, call_clobbers;

    /* NULL for one that needs no capstone. */
    bool (*open_decoder)(csh *decoder);
    /* Decodes an instruction into what `execute` takes, from malloc. NULL if there is none. */
    void *(*prepare)(const struct code_source *code, uint64_t pc);
    struct step (*execute)(const void *operation, struct cpu *cpu, const struct memory_bus *bus);
    /* At a function's first instruction: returns from it, and forgets what it may have changed. */
    void (*skip_function)(struct cpu *cpu);
};

extern const struct emulator x86_64_emulator, aarch64_emulator;

/* NULL for a machine that has none. */
static inline const struct emulator *emulator_of(enum machine machine)
{
    return machine == MACHINE_X86_64    ? &x86_64_emulator
           : machine == MACHINE_AARCH64 ? &aarch64_emulator
                                        : NULL;
}
