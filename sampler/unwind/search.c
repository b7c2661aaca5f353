#include "sampler/unwind/search.h"

#include "sampler/unwind/step.h"

enum {
    FRAME_SEARCH_SIZE = 1 << 20,  /* for a frame that is known to be of variable size */
    BLIND_SEARCH_SIZE = 16 << 10, /* for one of which nothing is known */
    WRONG_RULE_SEARCH_SIZE = 128, /* for one whose rule has missed a few pushes */
    TRIAL_STEPS = 256,
    TRIAL_LIMIT = 64,
    FORWARD_LIMIT = 3,
};

static enum stack_end try_frame_pointer(struct walk *walk, const struct rule *rule,
                                        const struct walk_frame *callee, uint64_t fp,
                                        struct walk_frame *caller)
{
    struct walk_frame completed = *callee;
    registers_set(&completed.registers, walk->machine->fp, fp);
    return walk_try(walk, rule, &completed, caller);
}

enum stack_end search_by_prologue(struct walk *walk, const struct rule *rule,
                                  const struct walk_frame *callee, struct walk_frame *caller)
{
    struct frame_depth depth =
        rule_table_frame(callee->table, callee->address, callee->is_return)->depth;
    if (!depth.is_exact)
        return STACK_END_NO_REGISTER;
    enum stack_end end =
        try_frame_pointer(walk, rule, callee, frame_sp(walk, callee) + depth.bytes, caller);
    return end == STACK_GOES_ON || end == STACK_END_COPY_CUT ? end : STACK_END_NO_REGISTER;
}

enum call_match { CALLS_ELSEWHERE, CALLS_UNKNOWN, CALLS_IT };

/* Follows the caller's call through PLT stubs and the GOT. */
static enum call_match match_call(struct walk *walk, const struct walk_frame *caller,
                                  uint64_t function)
{
    if (!caller->table)
        return CALLS_UNKNOWN;
    struct call_site call = *rule_table_call_before(caller->table, caller->address);
    for (int hop = 0; hop < FORWARD_LIMIT; hop++) {
        uint64_t target = 0, operand = call.operand + caller->region->bias;
        if (call.has_slot && walk_read_process(walk, operand, &target, walk->machine->word_size))
            return target == function ? CALLS_IT : CALLS_ELSEWHERE;
        if (!call.has_target)
            return CALLS_UNKNOWN;
        if (operand == function)
            return CALLS_IT;
        if (!rule_table_forwards(caller->table, call.operand, &call))
            break;
    }
    return CALLS_ELSEWHERE;
}

static bool has_call_in_memory(struct walk *walk, const struct walk_frame *frame)
{
    uint8_t code[INSTRUCTION_SIZE_LIMIT];
    uint64_t pc = frame_pc(walk, frame);
    DESTROY(decoder)
    struct decoder *decoder = decoder_create(arch_elf_machine(walk->snapshot->machine));
    struct instruction call;
    return decoder && walk_read_process(walk, pc - sizeof code, code, sizeof code) == sizeof code &&
           decoder_call_before(decoder, code, sizeof code, pc, &call);
}

/* Whether the word is worth more than this quick look. */
static bool is_return_address(struct walk *walk, uint64_t word)
{
    struct walk_frame frame;
    frame.is_return = true;
    frame.registers.value[walk->machine->pc] = word;
    walk_locate(walk, &frame, false);
    return frame.region &&
           (frame.table ? walk_can_return_to(walk, &frame) : has_call_in_memory(walk, &frame));
}

enum trial { TRIAL_FAILS, TRIAL_UNDECIDED, TRIAL_PASSES };

/* A stale return address soon leads astray. *top is where the stack ends, if it is reached. */
static enum trial try_unwinding(struct walk *walk, const struct walk_frame *from, uint64_t *top)
{
    struct stack_use before = walk->use;
    struct walk_frame frames[2] = {*from};
    enum stack_end end = STACK_GOES_ON;
    unsigned steps = 0;
    for (; steps < TRIAL_STEPS && end == STACK_GOES_ON; steps++) {
        struct walk_frame *caller = &frames[(steps + 1) % 2];
        end = step_surely(walk, walk_apply, &frames[steps % 2], caller);
        if (end == STACK_GOES_ON && caller->is_return && !walk_can_return_to(walk, caller))
            end = STACK_END_CORRUPT;
    }
    walk->use = before;
    if (end == STACK_WHOLE)
        *top = frame_sp(walk, &frames[(steps - 1) % 2]);
    if (end == STACK_WHOLE || end == STACK_GOES_ON)
        return TRIAL_PASSES;
    return end == STACK_END_NO_RULES || end == STACK_END_NO_REGISTER || end == STACK_END_COPY_CUT
               ? TRIAL_UNDECIDED
               : TRIAL_FAILS;
}

