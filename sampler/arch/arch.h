/* What unwinding needs to know of a machine and its calling convention: one table for each. All are
 * compiled on every host. Registers and the page size are in format/machine.h. */
#pragma once

#include "resolve/image/decoder.h"
#include "sampler/arch/rule.h"

struct stack_copy {
    uint64_t address;
    size_t size;
    uint8_t *bytes;
};

/* Bytes that are loaded at an address. */
struct code_view {
    enum machine machine;
    const uint8_t *bytes;
    size_t size;
    uint64_t address;
};

/* How far the stack pointer is below the frame pointer. */
struct frame_depth {
    uint32_t bytes;
    bool is_exact; /* else it is at least that far, as after alloca */
};

enum { ARCH_PATTERN_REACH = 16 };

/* The last instructions of libc's syscall() before it enters the kernel. They end at the pc, or, if
 * it goes through the vdso, at the return address that is `return_slot` bytes up the stack. */
struct syscall_wrapper {
    uint8_t code[16];
    unsigned size, return_slot;
};

/* What the code shows of a call that the kernel has forgotten. */
enum forgotten_call {
    CALL_WAS_NONE,
    CALL_IS_REWOUND,   /* the thread will make it again, or for the first time */
    CALL_HAS_RETURNED, /* and its result has replaced its first argument */
};

struct arch {
    uint64_t callee_saved;   /* a bit for each register that a call preserves */
    unsigned link_register;  /* where a call leaves the return address; 0 if it pushes it */
    uint64_t signature_bits; /* those of a return address that are, as a rule, no part of it */
    /* The bytes below the stack pointer that a function may use, and so unwind rules may name. */
    unsigned red_zone;
    /* How far past the thread pointer code built with -fsplit-stack keeps the limit of its stack.
     */
    unsigned stack_limit_slot;
    struct syscall_wrapper syscall_wrapper;

    /* The rule at a function's first instruction. */
    void (*entry_rule)(enum machine machine, struct rule *rule);
    /* The rule in a function that has set up its frame pointer. */
    void (*frame_chain_rule)(enum machine machine, struct rule *rule);
    /* Whether these are the registers of a new thread that has yet to run an instruction. */
    bool (*is_newborn)(enum machine machine, const struct registers *registers);
    /* False if the registers of a thread in the kernel, or the instructions on either side of its
     * pc, show that no syscall took it there. The view may be empty. */
    bool (*may_be_in_syscall)(const struct code_view *code, const struct registers *registers);
    /* NULL where a stopped or dumped thread's registers show its syscall. Else makes them show it,
     * from the instructions on either side of the pc. */
    enum forgotten_call (*recover_syscall)(const struct code_view *code,
                                           struct registers *registers);
    /* If a thread is in a handler on an alternate signal stack, of which this is a copy, gives the
     * stack pointer that the first signal on it interrupted. Quick enough for a stopped thread. */
    bool (*interrupted_sp)(enum machine machine, const struct stack_copy *copy, uint64_t sp,
                           uint64_t *interrupted);

    /* Each of the next three looks within ARCH_PATTERN_REACH of `pc`, and is false if it cannot
     * tell. For a thread that was interrupted just where a frame pointer is set up or taken down:
     */
    bool (*frame_edge_rule)(const struct code_view *code, uint64_t pc, struct rule *rule);
    /* For the code that a signal handler returns to. */
    bool (*signal_return_rule)(const struct code_view *code, uint64_t pc, bool is_return,
                               struct rule *rule);
    /* Whether a return address is where a C library ends a thread or a context. */
    bool (*is_stack_base)(const struct code_view *code, uint64_t pc, bool *was_called);

    /* For code that has no rules: follows it from `pc` to a return. */
    bool (*infer_rule)(struct decoder *decoder, const struct code_view *code, uint64_t pc,
                       bool is_return, struct rule *rule);
    /* NULL where compilers' tables hold at every instruction. Else gives the rule of an interrupted
     * frame, if the code leaves no doubt of it. `entry` is where it was called, or 0. */
    bool (*prove_rule)(const struct code_view *code, uint64_t entry, uint64_t pc,
                       struct rule *rule);
    /* `function` starts at the function's first instruction and ends where the depth is wanted. */
    struct frame_depth (*frame_depth)(struct decoder *decoder, const struct code_view *function);
};

const struct arch *arch_of(enum machine machine);
/* Those that this host's kernel uses. */
uint64_t arch_signature_bits_on_host(enum machine machine);
/* The machine that a process with words of this many bytes runs as on this host. */
enum machine arch_machine_of_width(unsigned word_size);
