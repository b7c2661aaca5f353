/* Finds a frame's rule from the ways through its aarch64 code: on to a return, or from its entry.
 */
#include "resolve/image/processor_aarch64.h"
#include "sampler/arch/aarch64_frame.h"
#include "sampler/arch/flow_paths.h"

enum { WORD = 8 };

static enum instruction_kind flow_of(uint32_t word, uint64_t pc, uint64_t *target)
{
    struct instruction instruction;
    instruction.address = pc;
    instruction.kind = INSTRUCTION_PLAIN;
    instruction.target = 0;
    aarch64_read_flow(word, &instruction);
    *target = instruction.target;
    return instruction.kind;
}

static void add_value(struct rule *rule, unsigned target, struct frame_value value)
{
    rule->saved[rule->saved_count++] = (struct value_rule){.offset = (int32_t)value.offset,
                                                           .base = value.origin,
                                                           .target = (uint8_t)target,
                                                           .is_in_memory = value.is_loaded};
}

static bool is_unchanged(struct frame_value value, unsigned number)
{
    return frame_value_is_from(value, number) && !value.offset;
}

static bool rule_at_return(const struct frame_state *state, struct rule *rule)
{
    bool has_return_address =
        state->lr.is_loaded ? state->lr.origin : is_unchanged(state->lr, A64_LR);
    if (!state->sp.origin || state->sp.is_loaded || !has_return_address)
        return false;
    *rule = (struct rule){.kind = RULE_INFERRED,
                          .cfa = {.offset = (int32_t)state->sp.offset, .base = state->sp.origin}};
    add_value(rule, A64_PC, state->lr);
    if (state->fp.origin)
        add_value(rule, A64_FP, state->fp);
    return true;
}

/* Whether the straight code before an instruction takes a frame off the stack. What follows a call
 * and leaves the link register alone only pops that call's arguments. */
static bool follows_epilogue(const struct code_view *code, uint64_t pc)
{
    enum { EPILOGUE_LIMIT = 32 };
    bool raises_sp = false, loads_link = false;
    for (int i = 0; i < EPILOGUE_LIMIT && !(raises_sp && loads_link); i++) {
        uint64_t target;
        pc -= A64_SIZE;
        uint32_t word = aarch64_instruction_at(code, pc);
        enum instruction_kind kind = flow_of(word, pc, &target);
        if (kind != INSTRUCTION_PLAIN)
            return raises_sp && kind != INSTRUCTION_CALL;
        struct frame_state state = FIRST_FRAME_STATE;
        frame_state_execute(&state, word);
        if (!raises_sp && (!frame_value_is_from(state.sp, A64_SP) || state.sp.offset < 0))
            return false;
        raises_sp |= state.sp.offset > 0;
        loads_link |= state.lr.is_loaded;
    }
    return raises_sp;
}

enum goal {
    ANY_RETURN,  /* the likeliest, for code that has no rules */
    SURE_RETURN, /* with no call before it, since one may never return */
    AN_EPILOGUE, /* the same, where a jump after it leads to a function that makes calls */
    AN_ADDRESS,  /* with no call before it */
};

struct exploration {
    const struct code_view *code;
    enum goal goal;
    uint64_t address;
    struct flow_paths paths;
    struct frame_state states[FLOW_PATH_LIMIT];
};

/* Stubs jump through x16 or x17, which a switch seldom uses. */
static bool leaves_by_jump(const struct exploration *exploration, uint64_t pc,
                           struct frame_state *state)
{
    enum { FIRST_ENTRY_JUMP = 16 };
    const struct code_view *code = exploration->code;
    unsigned source = a64_source(aarch64_instruction_at(code, pc));
    /* The first entry of a PLT pushes two words, which the dynamic linker pops. */
    if (aarch64_instruction_at(code, pc - FIRST_ENTRY_JUMP) == 0xa9bf7bf0)
        state->sp.offset += (int64_t)2 * WORD;
    return (exploration->goal == ANY_RETURN && (source == 16 || source == 17)) ||
           (exploration->goal != AN_ADDRESS && follows_epilogue(code, pc));
}

static bool follow(struct exploration *exploration, uint64_t pc, struct frame_state *state)
{
    for (; flow_paths_step(&exploration->paths); pc += A64_SIZE) {
        if (exploration->goal == AN_ADDRESS && pc == exploration->address)
            return true;
        uint64_t target;
        uint32_t word = aarch64_instruction_at(exploration->code, pc);
        enum instruction_kind kind = flow_of(word, pc, &target);
        if (kind == INSTRUCTION_RETURN)
            return exploration->goal != AN_ADDRESS;
        if (kind == INSTRUCTION_JUMP && !target)
            return leaves_by_jump(exploration, pc, state);
        if (kind == INSTRUCTION_JUMP && exploration->goal == AN_EPILOGUE &&
            follows_epilogue(exploration->code, pc))
            return true;
        if (kind == INSTRUCTION_CALL)
            state->lr = (struct frame_value){0};
        else if (target && flow_paths_add(&exploration->paths, target))
            exploration->states[exploration->paths.count - 1] = *state;
        if (kind == INSTRUCTION_JUMP || kind == INSTRUCTION_TRAP ||
            (kind == INSTRUCTION_CALL && exploration->goal != ANY_RETURN))
            break;
        frame_state_execute(state, word);
    }
    return false;
}

