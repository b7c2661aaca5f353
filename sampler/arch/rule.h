/* How to get a caller's registers at one address, wherever that knowledge came from. */
#pragma once

#include "format/machine.h"

#include <elfutils/libdw.h>
#include <stddef.h>

/* As a base register: the canonical frame address, which is the stack pointer before the call. */
enum { BASE_CFA = UINT8_MAX };

/* A value is `base + offset`, or the result of `ops`; or else what memory holds there. */
struct value_rule {
    const Dwarf_Op *ops;
    int32_t offset;
    uint8_t op_count;
    uint8_t base;
    uint8_t target; /* the caller's register that it gives */
    bool is_in_memory;
};

enum rule_kind {
    RULE_NONE,
    RULE_TABLE,     /* from the compiler or the kernel's ABI, and so trusted */
    RULE_INFERRED,  /* from reading the code: its result has to be checked */
    RULE_SWITCHES,  /* the function moves to another stack; the steps hold only before that */
    RULE_OUTERMOST, /* there is no caller */
};

enum rule_flag {
    RULE_INTERRUPTS_CALLER = 1, /* the caller made no call: it was stopped where it stands */
    RULE_IS_TRAMPOLINE = 2,     /* it is returned to, though it made no call */
    RULE_FROM_EH_FRAME = 4,
    RULE_KEEPS_FRAME_CHAIN = 8, /* the frame pointer leads back over the switch of stacks */
    RULE_GIVES_LOWEST_SP = 16,  /* the caller's stack pointer may be higher */
};

/* It has no padding, so equal rules have equal bytes. */
struct rule {
    uint16_t kind, flags;
    uint32_t saved_count;
    uint64_t kept; /* a bit for each register that the caller has the same */
    struct value_rule cfa;
    struct value_rule saved[REGISTER_LIMIT];
};

static inline size_t rule_size(const struct rule *rule)
{
    return offsetof(struct rule, saved) + rule->saved_count * sizeof rule->saved[0];
}

static inline void rule_add_slot(struct rule *rule, unsigned target, unsigned base, int64_t offset)
{
    rule->saved[rule->saved_count++] = (struct value_rule){.offset = (int32_t)offset,
                                                           .base = (uint8_t)base,
                                                           .target = (uint8_t)target,
                                                           .is_in_memory = true};
}

/* The return address is at `base + offset`, and the caller's stack just above it. */
static inline void rule_init(struct rule *rule, enum rule_kind kind, enum machine machine,
                             unsigned base, int64_t offset)
{
    const struct machine_info *info = machine_info(machine);
    rule->kind = (uint16_t)kind;
    rule->flags = 0;
    rule->kept = rule->saved_count = 0;
    rule->cfa =
        (struct value_rule){.offset = (int32_t)(offset + info->word_size), .base = (uint8_t)base};
    rule_add_slot(rule, info->pc, BASE_CFA, -(int64_t)info->word_size);
}
