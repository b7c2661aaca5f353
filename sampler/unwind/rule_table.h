/* What is known about each address of one module, worked out once. Addresses are ELF addresses. */
#pragma once

#include "sampler/arch/arch.h"
#include "sampler/target/space/module.h"
#include "sampler/unwind/extent.h"

/* The call that ends at an address. */
struct call_site {
    bool exists;
    bool has_target, has_slot;
    uint64_t operand; /* the target, or the slot that holds it */
};

struct function_frame {
    bool has_start;
    struct frame_depth depth;
    uint64_t start;
};

struct rule_table;

/* `walk` numbers the caller's walks. What the table returns lasts until it is got for another. */
struct rule_table *rule_table_of(struct module *module, uint64_t walk);

/* Never NULL: there is RULE_NONE. */
const struct rule *rule_table_rule(struct rule_table *table, uint64_t address, bool is_return);
/* What the code itself implies for an interrupted frame, whatever the tables say. Not cached. */
bool rule_table_infer(struct rule_table *table, uint64_t address, struct rule *rule);
const struct call_site *rule_table_call_before(struct rule_table *table, uint64_t address);
const struct function_frame *rule_table_frame(struct rule_table *table, uint64_t address,
                                              bool is_return);
/* Of a call to this address. */
const struct extent *rule_table_extent(struct rule_table *table, uint64_t entry);

/* Whether a return address that follows no call was put there to end a coroutine. */
bool rule_table_is_planted(struct rule_table *table, uint64_t address);
/* If the code at the address only jumps on, as a PLT stub does, says where to. */
bool rule_table_forwards(struct rule_table *table, uint64_t address, struct call_site *jump);

/* libunwind's state for this module. */
struct libunwind_state **rule_table_libunwind(struct rule_table *table);
