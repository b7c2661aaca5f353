#include "sampler/unwind/search.h"

#include "sampler/unwind/step.h"

#include <sys/param.h>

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

uint64_t search_call_target(struct walk *walk, const struct walk_frame *caller, uint64_t wanted)
{
    if (!caller->table)
        return 0;
    struct call_site call = *rule_table_call_before(caller->table, caller->address);
    for (int hop = 1;; hop++) {
        uint64_t target = 0, operand = call.operand + caller->region->bias;
        if (call.has_slot && walk_read_process(walk, operand, &target, walk->machine->word_size))
            return target;
        if (!call.has_target)
            return 0;
        if (operand == wanted || hop == FORWARD_LIMIT ||
            !rule_table_forwards(caller->table, call.operand, &call))
            return operand;
    }
}

enum call_match search_match_call(struct walk *walk, const struct walk_frame *callee,
                                  const struct walk_frame *caller)
{
    /* A pointer that was called through can hold another function by now. */
    if (!caller->table || !caller->is_return ||
        !rule_table_call_before(caller->table, caller->address)->has_target)
        return CALLS_UNKNOWN;
    struct walk_frame entry = {0};
    registers_set(&entry.registers, walk->machine->pc, search_call_target(walk, caller, 0));
    walk_locate(walk, &entry, false);
    if (!entry.table)
        return CALLS_UNKNOWN;
    const struct extent *extent = rule_table_extent(entry.table, entry.address);
    if (entry.table == callee->table &&
        extent_contains(extent, callee->address - callee->is_return))
        return CALLS_IT;
    return extent->is_open ? CALLS_UNKNOWN : CALLS_ELSEWHERE;
}

static bool has_call_in_memory(struct walk *walk, const struct walk_frame *frame)
{
    uint8_t code[INSTRUCTION_SIZE_LIMIT];
    uint64_t pc = frame_pc(walk, frame);
    DESTROY(decoder)
    struct decoder *decoder = decoder_create(machine_info(walk->snapshot->machine)->elf_machine);
    struct instruction call;
    return decoder && walk_read_process(walk, pc - sizeof code, code, sizeof code) == sizeof code &&
           decoder_call_before(decoder, code, sizeof code, pc, &call);
}

/* Whether the word is worth more than this quick look. */
static bool is_return_address(struct walk *walk, uint64_t word)
{
    struct walk_frame frame;
    frame.is_return = true;
    frame.registers.value[walk->machine->pc] = word & ~walk->signature_bits;
    walk_locate(walk, &frame, false);
    return frame.region &&
           (frame.table ? walk_can_return_to(walk, &frame) : has_call_in_memory(walk, &frame));
}

enum trial { TRIAL_FAILS, TRIAL_UNDECIDED, TRIAL_PASSES };

/* The stack pointers of the frames that a trial went through. */
struct trail {
    uint64_t sps[TRIAL_STEPS];
    unsigned count;
};

static bool is_on_trail(const struct trail *trail, uint64_t sp)
{
    for (unsigned i = 0; i < trail->count; i++) {
        if (trail->sps[i] == sp)
            return true;
    }
    return false;
}

/* A stale return address soon leads astray: to nonsense, or to a slot that a later call to another
 * function has taken over. */
static enum trial try_unwinding(struct walk *walk, const struct walk_frame *from, bool checks_calls,
                                struct trail *trail)
{
    struct stack_use before = walk->use;
    struct walk_frame frames[2] = {*from};
    enum stack_end end = STACK_GOES_ON;
    for (trail->count = 0; trail->count < TRIAL_STEPS && end == STACK_GOES_ON; trail->count++) {
        struct walk_frame *callee = &frames[trail->count % 2];
        struct walk_frame *caller = &frames[(trail->count + 1) % 2];
        trail->sps[trail->count] = frame_sp(walk, callee);
        end = step_surely(walk, walk_apply, callee, caller);
        if (end == STACK_GOES_ON && caller->is_return &&
            (!walk_can_return_to(walk, caller) ||
             (checks_calls && search_match_call(walk, callee, caller) == CALLS_ELSEWHERE)))
            end = STACK_END_CORRUPT;
    }
    walk->use = before;
    if (end == STACK_WHOLE || end == STACK_GOES_ON)
        return TRIAL_PASSES;
    return end == STACK_END_NO_RULES || end == STACK_END_NO_REGISTER || end == STACK_END_COPY_CUT
               ? TRIAL_UNDECIDED
               : TRIAL_FAILS;
}

bool search_can_unwind(struct walk *walk, const struct walk_frame *frame)
{
    struct trail trail;
    return try_unwinding(walk, frame, true, &trail) != TRIAL_FAILS;
}