struct search {
    struct walk *walk;
    const struct walk_frame *callee;
    const struct rule *rule; /* needs the frame pointer; NULL to go by the return address alone */
    uint64_t function;       /* where the callee starts; 0 if unknown */
    uint64_t from, to;
};

static void plan(struct search *search, enum stack_end why, struct rule *chain)
{
    struct walk *walk = search->walk;
    const struct walk_frame *callee = search->callee;
    const struct rule *rule = walk_rule(callee);
    bool lacks_fp = !registers_has(&callee->registers, walk->machine->fp);
    search->from = frame_sp(walk, callee);
    search->to = search->from + BLIND_SEARCH_SIZE;
    if (why == STACK_END_NO_MAPPING) {
        search->to = search->from + WRONG_RULE_SEARCH_SIZE;
    } else if (rule->kind == RULE_TABLE && lacks_fp) {
        const struct function_frame *frame =
            rule_table_frame(callee->table, callee->address, callee->is_return);
        search->rule = rule;
        search->function = frame->has_start ? frame->start + callee->region->bias : 0;
        search->from += frame->depth.is_exact ? 0 : frame->depth.bytes;
        search->from += walk->machine->word_size;
        search->to = search->from + FRAME_SEARCH_SIZE;
    } else if (lacks_fp && (!callee->table || rule->cfa.base == walk->machine->fp)) {
        arch_frame_chain_rule(walk->snapshot->machine, chain);
        search->rule = chain;
    }
}

/* The caller, were its return address in this slot. */
static bool caller_at(const struct search *search, uint64_t slot, struct walk_frame *caller)
{
    struct walk *walk = search->walk;
    const struct machine_info *machine = walk->machine;
    if (search->rule) {
        return try_frame_pointer(walk, search->rule, search->callee, slot - machine->word_size,
                                 caller) == STACK_GOES_ON;
    }
    struct rule rule;
    rule_init(&rule, RULE_INFERRED, walk->snapshot->machine, machine->sp,
              (int64_t)(slot - frame_sp(walk, search->callee)));
    return walk_try(walk, &rule, search->callee, caller) == STACK_GOES_ON;
}

enum stack_end search_stack(struct walk *walk, enum stack_end why, const struct walk_frame *callee,
                            struct walk_frame *caller)
{
    struct search search = {.walk = walk, .callee = callee};
    struct rule chain;
    plan(&search, why, &chain);
    enum trial best = TRIAL_FAILS;
    bool is_called = false;
    unsigned trials = 0, word_size = walk->machine->word_size;
    for (uint64_t slot = search.from; slot < search.to && trials < TRIAL_LIMIT; slot += word_size) {
        uint64_t word;
        struct walk_frame candidate;
        if (walk_read(walk, slot, word_size, &word) != STACK_GOES_ON)
            break;
        if (!is_return_address(walk, word) || !caller_at(&search, slot, &candidate))
            continue;
        candidate.is_guess = candidate.follows_guess = true;
        enum call_match match =
            search.function ? match_call(walk, &candidate, search.function) : CALLS_UNKNOWN;
        if (match == CALLS_ELSEWHERE || (match == CALLS_UNKNOWN && best == TRIAL_PASSES))
            continue;
        trials++;
        enum trial trial = try_unwinding(walk, &candidate, &search.to);
        is_called = match == CALLS_IT && trial != TRIAL_FAILS;
        if (is_called || trial > best) {
            *caller = candidate;
            best = trial;
        }
        /* With nothing to tell candidates apart, the nearest is the likeliest. */
        if (is_called || (!search.function && best != TRIAL_FAILS))
            break;
    }
    walk->use.lacked_register |= why == STACK_END_NO_REGISTER && !is_called;
    bool is_found = is_called || best == TRIAL_PASSES || (!search.function && best != TRIAL_FAILS);
    return is_found ? STACK_GOES_ON : why;
}
