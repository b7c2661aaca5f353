#include "sampler/unwind/leaf.h"

#include "sampler/unwind/search.h"

enum { FRAME_SEARCH_SIZE = 16 << 10, CANDIDATE_LIMIT = 16, STUB_LIMIT = 2 };

bool leaf_lacks_link(const struct walk *walk, const struct walk_frame *frame)
{
    unsigned link = walk->arch->link_register;
    if (!link || frame->is_return || registers_has(&frame->registers, link))
        return false;
    const struct rule *rule = walk_rule(frame);
    for (const struct value_rule *saved = rule->saved; saved < rule->saved + rule->saved_count;
         saved++) {
        if (saved->target == walk->machine->pc)
            return !saved->ops && !saved->is_in_memory && saved->base == link;
    }
    return false;
}

struct leaf_search {
    struct walk *walk;
    const struct walk_frame *leaf;
    uint64_t slot, outer_pc; /* where the caller has saved its own return address, and that */
    bool follows_jumps;      /* from the function that is called, to the leaf */
    unsigned found;
    struct walk_frame caller;
};

static struct walk_frame code_at(struct walk *walk, uint64_t pc, bool is_return)
{
    struct walk_frame frame = {.is_return = is_return};
    registers_set(&frame.registers, walk->machine->pc, pc);
    walk_locate(walk, &frame, false);
    return frame;
}

/* Whether the caller's rule finds its return address in the slot. */
static bool fits_stack(const struct leaf_search *search, struct walk_frame *caller)
{
    struct walk *walk = search->walk;
    const struct rule *rule = walk_rule(caller);
    struct walk_frame outer;
    if (rule->cfa.base == walk->machine->fp && !registers_has(&caller->registers, rule->cfa.base))
        registers_set(&caller->registers, rule->cfa.base, search->slot - walk->machine->word_size);
    return (rule->kind == RULE_TABLE || rule->kind == RULE_INFERRED) &&
           walk_apply(walk, rule, caller, &outer) == STACK_GOES_ON &&
           frame_pc(walk, &outer) == search->outer_pc && frame_sp(walk, &outer) > search->slot;
}

static void try_call(struct leaf_search *search, uint64_t return_address)
{
    struct walk *walk = search->walk;
    const struct walk_frame *leaf = search->leaf;
    struct walk_frame linked = *leaf, caller;
    registers_set(&linked.registers, walk->arch->link_register, return_address);
    if (walk_try(walk, walk_rule(leaf), &linked, &caller) != STACK_GOES_ON ||
        !fits_stack(search, &caller))
        return;
    const struct function_frame *function = rule_table_frame(leaf->table, leaf->address, false);
    bool calls_it = search->follows_jumps
                        ? search_match_call(walk, leaf, &caller) == CALLS_IT
                        : function->has_start && search_call_target(walk, &caller, 0) ==
                                                     function->start + leaf->region->bias;
    if (calls_it && !search->found++)
        search->caller = caller;
}

/* Tries each call that can be made in the frame of a call to this function. */
static void try_function(struct leaf_search *search, uint64_t function, unsigned stubs_left)
{
    struct walk *walk = search->walk;
    struct walk_frame entry = code_at(walk, function, false);
    if (!entry.table)
        return;
    const struct extent *extent = rule_table_extent(entry.table, entry.address);
    uint64_t bias = entry.region->bias;
    for (size_t i = 0; i < extent->call_count; i++)
        try_call(search, extent->return_addresses[i] + bias);
    for (size_t i = 0; stubs_left && i < extent->range_count; i++) {
        struct call_site jump;
        uint64_t target = 0;
        if (rule_table_forwards(entry.table, extent->ranges[i].start, &jump) && jump.has_slot &&
            walk_read_process(walk, jump.operand + bias, &target, walk->machine->word_size))
            try_function(search, target, stubs_left - 1);
    }
}

bool leaf_find_caller(struct walk *walk, const struct walk_frame *leaf, struct walk_frame *caller)
{
    struct stack_use before = walk->use;
    struct leaf_search search = {.walk = walk, .leaf = leaf};
    unsigned word_size = walk->machine->word_size, candidates = 0;
    uint64_t sp = frame_sp(walk, leaf), word;
    for (search.slot = sp;
         !search.found && search.slot - sp < FRAME_SEARCH_SIZE && candidates < CANDIDATE_LIMIT &&
         walk_read(walk, search.slot, word_size, &word) == STACK_GOES_ON;
         search.slot += word_size) {
        search.outer_pc = word & ~walk->arch->signature_bits;
        struct walk_frame outer = code_at(walk, search.outer_pc, true);
        if (!outer.table || !walk_can_return_to(walk, &outer))
            continue;
        candidates++;
        uint64_t function = search_call_target(walk, &outer, 0);
        for (int pass = 0; function && !search.found && pass < 2; pass++) {
            search.follows_jumps = pass;
            try_function(&search, function, STUB_LIMIT);
        }
    }
    walk->use = before;
    if (!search.found)
        return false;
    *caller = search.caller;
    caller->is_guess = search.found > 1;
    return true;
}