struct caller_search {
    struct walk *walk;
    const struct walk_frame *callee;
    const struct rule *rule; /* needs the frame pointer; NULL to go by the return address alone */
    uint64_t function;       /* where the callee starts; 0 if unknown */
    uint64_t from, to;       /* `from` moves on with each candidate */
    unsigned trials;
};

static void plan(struct caller_search *search, enum stack_end why, struct rule *chain)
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
        walk->arch->frame_chain_rule(walk->snapshot->machine, chain);
        search->rule = chain;
    }
}

/* A link register is saved just above the frame pointer, unless the code leaves that alone. Of the
 * two values, the caller's is the one that points nearer above the slot. */
static bool is_in_frame_record(const struct caller_search *search, uint64_t slot)
{
    const struct machine_info *machine = search->walk->machine;
    const struct registers *registers = &search->callee->registers;
    uint64_t below;
    return !registers_has(registers, machine->fp) ||
           walk_read(search->walk, slot - machine->word_size, machine->word_size, &below) !=
               STACK_GOES_ON ||
           registers->value[machine->fp] <= slot ||
           below - slot <= registers->value[machine->fp] - slot;
}

/* The caller, were its return address in this slot. */
static bool caller_at(const struct caller_search *search, uint64_t slot, struct walk_frame *caller)
{
    struct walk *walk = search->walk;
    const struct machine_info *machine = walk->machine;
    if (search->rule) {
        /* The slot is not always next to the frame pointer: libffi keeps two words between. */
        const struct value_rule *cfa = &search->rule->cfa;
        bool is_from_fp = machine->fp == cfa->base && !cfa->op_count && !cfa->is_in_memory;
        uint64_t fp = is_from_fp ? slot + machine->word_size - (uint64_t)cfa->offset
                                 : slot - machine->word_size;
        return try_frame_pointer(walk, search->rule, search->callee, fp, caller) == STACK_GOES_ON;
    }
    struct rule rule;
    if (walk->arch->link_register && is_in_frame_record(search, slot)) {
        walk->arch->frame_chain_rule(walk->snapshot->machine, &rule);
        return try_frame_pointer(walk, &rule, search->callee, slot - machine->word_size, caller) ==
               STACK_GOES_ON;
    }
    rule_init(&rule, RULE_INFERRED, walk->snapshot->machine, machine->sp,
              (int64_t)(slot - frame_sp(walk, search->callee)));
    if (walk->arch->link_register)
        rule.flags |= RULE_GIVES_LOWEST_SP;
    return walk_try(walk, &rule, search->callee, caller) == STACK_GOES_ON;
}

static bool next_candidate(struct caller_search *search, struct walk_frame *candidate)
{
    struct walk *walk = search->walk;
    unsigned word_size = walk->machine->word_size;
    while (search->from < search->to && search->trials < TRIAL_LIMIT) {
        uint64_t word, slot = search->from;
        search->from += word_size;
        if (walk_read(walk, slot, word_size, &word) != STACK_GOES_ON)
            return false;
        if (is_return_address(walk, word) && caller_at(search, slot, candidate)) {
            candidate->is_guess = candidate->follows_guess = true;
            return true;
        }
    }
    return false;
}

static enum trial try_candidate(struct caller_search *search, const struct walk_frame *candidate,
                                struct trail *trail)
{
    search->trials++;
    return try_unwinding(search->walk, candidate, !search->function, trail);
}

/* For a function whose start is known: a call to it, or else the nearest call through a pointer. */
static bool find_call_to_function(struct caller_search *search, struct walk_frame *caller,
                                  bool *is_called)
{
    struct walk_frame candidate;
    struct trail trail;
    bool is_found = false;
    while (!*is_called && next_candidate(search, &candidate)) {
        uint64_t target = search_call_target(search->walk, &candidate, search->function);
        if (target ? target != search->function : is_found)
            continue;
        enum trial trial = try_candidate(search, &candidate, &trail);
        /* No caller lies past the start of the stack. */
        if (trial == TRIAL_PASSES && trail.count < TRIAL_STEPS)
            search->to = trail.sps[trail.count - 1];
        *is_called = target && trial != TRIAL_FAILS;
        if (*is_called || trial == TRIAL_PASSES) {
            *caller = candidate;
            is_found = true;
        }
    }
    return is_found;
}

/* Whether a later slot gives another way to the same start of the stack. One of the two is stale.
 */
