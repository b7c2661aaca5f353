/* One pass up one stack: its memory, the code that it meets, and the step from frame to frame. */
#pragma once

#include "sampler/target/snapshot.h"
#include "sampler/target/space/code.h"
#include "sampler/unwind/rule_table.h"

/* A step that found the caller. Any other value says why the stack ends. */
#define STACK_GOES_ON STACK_END_COUNT

enum { LIVE_BLOCK_SIZE = 16 << 10 };

/* What a walk has read of the stack. */
struct stack_use {
    uint64_t reach, missing_address;
    bool lacked_register, met_switch;
};

struct walk {
    uint64_t number;
    struct space *space;
    const struct snapshot *snapshot;
    const struct machine_info *machine;
    const struct arch *arch;
    uint64_t word_mask, signature_bits;
    bool prefers_former; /* where the code has just changed */
    const struct region *innermost;
    const struct call_filter *call_filter;
    struct stack_use use;
    size_t last_copy; /* the one that was read last */

    bool may_read_live_stack, read_live_stack;
    struct stack_copy live; /* the block that was read last, in LIVE_BLOCK_SIZE bytes */
};

/* One frame. */
struct walk_frame {
    struct registers registers;
    bool is_return; /* its pc is a return address */
    bool is_guess;
    bool follows_guess; /* it, or a frame within it, is a guess */

    /* Set by walk_locate. */
    struct region *region;    /* NULL in no executable mapping */
    struct rule_table *table; /* NULL in no module */
    uint64_t address;         /* the ELF address */
    bool is_contested;        /* the code here changed at about the time of the snapshot */
};

static inline uint64_t frame_pc(const struct walk *walk, const struct walk_frame *frame)
{
    return frame->registers.value[walk->machine->pc];
}

static inline uint64_t frame_sp(const struct walk *walk, const struct walk_frame *frame)
{
    return frame->registers.value[walk->machine->sp];
}

/* Reads up to 8 bytes of stack as a number. */
enum stack_end walk_read(struct walk *walk, uint64_t address, size_t size, uint64_t *value);
/* Reads the running process, for what does not change under us: code, and the GOT. */
size_t walk_read_process(const struct walk *walk, uint64_t address, void *out, size_t size);

/* Finds the code at the frame's pc. `is_likely` is as for space_find_code. */
void walk_locate(struct walk *walk, struct walk_frame *frame, bool is_likely);
const struct rule *walk_rule(const struct walk_frame *frame);

/* Gives the caller's registers. It is not located yet. */
enum stack_end walk_apply(struct walk *walk, const struct rule *rule,
                          const struct walk_frame *callee, struct walk_frame *caller);
/* Starts a caller that has no registers yet. */
void walk_begin_caller(const struct rule *rule, const struct walk_frame *callee,
                       struct walk_frame *caller);

/* Whether a located frame's pc is one that a function could return to. */
bool walk_can_return_to(struct walk *walk, const struct walk_frame *frame);
/* For a located frame that a rule with RULE_GIVES_LOWEST_SP has found. */
void walk_settle_stack_pointer(const struct walk *walk, struct walk_frame *frame);
/* walk_apply for a rule that may be wrong. The caller is located, and checked. */
enum stack_end walk_try(struct walk *walk, const struct rule *rule, const struct walk_frame *callee,
                        struct walk_frame *caller);
