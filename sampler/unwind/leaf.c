#include "sampler/unwind/leaf.h"

#include "sampler/unwind/search.h"
#include "sampler/unwind/unwind.h"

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

/* How a call gets to the leaf, the likeliest last. */
enum lead { LEADS_NOWHERE, LEADS_BY_JUMPS, LEADS_AT_ONCE };

struct leaf_search {
    struct walk *walk;
    const struct walk_frame *leaf;
    uint64_t slot, outer_pc; /* where the caller has saved its own return address, and that */
    struct walk_frame caller;
    enum lead lead; /* of that caller */
    bool has_rival;
};

static struct walk_frame code_at(struct walk *walk, uint64_t pc, bool is_return)
{
    struct walk_frame frame = {.is_return = is_return};
    registers_set(&frame.registers, walk->machine->pc, pc);
    walk_locate(walk, &frame, false);
    return frame;
}

/* Whether the caller's rule finds its return address in the slot, and the stack makes sense from
 * there on. A frame that varies in size fits any slot, and so is a guess. */
static bool fits_stack(const struct leaf_search *search, struct walk_frame *caller)
{
    struct walk *walk = search->walk;
    const struct rule *rule = walk_rule(caller);
    struct walk_frame outer;
    if (rule->cfa.base == walk->machine->fp && !registers_has(&caller->registers, rule->cfa.base)) {
        struct frame_depth depth = rule_table_frame(caller->table, caller->address, true)->depth;
        caller->is_guess = !depth.is_exact;
        registers_set(&caller->registers, rule->cfa.base,
                      depth.is_exact ? frame_sp(walk, caller) + depth.bytes
                                     : search->slot - walk->machine->word_size);
    }
    return (rule->kind == RULE_TABLE || rule->kind == RULE_INFERRED) &&
           walk_apply(walk, rule, caller, &outer) == STACK_GOES_ON &&
           frame_pc(walk, &outer) == search->outer_pc && frame_sp(walk, &outer) > search->slot;
}

static enum lead lead_of(struct walk *walk, const struct walk_frame *leaf,
                         const struct walk_frame *caller)
{
    const struct function_frame *function = rule_table_frame(leaf->table, leaf->address, false);
    if (function->has_start &&
        search_call_target(walk, caller, 0) == function->start + leaf->region->bias)
        return LEADS_AT_ONCE;
    return search_match_call(walk, leaf, caller) == CALLS_IT ? LEADS_BY_JUMPS : LEADS_NOWHERE;
}

static void try_call(struct leaf_search *search, uint64_t return_address)
{
    struct walk *walk = search->walk;
    const struct walk_frame *leaf = search->leaf;
    struct walk_frame linked = *leaf, caller;
    registers_set(&linked.registers, walk->arch->link_register, return_address);
    if (walk_try(walk, walk_rule(leaf), &linked, &caller) != STACK_GOES_ON || !caller.table ||
        !fits_stack(search, &caller))
        return;
    enum lead lead = lead_of(walk, leaf, &caller);
    if (lead == LEADS_NOWHERE || !search_can_unwind(walk, &caller))
        return;
    const struct call_filter *filter = walk->call_filter;
    if (filter->refutes && filter->refutes(filter->context, &leaf->registers, &caller.registers))
        return;
    search->has_rival |=
        search->lead != LEADS_NOWHERE && frame_pc(walk, &search->caller) != return_address;
    if (lead > search->lead) {
        search->caller = caller;
        search->lead = lead;
    }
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

/* The leaf's own frame can still hold a return address that it has loaded back. */
static uint64_t first_slot(const struct walk *walk, const struct walk_frame *leaf)
{
    const struct value_rule *cfa = &walk_rule(leaf)->cfa;
    bool is_from_sp = !cfa->ops && cfa->base == walk->machine->sp;
    return frame_sp(walk, leaf) + (uint64_t)(is_from_sp ? cfa->offset : 0);
}

/* A stale return address lies nearer than the true one, so a find does not end the search. */
bool leaf_find_caller(struct walk *walk, const struct walk_frame *leaf, struct walk_frame *caller)
{
    struct stack_use before = walk->use;
    struct leaf_search search = {.walk = walk, .leaf = leaf};
    unsigned word_size = walk->machine->word_size, candidates = 0;
    uint64_t first = first_slot(walk, leaf), word;
    for (search.slot = first; !search.has_rival && search.slot - first < FRAME_SEARCH_SIZE &&
                              candidates < CANDIDATE_LIMIT &&
                              walk_read(walk, search.slot, word_size, &word) == STACK_GOES_ON;
         search.slot += word_size) {
        search.outer_pc = word & ~walk->signature_bits;
        struct walk_frame outer = code_at(walk, search.outer_pc, true);
        if (!outer.table || !walk_can_return_to(walk, &outer))
            continue;
        candidates++;
        uint64_t function = search_call_target(walk, &outer, 0);
        if (function)
            try_function(&search, function, STUB_LIMIT);
        /* A frame that starts with its return address has no room for a stale one below it. */
        if (search.lead != LEADS_NOWHERE && search.slot - first <= word_size)
            break;
    }
    walk->use = before;
    if (search.lead == LEADS_NOWHERE)
        return false;
    *caller = search.caller;
    caller->is_guess |= search.has_rival;
    return true;
}
