#include "sampler/unwind/step.h"

#include "sampler/unwind/leaf.h"
#include "sampler/unwind/libunwind_step.h"
#include "sampler/unwind/search.h"

/* A C library has at most this many frames around main or a thread's function. */
enum { START_UP_FRAMES = 3 };

static bool has_frame_pointer(const struct walk *walk, const struct walk_frame *frame)
{
    return registers_has(&frame->registers, walk->machine->fp);
}

/* What a wrong rule reads or misses says nothing about how much stack to copy. */
static enum stack_end attempt(struct walk *walk, const struct rule *rule,
                              const struct walk_frame *callee, struct walk_frame *caller)
{
    struct stack_use before = walk->use;
    enum stack_end end = walk_try(walk, rule, callee, caller);
    if (end != STACK_GOES_ON && end != STACK_END_COPY_CUT)
        walk->use = before;
    return end;
}

/* Hand-written code often has rules that hold at its calls but not at every instruction. */
static bool despite_table(struct walk *walk, const struct walk_frame *callee,
                          struct walk_frame *caller)
{
    struct rule rule;
    struct walk_frame other;
    if (!rule_table_infer(callee->table, callee->address, &rule) ||
        attempt(walk, &rule, callee, &other) != STACK_GOES_ON)
        return false;
    *caller = other;
    caller->is_guess = caller->follows_guess = true;
    return true;
}

static enum stack_end by_table(struct walk *walk, rule_applier *apply, const struct rule *rule,
                               const struct walk_frame *callee, struct walk_frame *caller)
{
    enum stack_end end = apply(walk, rule, callee, caller);
    if (end == STACK_END_NO_REGISTER && !has_frame_pointer(walk, callee))
        return search_by_prologue(walk, rule, callee, caller);
    if (end != STACK_GOES_ON)
        return end;
    walk_locate(walk, caller, frame_pc(walk, caller) != 0);
    if (!callee->is_return && caller->is_return && !walk_can_return_to(walk, caller) &&
        despite_table(walk, callee, caller))
        return STACK_GOES_ON;
    /* Those who set up a stack by hand end it with zero. After a guess, so does any garbage. */
    if (caller->is_return && !frame_pc(walk, caller))
        return callee->follows_guess ? STACK_END_NO_MAPPING : STACK_WHOLE;
    /* vfork keeps its return address in a register, and so has an empty frame. */
    if (frame_sp(walk, caller) == frame_sp(walk, callee) && callee->is_return)
        return STACK_END_CORRUPT;
    return caller->region || !caller->is_return ? STACK_GOES_ON : STACK_END_NO_MAPPING;
}

static bool is_at_frame_edge(struct walk *walk, const struct walk_frame *frame, struct rule *rule)
{
    if (frame->is_return)
        return false;
    uint64_t pc = frame_pc(walk, frame);
    uint8_t bytes[ARCH_PATTERN_REACH];
    struct code_view code = {.machine = walk->snapshot->machine, .bytes = bytes, .address = pc};
    code.address -= pc > frame->region->mapping.start;
    code.size = walk_read_process(walk, code.address, bytes, sizeof bytes);
    return arch_of(code.machine)->frame_edge_rule(&code, pc, rule);
}

/* Start-up code clears the frame pointer and the link register, and the first function saves both.
 */
static bool has_first_record(struct walk *walk, const struct walk_frame *frame)
{
    uint64_t sp = frame_sp(walk, frame), fp, link;
    unsigned word = walk->machine->word_size;
    return walk->arch->link_register && frame->registers.value[walk->machine->fp] == sp &&
           walk_read(walk, sp, word, &fp) == STACK_GOES_ON && !fp &&
           walk_read(walk, sp + word, word, &link) == STACK_GOES_ON && !link;
}

static enum stack_end by_frame_chain(struct walk *walk, const struct walk_frame *callee,
                                     struct walk_frame *caller)
{
    enum { FRAME_SIZE_LIMIT = 8 << 20, GENERATED_FRAME_LIMIT = 4 << 10 };
    struct rule rule;
    if (is_at_frame_edge(walk, callee, &rule) &&
        attempt(walk, &rule, callee, caller) == STACK_GOES_ON)
        return STACK_GOES_ON;
    if (!has_frame_pointer(walk, callee))
        return STACK_END_NO_REGISTER;
    if (has_first_record(walk, callee))
        return STACK_WHOLE;
    struct stack_use before = walk->use;
    uint64_t distance = callee->registers.value[walk->machine->fp] - frame_sp(walk, callee);
    if (distance > FRAME_SIZE_LIMIT)
        return STACK_END_NO_RULES;
    walk->arch->frame_chain_rule(walk->snapshot->machine, &rule);
    enum stack_end end = attempt(walk, &rule, callee, caller);
    /* Generated frames are small: far past the copy, the register holds something else. */
    bool is_cut = end == STACK_END_COPY_CUT && (callee->table || distance < GENERATED_FRAME_LIMIT);
    if (end == STACK_GOES_ON || is_cut)
        return end;
    walk->use = before;
    return STACK_END_NO_RULES;
}

static enum stack_end without_table(struct walk *walk, const struct rule *rule,
                                    const struct walk_frame *callee, struct walk_frame *caller)
{
    if (!callee->is_return && walk->arch->is_newborn(walk->snapshot->machine, &callee->registers))
        return STACK_WHOLE;
    if (rule->kind == RULE_INFERRED) {
        enum stack_end end = attempt(walk, rule, callee, caller);
        if (end == STACK_GOES_ON || end == STACK_END_COPY_CUT)
            return end;
    }
    enum stack_end end = by_frame_chain(walk, callee, caller);
    /* JITs keep the chain. Compiled code may just have left its caller's frame pointer alone. */
    if (end != STACK_GOES_ON || !callee->table)
        return end;
    caller->is_guess = caller->follows_guess = true;
    return search_match_call(walk, callee, caller) == CALLS_ELSEWHERE ? STACK_END_NO_RULES
                                                                      : STACK_GOES_ON;
}

