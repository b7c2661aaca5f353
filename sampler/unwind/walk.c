#include "sampler/unwind/walk.h"

#include "sampler/unwind/expression.h"

static bool read_copy(const struct stack_copy *copy, uint64_t address, size_t size, uint64_t *value)
{
    uint64_t offset = address - copy->address;
    if (offset >= copy->size || size > copy->size - offset)
        return false;
    if (size == sizeof *value) /* a copy of known size is one instruction */
        memcpy(value, copy->bytes + offset, sizeof *value);
    else
        memcpy(value, copy->bytes + offset, size);
    return true;
}

/* A split stack has thousands, in the order in which they are needed. */
static bool read_copies(struct walk *walk, uint64_t address, size_t size, uint64_t *value)
{
    const struct snapshot *snapshot = walk->snapshot;
    for (size_t left = snapshot->copy_count; left; left--) {
        if (read_copy(&snapshot->copies[walk->last_copy], address, size, value))
            return true;
        if (++walk->last_copy == snapshot->copy_count)
            walk->last_copy = 0;
    }
    return false;
}

size_t walk_read_process(const struct walk *walk, uint64_t address, void *out, size_t size)
{
    const struct target *process = space_process(walk->space);
    return process ? target_read_memory(process, address, out, size) : 0;
}

static enum stack_end read_beyond_copies(struct walk *walk, uint64_t address, size_t size,
                                         uint64_t *value)
{
    if (address < SMALLEST_PAGE)
        return STACK_END_CORRUPT;
    if (!walk->use.missing_address)
        walk->use.missing_address = address;
    if (!walk->may_read_live_stack)
        return STACK_END_COPY_CUT;
    walk->read_live_stack = true;
    if (read_copy(&walk->live, address, size, value))
        return STACK_GOES_ON;
    /* A frame's slots are not read in order, so start a little lower. */
    walk->live.address = address & ~(uint64_t)(SMALLEST_PAGE - 1);
    walk->live.size =
        walk_read_process(walk, walk->live.address, walk->live.bytes, LIVE_BLOCK_SIZE);
    return read_copy(&walk->live, address, size, value) ? STACK_GOES_ON : STACK_END_UNREADABLE;
}

enum stack_end walk_read(struct walk *walk, uint64_t address, size_t size, uint64_t *value)
{
    *value = 0;
    enum stack_end end = read_copies(walk, address, size, value)
                             ? STACK_GOES_ON
                             : read_beyond_copies(walk, address, size, value);
    if (end == STACK_GOES_ON && address + size > walk->use.reach)
        walk->use.reach = address + size;
    return end;
}

void walk_locate(struct walk *walk, struct walk_frame *frame, bool is_likely)
{
    uint64_t pc = frame_pc(walk, frame);
    struct code_lookup found = space_find_code(walk->space, pc - frame->is_return, is_likely);
    bool takes_former = found.former && (walk->prefers_former || !found.present);
    struct region *region = frame->region = takes_former ? found.former : found.present;
    /* A JIT splits and joins its mappings all the time, and that changes no name. */
    frame->is_contested = found.former && (found.former->module || region->module);
    frame->table = NULL;
    if (region && region->module &&
        image_info(region->module->image)->word_size == walk->machine->word_size) {
        frame->table = rule_table_of(region->module, walk->number);
        frame->address = pc - region->bias;
    }
}

const struct rule *walk_rule(const struct walk_frame *frame)
{
    static const struct rule none = {.kind = RULE_NONE};
    return frame->table ? rule_table_rule(frame->table, frame->address, frame->is_return) : &none;
}

static enum stack_end compute(struct walk *walk, const struct value_rule *rule,
                              const struct registers *registers, uint64_t cfa, uint64_t *value)
{
    if (rule->ops) {
        enum stack_end end = expression_evaluate(walk, rule, registers, cfa, value);
        if (end != STACK_GOES_ON)
            return end;
    } else if (rule->base == BASE_CFA) {
        *value = cfa + (uint64_t)rule->offset;
    } else if (registers_has(registers, rule->base)) {
        *value = registers->value[rule->base] + (uint64_t)rule->offset;
    } else {
        return STACK_END_NO_REGISTER;
    }
    *value &= walk->word_mask;
    return rule->is_in_memory ? walk_read(walk, *value, walk->machine->word_size, value)
                              : STACK_GOES_ON;
}

void walk_begin_caller(const struct rule *rule, const struct walk_frame *callee,
                       struct walk_frame *caller)
{
    caller->registers.known = 0;
    caller->is_return = !(rule->flags & RULE_INTERRUPTS_CALLER);
    caller->is_guess = false;
    caller->follows_guess = callee->follows_guess;
}