static bool has_rival(struct caller_search *search, const struct trail *chosen)
{
    struct walk *walk = search->walk;
    struct stack_use before = walk->use;
    struct walk_frame rival;
    struct trail trail;
    bool is_found = false;
    search->to = MIN(search->to, chosen->sps[chosen->count - 1]);
    while (!is_found && next_candidate(search, &rival))
        is_found = !is_on_trail(chosen, frame_sp(walk, &rival)) &&
                   search_match_call(walk, search->callee, &rival) != CALLS_ELSEWHERE &&
                   try_candidate(search, &rival, &trail) == TRIAL_PASSES &&
                   (trail.count == TRIAL_STEPS || is_on_trail(chosen, trail.sps[trail.count - 1]));
    walk->use = before;
    return is_found;
}

/* For code of which nothing is known: the nearest call that can have led to it. */
static enum trial find_nearest_call(struct caller_search *search, struct walk_frame *caller,
                                    struct trail *trail)
{
    enum trial trial = TRIAL_FAILS;
    while (trial == TRIAL_FAILS && next_candidate(search, caller)) {
        if (search_match_call(search->walk, search->callee, caller) != CALLS_ELSEWHERE)
            trial = try_candidate(search, caller, trail);
    }
    return trial;
}

static bool find_sole_call(struct caller_search *search, struct walk_frame *caller)
{
    struct trail trail;
    enum trial trial = find_nearest_call(search, caller, &trail);
    return trial == TRIAL_UNDECIDED ||
           (trial == TRIAL_PASSES && (search->rule || !has_rival(search, &trail)));
}

enum stack_end search_for_skipped_caller(struct walk *walk, const struct walk_frame *callee,
                                         struct walk_frame *caller)
{
    if (search_match_call(walk, callee, caller) == CALLS_IT)
        return STACK_GOES_ON;
    struct caller_search search = {.walk = walk, .callee = callee, .from = frame_sp(walk, callee)};
    const struct machine_info *machine = walk->machine;
    search.to = MIN(search.from + BLIND_SEARCH_SIZE, frame_sp(walk, caller) - machine->word_size);
    /* A frame record need not be at the top of its frame. */
    if (walk->arch->link_register && registers_has(&callee->registers, machine->fp))
        search.to = MIN(search.to, callee->registers.value[machine->fp]);
    struct walk_frame nearer;
    struct trail trail;
    if (find_nearest_call(&search, &nearer, &trail) != TRIAL_PASSES)
        return STACK_GOES_ON;
    *caller = nearer;
    return search_match_call(walk, callee, caller) == CALLS_IT && !has_rival(&search, &trail)
               ? STACK_GOES_ON
               : STACK_END_NO_RULES;
}

bool search_by_link(struct walk *walk, const struct walk_frame *callee, struct walk_frame *caller)
{
    if (!walk->arch->link_register || callee->is_return)
        return false;
    struct rule rule;
    struct walk_frame linked;
    struct trail trail;
    /* A frame record with that same address is the code's own, and says more. */
    uint64_t saved;
    const uint64_t *values = callee->registers.value;
    if (snapshot_read(walk->snapshot, values[walk->machine->fp] + sizeof saved, &saved,
                      sizeof saved) &&
        !((saved ^ values[walk->arch->link_register]) & ~walk->signature_bits))
        return false;
    walk->arch->entry_rule(walk->snapshot->machine, &rule);
    rule.flags |= RULE_GIVES_LOWEST_SP;
    /* After a call of its own, the register leads back into the code that has no rules. */
    if (walk_try(walk, &rule, callee, &linked) != STACK_GOES_ON ||
        walk_rule(&linked)->kind != RULE_TABLE ||
        search_match_call(walk, callee, &linked) == CALLS_ELSEWHERE ||
        try_unwinding(walk, &linked, true, &trail) != TRIAL_PASSES)
        return false;
    *caller = linked;
    caller->is_guess = caller->follows_guess = true;
    return true;
}

enum stack_end search_past_caller(struct walk *walk, const struct walk_frame *leaf,
                                  struct walk_frame *outer)
{
    struct caller_search search = {.walk = walk, .callee = leaf, .from = frame_sp(walk, leaf)};
    search.to = search.from + BLIND_SEARCH_SIZE;
    struct trail trail;
    walk->use.lacked_register = true;
    while (next_candidate(&search, outer)) {
        if (try_candidate(&search, outer, &trail) == TRIAL_PASSES)
            return STACK_GOES_ON;
    }
    return STACK_END_NO_REGISTER;
}

enum stack_end search_stack(struct walk *walk, enum stack_end why, const struct walk_frame *callee,
                            struct walk_frame *caller)
{
    struct caller_search search = {.walk = walk, .callee = callee};
    struct rule chain;
    plan(&search, why, &chain);
    bool is_called = false;
    bool is_found = search.function ? find_call_to_function(&search, caller, &is_called)
                                    : find_sole_call(&search, caller);
    walk->use.lacked_register |= why == STACK_END_NO_REGISTER && !is_called;
    return is_found ? STACK_GOES_ON : why;
}