/* Go's runtime works on a stack of its own, which is whole at the function that switched to it. */
static enum stack_end across_switch(struct walk *walk, const struct rule *rule,
                                    const struct walk_frame *callee, struct walk_frame *caller)
{
    if (!callee->is_return && attempt(walk, rule, callee, caller) == STACK_GOES_ON)
        return STACK_GOES_ON;
    if (!(rule->flags & RULE_KEEPS_FRAME_CHAIN))
        return STACK_WHOLE;
    walk->use.met_switch = true;
    struct stack_use before = walk->use;
    struct rule chain;
    walk->arch->frame_chain_rule(walk->snapshot->machine, &chain);
    if (walk_apply(walk, &chain, callee, caller) == STACK_GOES_ON) {
        walk_locate(walk, caller, false);
        if (chain.flags & RULE_GIVES_LOWEST_SP)
            walk_settle_stack_pointer(walk, caller);
        caller->is_guess = caller->follows_guess = true;
        if (caller->table == callee->table && walk_can_return_to(walk, caller))
            return STACK_GOES_ON;
    }
    walk->use = before;
    return STACK_WHOLE;
}

/* A call through a bad pointer faults with nothing but its return address pushed. */
static enum stack_end from_nowhere(struct walk *walk, const struct walk_frame *callee,
                                   struct walk_frame *caller)
{
    struct rule rule;
    walk->arch->entry_rule(walk->snapshot->machine, &rule);
    if (attempt(walk, &rule, callee, caller) != STACK_GOES_ON)
        return STACK_END_NO_MAPPING;
    caller->is_guess = caller->follows_guess = true;
    return STACK_GOES_ON;
}

enum stack_end step_surely(struct walk *walk, rule_applier *apply, const struct walk_frame *callee,
                           struct walk_frame *caller)
{
    if (!callee->region)
        return from_nowhere(walk, callee, caller);
    const struct rule *rule = walk_rule(callee);
    switch (rule->kind) {
    case RULE_OUTERMOST:
        return STACK_WHOLE;
    case RULE_TABLE:
        return by_table(walk, apply, rule, callee, caller);
    case RULE_SWITCHES:
        return across_switch(walk, rule, callee, caller);
    default:
        return without_table(walk, rule, callee, caller);
    }
}

static bool has_table_rule(const struct walk_frame *frame)
{
    enum rule_kind kind = walk_rule(frame)->kind;
    return kind != RULE_NONE && kind != RULE_INFERRED;
}

static enum stack_end step_or_search(struct walk *walk, rule_applier *apply,
                                     const struct walk_frame *callee, struct walk_frame *caller)
{
    if (leaf_lacks_link(walk, callee))
        return leaf_find_caller(walk, callee, caller) ? STACK_GOES_ON
                                                      : search_past_caller(walk, callee, caller);
    enum stack_end end = step_surely(walk, apply, callee, caller);
    bool is_by_chain =
        end == STACK_GOES_ON && caller->is_guess && callee->table && !has_table_rule(callee);
    if ((is_by_chain || end == STACK_END_NO_RULES) && search_by_link(walk, callee, caller))
        return STACK_GOES_ON;
    if (is_by_chain)
        return search_for_skipped_caller(walk, callee, caller);
    bool has_wrong_rule = end == STACK_END_NO_MAPPING && callee->table && !callee->is_return;
    if (end != STACK_END_NO_REGISTER && end != STACK_END_NO_RULES && !has_wrong_rule)
        return end;
    return search_stack(walk, end, callee, caller);
}

enum stack_end step_with_cfi(struct walk *walk, const struct walk_frame *callee,
                             struct walk_frame *caller)
{
    return step_or_search(walk, walk_apply, callee, caller);
}

enum stack_end step_with_libunwind(struct walk *walk, const struct walk_frame *callee,
                                   struct walk_frame *caller)
{
    return step_or_search(walk, libunwind_apply, callee, caller);
}

static bool is_start_up_code(struct walk *walk, const struct walk_frame *frame)
{
    struct stack_use before = walk->use;
    struct walk_frame frames[2] = {*frame};
    enum stack_end end = STACK_GOES_ON;
    for (unsigned i = 0; i < START_UP_FRAMES && end == STACK_GOES_ON; i++)
        end = step_surely(walk, walk_apply, &frames[i % 2], &frames[(i + 1) % 2]);
    walk->use = before;
    return end == STACK_WHOLE;
}

/* The chain says nothing of a function that is not in it: the innermost one, a signal trampoline,
 * the C library where it starts a thread or blocks one. Rules are used for those. */
enum stack_end step_with_frame_pointer(struct walk *walk, const struct walk_frame *callee,
                                       struct walk_frame *caller)
{
    const struct rule *rule = walk_rule(callee);
    bool is_in_blocking_library = walk->snapshot->blocked && callee->region == walk->innermost;
    if (!callee->is_return || !has_frame_pointer(walk, callee) || is_in_blocking_library ||
        rule->kind == RULE_OUTERMOST || rule->kind == RULE_SWITCHES ||
        (rule->flags & RULE_INTERRUPTS_CALLER))
        return step_with_cfi(walk, callee, caller);
    enum stack_end end = by_frame_chain(walk, callee, caller);
    if (end == STACK_END_NO_RULES && is_start_up_code(walk, callee))
        return step_with_cfi(walk, callee, caller);
    return end;
}