/* gcc leaves a register's rule in force after an epilogue has popped it. Its slot is then below the
 * stack pointer, where some engines copy nothing, and the register has the value itself. */
static bool was_popped(const struct walk *walk, const struct value_rule *saved,
                       const struct walk_frame *callee, uint64_t cfa)
{
    return !callee->is_return && !saved->ops && saved->is_in_memory && saved->base == BASE_CFA &&
           saved->target != walk->machine->pc &&
           cfa + (uint64_t)saved->offset < frame_sp(walk, callee) &&
           registers_has(&callee->registers, saved->target);
}

enum stack_end walk_apply(struct walk *walk, const struct rule *rule,
                          const struct walk_frame *callee, struct walk_frame *caller)
{
    const struct registers *from = &callee->registers;
    struct registers *to = &caller->registers;
    uint64_t cfa, value;
    enum stack_end end = compute(walk, &rule->cfa, from, 0, &cfa);
    if (end != STACK_GOES_ON)
        return end;
    walk_begin_caller(rule, callee, caller);
    for (uint64_t kept = rule->kept & from->known; kept; kept &= kept - 1) {
        unsigned number = (unsigned)__builtin_ctzll(kept);
        registers_set(to, number, from->value[number]);
    }
    registers_set(to, walk->machine->sp, cfa);
    for (const struct value_rule *saved = rule->saved; saved < rule->saved + rule->saved_count;
         saved++) {
        uint64_t missing = walk->use.missing_address;
        end = compute(walk, saved, from, cfa, &value);
        if (end == STACK_GOES_ON) {
            registers_set(to, saved->target, value);
        } else if (saved->target == walk->machine->pc) {
            return end;
        } else {
            walk->use.missing_address = missing;
            if (was_popped(walk, saved, callee, cfa))
                registers_set(to, saved->target, from->value[saved->target]);
        }
    }
    to->value[walk->machine->pc] &= ~walk->signature_bits;
    return registers_has(to, walk->machine->pc) ? STACK_GOES_ON : STACK_END_NO_RULES;
}

bool walk_can_return_to(struct walk *walk, const struct walk_frame *frame)
{
    if (!frame->table) {
        /* Generated code may be gone or rewritten by now, so its bytes prove nothing. */
        return frame->region && frame_pc(walk, frame) != frame->region->mapping.start;
    }
    if (rule_table_call_before(frame->table, frame->address)->exists)
        return true;
    const struct rule *rule = walk_rule(frame);
    return (rule->flags & RULE_IS_TRAMPOLINE) ||
           (rule->kind == RULE_OUTERMOST && !(rule->flags & RULE_FROM_EH_FRAME));
}

/* A function's frame pointer is where it has saved its caller's, and its rule says how far that is
 * from its stack pointer. */
void walk_settle_stack_pointer(const struct walk *walk, struct walk_frame *frame)
{
    const struct machine_info *machine = walk->machine;
    const struct rule *rule = walk_rule(frame);
    if (rule->cfa.ops || rule->cfa.base != machine->sp ||
        !registers_has(&frame->registers, machine->fp))
        return;
    for (const struct value_rule *saved = rule->saved; saved < rule->saved + rule->saved_count;
         saved++) {
        if (saved->target != machine->fp || saved->ops || !saved->is_in_memory ||
            (saved->base != BASE_CFA && saved->base != machine->sp))
            continue;
        int64_t height = (int64_t)saved->offset + (saved->base == BASE_CFA ? rule->cfa.offset : 0);
        uint64_t sp = frame->registers.value[machine->fp] - (uint64_t)height;
        if (sp > frame_sp(walk, frame))
            registers_set(&frame->registers, machine->sp, sp);
    }
}

enum stack_end walk_try(struct walk *walk, const struct rule *rule, const struct walk_frame *callee,
                        struct walk_frame *caller)
{
    enum stack_end end = walk_apply(walk, rule, callee, caller);
    if (end != STACK_GOES_ON)
        return end;
    uint64_t sp = frame_sp(walk, caller);
    bool may_be_empty = walk->arch->link_register && !callee->is_return;
    if (sp < frame_sp(walk, callee) + !may_be_empty || sp % walk->machine->word_size)
        return STACK_END_CORRUPT;
    walk_locate(walk, caller, true);
    if (rule->flags & RULE_GIVES_LOWEST_SP)
        walk_settle_stack_pointer(walk, caller);
    return walk_can_return_to(walk, caller) ? STACK_GOES_ON : STACK_END_CORRUPT;
}
