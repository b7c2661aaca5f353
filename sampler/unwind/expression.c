#include "sampler/unwind/expression.h"

#include <dwarf.h>

enum { DEPTH_LIMIT = 32, STEP_LIMIT = 1000 };

struct evaluation {
    struct walk *walk;
    const struct registers *registers;
    uint64_t stack[DEPTH_LIMIT];
    size_t depth;
    enum stack_end end; /* the first failure */
};

static void fail(struct evaluation *state, enum stack_end why)
{
    if (state->end == STACK_GOES_ON)
        state->end = why;
}

static void push(struct evaluation *state, uint64_t value)
{
    if (state->depth < DEPTH_LIMIT)
        state->stack[state->depth++] = value & state->walk->word_mask;
    else
        fail(state, STACK_END_NO_RULES);
}

static uint64_t peek(struct evaluation *state, uint64_t below_top)
{
    if (below_top < state->depth)
        return state->stack[state->depth - 1 - below_top];
    fail(state, STACK_END_NO_RULES);
    return 0;
}

static uint64_t pop(struct evaluation *state)
{
    uint64_t value = peek(state, 0);
    state->depth -= state->depth > 0;
    return value;
}

static int64_t with_sign(const struct evaluation *state, uint64_t value)
{
    return state->walk->machine->word_size == 4 ? (int32_t)value : (int64_t)value;
}

static void push_register(struct evaluation *state, uint64_t number, uint64_t offset)
{
    if (number < REGISTER_LIMIT && registers_has(state->registers, (unsigned)number))
        push(state, state->registers->value[number] + offset);
    else
        fail(state, STACK_END_NO_REGISTER);
}

static void dereference(struct evaluation *state, uint64_t size)
{
    uint64_t address = pop(state), value = 0;
    if (!size || size > sizeof value)
        fail(state, STACK_END_NO_RULES);
    if (state->end == STACK_GOES_ON)
        fail(state, walk_read(state->walk, address, size, &value));
    push(state, value);
}

static uint64_t combine(struct evaluation *state, uint8_t atom, uint64_t left, uint64_t right)
{
    int64_t a = with_sign(state, left), b = with_sign(state, right);
    switch (atom) {
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_and:
        return left & right;
    case DW_OP_or:
        return left | right;
    case DW_OP_xor:
        return left ^ right;
    case DW_OP_shl:
        return right < 64 ? left << right : 0;
    case DW_OP_shr:
        return right < 64 ? left >> right : 0;
    case DW_OP_shra:
        return (uint64_t)(a >> (right < 64 ? right : 63));
    case DW_OP_eq:
        return a == b;
    case DW_OP_ne:
        return a != b;
    case DW_OP_lt:
        return a < b;
    case DW_OP_le:
        return a <= b;
    case DW_OP_gt:
        return a > b;
    case DW_OP_ge:
        return a >= b;
    default:
        break;
    }
    if (atom == DW_OP_div && b)
        return b == -1 ? -left : (uint64_t)(a / b);
    if (atom == DW_OP_mod && right)
        return left % right;
    fail(state, STACK_END_NO_RULES);
    return 0;
}

/* Moves the top value below the `count - 1` that are under it. */
static void rotate(struct evaluation *state, size_t count)
{
    uint64_t top = peek(state, 0);
    peek(state, count - 1);
    if (state->end != STACK_GOES_ON)
        return;
    uint64_t *first = state->stack + state->depth - count;
    memmove(first + 1, first, (count - 1) * sizeof *first);
    *first = top;
}

static void operate(struct evaluation *state, const Dwarf_Op *op, uint64_t cfa)
{
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return push(state, (uint64_t)op->atom - DW_OP_lit0);
    case DW_OP_const1u ... DW_OP_consts:
        return push(state, op->number);
    case DW_OP_breg0 ... DW_OP_breg31:
        return push_register(state, (uint64_t)op->atom - DW_OP_breg0, op->number);
    case DW_OP_bregx:
        return push_register(state, op->number, op->number2);
    case DW_OP_call_frame_cfa:
        return push(state, cfa);
    case DW_OP_deref:
        return dereference(state, state->walk->machine->word_size);
    case DW_OP_deref_size:
        return dereference(state, op->number);
    case DW_OP_dup:
        return push(state, peek(state, 0));
    case DW_OP_over:
        return push(state, peek(state, 1));
    case DW_OP_pick:
        return push(state, peek(state, op->number));
    case DW_OP_drop:
        return (void)pop(state);
    case DW_OP_swap:
        return rotate(state, 2);
    case DW_OP_rot:
        return rotate(state, 3);
    case DW_OP_plus_uconst:
        return push(state, pop(state) + op->number);
    case DW_OP_neg:
        return push(state, -pop(state));
    case DW_OP_not:
        return push(state, ~pop(state));
    case DW_OP_abs: {
        uint64_t value = pop(state);
        return push(state, with_sign(state, value) < 0 ? -value : value);
    }
    case DW_OP_nop:
        return;
    default: {
        uint64_t right = pop(state), left = pop(state);
        return push(state, combine(state, op->atom, left, right));
    }
    }
}

/* A branch counts bytes from its own end. Past the last operation is the expression's end. */
static size_t branch_target(const struct value_rule *rule, const Dwarf_Op *branch)
{
    uint64_t offset = branch->offset + 3 + (uint64_t)(int16_t)branch->number;
    for (size_t i = 0; i < rule->op_count; i++) {
        if (rule->ops[i].offset == offset)
            return i;
    }
    return rule->op_count;
}

enum stack_end expression_evaluate(struct walk *walk, const struct value_rule *rule,
                                   const struct registers *registers, uint64_t cfa,
                                   uint64_t *result)
{
    struct evaluation state = {.walk = walk, .registers = registers, .end = STACK_GOES_ON};
    size_t next = 0;
    for (unsigned steps = 0; next < rule->op_count && state.end == STACK_GOES_ON; steps++) {
        const Dwarf_Op *op = &rule->ops[next++];
        if (steps == STEP_LIMIT)
            fail(&state, STACK_END_NO_RULES);
        else if (op->atom != DW_OP_skip && op->atom != DW_OP_bra)
            operate(&state, op, cfa);
        else if (op->atom == DW_OP_skip || pop(&state))
            next = branch_target(rule, op);
    }
    *result = pop(&state);
    return state.end;
}