/* The caller's value of a register, from a state that began at the function's entry. */
static bool add_first_value(struct rule *rule, unsigned target, const struct frame_state *state,
                            unsigned number)
{
    struct frame_value slot = state->stored[number - A64_FP].address;
    if (is_unchanged(number == A64_FP ? state->fp : state->lr, number))
        add_value(rule, target, (struct frame_value){.origin = (uint8_t)number});
    else if (is_unchanged(state->stored[number - A64_FP].value, number) &&
             frame_value_is_from(slot, A64_SP))
        rule_add_slot(rule, target, BASE_CFA, slot.offset);
    else
        return false;
    return true;
}

static bool rule_since_entry(const struct frame_state *state, struct rule *rule)
{
    bool knows_sp = frame_value_is_from(state->sp, A64_SP);
    struct frame_value base = knows_sp ? state->sp : state->fp;
    *rule =
        (struct rule){.kind = RULE_INFERRED,
                      .cfa = {.offset = (int32_t)-base.offset, .base = knows_sp ? A64_SP : A64_FP}};
    return frame_value_is_from(base, A64_SP) && add_first_value(rule, A64_PC, state, A64_LR) &&
           add_first_value(rule, A64_FP, state, A64_FP);
}

static bool explore(const struct code_view *code, uint64_t start, struct frame_state first,
                    enum goal goal, uint64_t address, struct rule *rule)
{
    struct exploration exploration;
    exploration.code = code;
    exploration.goal = goal;
    exploration.address = address;
    exploration.paths = (struct flow_paths){.starts = {start}, .count = 1};
    exploration.states[0] = first;
    for (size_t i = 0; i < exploration.paths.count; i++) {
        struct frame_state *state = &exploration.states[i];
        if (follow(&exploration, exploration.paths.starts[i], state) &&
            (goal == AN_ADDRESS ? rule_since_entry(state, rule) : rule_at_return(state, rule)))
            return true;
    }
    return false;
}

bool aarch64_infer_rule(struct decoder *decoder, const struct code_view *code, uint64_t pc,
                        bool is_return, struct rule *rule)
{
    (void)decoder;
    struct frame_state first = FIRST_FRAME_STATE;
    if (is_return)
        first.lr = (struct frame_value){0};
    return explore(code, pc, first, ANY_RETURN, 0, rule);
}

bool aarch64_prove_rule(const struct code_view *code, uint64_t entry, uint64_t pc,
                        struct rule *rule)
{
    return (entry && explore(code, entry, FIRST_FRAME_STATE, AN_ADDRESS, pc, rule)) ||
           explore(code, pc, FIRST_FRAME_STATE, SURE_RETURN, 0, rule) ||
           explore(code, pc, FIRST_FRAME_STATE, AN_EPILOGUE, 0, rule);
}

/* A prologue ends at the first branch after it has set the frame pointer. Whatever lowers the stack
 * pointer after that makes the frame's size vary. */
struct frame_depth aarch64_frame_depth(struct decoder *decoder, const struct code_view *function)
{
    (void)decoder;
    struct frame_state state = FIRST_FRAME_STATE;
    struct frame_depth depth = {0};
    bool is_in_prologue = true;
    for (uint64_t pc = function->address; pc - function->address < function->size; pc += A64_SIZE) {
        uint64_t target;
        uint32_t word = aarch64_instruction_at(function, pc);
        if (!is_in_prologue)
            state = FIRST_FRAME_STATE;
        frame_state_execute(&state, word);
        bool knows_sp = frame_value_is_from(state.sp, A64_SP);
        if (!is_in_prologue) {
            if (knows_sp ? state.sp.offset < 0 : !frame_value_is_from(state.sp, A64_FP))
                return (struct frame_depth){depth.bytes, false};
        } else if (frame_value_is_from(state.fp, A64_SP)) {
            if (!knows_sp || state.sp.offset > state.fp.offset)
                return (struct frame_depth){depth.bytes, false};
            depth = (struct frame_depth){(uint32_t)(state.fp.offset - state.sp.offset), true};
            is_in_prologue = flow_of(word, pc, &target) == INSTRUCTION_PLAIN;
        }
    }
    return depth;
}
