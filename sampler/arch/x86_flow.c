/* Follows what x86 instructions do to the stack and frame pointers. */
#include "base/array.h"
#include "base/text.h"
#include "sampler/arch/flow_paths.h"
#include "sampler/arch/x86.h"

enum { PROBE_STEP = 4096 }; /* a loop that grows the stack a page at a time subtracts this */

enum origin { FROM_UNKNOWN, FROM_SP, FROM_FP };

/* A first value of the stack or frame pointer plus an offset; or else what memory holds there. */
struct value {
    enum origin origin;
    bool is_loaded;
    int64_t offset;
};

struct pointers {
    struct value sp, fp;
    struct value pushed_fp, pushed_at; /* the last push of the frame pointer */
};

static const struct pointers first_pointers = {.sp.origin = FROM_SP, .fp.origin = FROM_FP};

static struct value plus(struct value value, int64_t amount)
{
    if (value.is_loaded || llabs(value.offset + amount) > FLOW_FRAME_SIZE_LIMIT)
        return (struct value){0};
    value.offset += amount;
    return value;
}

static bool same_value(struct value a, struct value b)
{
    return a.origin && a.origin == b.origin && a.is_loaded == b.is_loaded && a.offset == b.offset;
}

static struct value load(const struct pointers *pointers, struct value address)
{
    if (same_value(address, pointers->pushed_at))
        return pointers->pushed_fp;
    address = plus(address, 0);
    address.is_loaded = true;
    return address;
}

/* `text` starts with a register's name, in AT&T syntax. */
static struct value *pointer_named(struct pointers *pointers, const char *text)
{
    if (!text_starts_with(text, "%r") && !text_starts_with(text, "%e"))
        return NULL;
    return text_starts_with(text + 2, "sp")   ? &pointers->sp
           : text_starts_with(text + 2, "bp") ? &pointers->fp
                                              : NULL;
}

/* The value that a two-operand instruction leaves in `old`. */
static struct value result_of(struct pointers *pointers, const struct instruction *instruction,
                              struct value old)
{
    const char *name = instruction->mnemonic, *source = instruction->operands;
    char *rest;
    int64_t number = (int32_t)strtoull(source + (*source == '$'), &rest, 0);
    if (*source == '$' && text_starts_with(name, "add"))
        return plus(old, number);
    if (*source == '$' && text_starts_with(name, "sub"))
        return plus(old, -number);
    bool is_move = strcmp(name, "movq") == 0 || strcmp(name, "movl") == 0;
    const struct value *from = pointer_named(pointers, source);
    if (from && is_move)
        return *from;
    from = *rest == '(' ? pointer_named(pointers, rest + 1) : NULL;
    if (!from || rest[5] != ')')
        return (struct value){0};
    if (text_starts_with(name, "lea"))
        return plus(*from, number);
    return is_move ? load(pointers, plus(*from, number)) : (struct value){0};
}

static void execute(struct pointers *pointers, const struct instruction *instruction, int64_t word)
{
    const char *name = instruction->mnemonic;
    const char *last = strrchr(instruction->operands, ' ');
    struct value *target = pointer_named(pointers, last ? last + 1 : instruction->operands);
    if (last && strchr(last, ')'))
        target = NULL;
    if (text_starts_with(name, "leave")) {
        pointers->sp = plus(pointers->fp, word);
        pointers->fp = load(pointers, pointers->fp);
    } else if (text_starts_with(name, "push")) {
        pointers->sp = plus(pointers->sp, -word);
        if (target == &pointers->fp) {
            pointers->pushed_fp = pointers->fp;
            pointers->pushed_at = pointers->sp;
        }
    } else if (text_starts_with(name, "pop") && !text_starts_with(name, "popcnt")) {
        struct value popped = load(pointers, pointers->sp);
        pointers->sp = plus(pointers->sp, word);
        if (target)
            *target = popped;
    } else if (instruction->kind == INSTRUCTION_CALL) {
        /* i386 code finds its own address by calling the next instruction. */
        if (instruction->has_target &&
            instruction->target == instruction->address + instruction->size)
            pointers->sp = plus(pointers->sp, -word);
    } else if (target && instruction->kind == INSTRUCTION_PLAIN && !text_starts_with(name, "cmp") &&
               !text_starts_with(name, "test")) {
        *target = result_of(pointers, instruction, *target);
    }
}

static bool decode_at(struct decoder *decoder, const struct code_view *code, uint64_t address,
                      struct instruction *instruction)
{
    uint64_t offset = address - code->address;
    if (offset >= code->size)
        return false;
    decoder_decode(decoder, code->bytes + offset, code->size - offset, address, instruction);
    return true;
}

struct path {
    struct pointers pointers;
    struct value sp_at_call; /* at the last call that was passed */
};

struct exploration {
    struct decoder *decoder;
    const struct code_view *code;
    struct flow_paths paths;
    struct path states[FLOW_PATH_LIMIT];
    bool leaves_frame; /* some path restores the caller's frame pointer through the present one */
};

static bool rule_at_return(enum machine machine, const struct path *path, struct rule *rule)
{
    const struct machine_info *info = machine_info(machine);
    struct value sp = path->pointers.sp, fp = path->pointers.fp;
    /* After a call that never returns comes the next function, which leaves the stack as it finds
     * it. A real caller has at least aligned its stack. */
    if (!sp.origin || sp.is_loaded || sp.offset < 0 || same_value(sp, path->sp_at_call))
        return false;
    rule_init(rule, RULE_INFERRED, machine, sp.origin == FROM_SP ? info->sp : info->fp, sp.offset);
    if (fp.origin && fp.is_loaded)
        rule_add_slot(rule, info->fp, fp.origin == FROM_SP ? info->sp : info->fp, fp.offset);
    else if (same_value(fp, first_pointers.fp))
        rule->kept = UINT64_C(1) << info->fp;
    return true;
}

/* Through the GOT it is a tail call. Any other may be a switch, which tells nothing. */
static bool rule_at_indirect_jump(const struct code_view *code, const struct instruction *jump,
                                  struct path path, struct rule *rule)
{
    enum { PUSH_SIZE = 6 };
    if (!jump->has_slot &&
        !(code->machine == MACHINE_I386 && text_ends_with(jump->operands, "(%ebx)")))
        return false;
    /* The first entry of a PLT pushes a word of the GOT, and the dynamic linker pops two. */
    size_t offset = jump->address - code->address;
    const uint8_t *push = offset >= PUSH_SIZE ? code->bytes + offset - PUSH_SIZE : NULL;
    if (push && push[0] == 0xff && (push[1] == 0x35 || push[1] == 0xb3))
        path.pointers.sp = plus(path.pointers.sp, 2 * machine_info(code->machine)->word_size);
    return rule_at_return(code->machine, &path, rule);
}

static bool follow(struct exploration *exploration, size_t index, struct rule *rule)
{
    struct path path = exploration->states[index];
    uint64_t pc = exploration->paths.starts[index];
    const struct code_view *code = exploration->code;
    struct instruction instruction;
    while (flow_paths_step(&exploration->paths) &&
           decode_at(exploration->decoder, code, pc, &instruction)) {
        pc += instruction.size;
        if (instruction.kind == INSTRUCTION_RETURN)
            return rule_at_return(code->machine, &path, rule);
        if (instruction.kind == INSTRUCTION_JUMP && !instruction.has_target)
            return rule_at_indirect_jump(code, &instruction, path, rule);
        if (instruction.has_target && instruction.kind != INSTRUCTION_CALL &&
            flow_paths_add(&exploration->paths, instruction.target))
            exploration->states[exploration->paths.count - 1] = path;
        if (instruction.kind == INSTRUCTION_JUMP || instruction.kind == INSTRUCTION_TRAP)
            break;
        if (instruction.kind == INSTRUCTION_CALL)
            path.sp_at_call = path.pointers.sp;
        execute(&path.pointers, &instruction, machine_info(code->machine)->word_size);
        exploration->leaves_frame |= same_value(path.pointers.fp, (struct value){FROM_FP, true, 0});
    }
    return false;
}

bool x86_infer_rule(struct decoder *decoder, const struct code_view *code, uint64_t pc,
                    bool is_return, struct rule *rule)
{
    struct exploration exploration = {.decoder = decoder, .code = code};
    exploration.states[0].pointers = first_pointers;
    if (is_return)
        exploration.states[0].sp_at_call = first_pointers.sp;
    flow_paths_add(&exploration.paths, pc);
    for (size_t i = 0; i < exploration.paths.count; i++) {
        if (follow(&exploration, i, rule))
            return true;
    }
    /* V8's functions go on to pop a varying number of arguments. */
    arch_of(code->machine)->frame_chain_rule(code->machine, rule);
    return exploration.leaves_frame;
}

static bool has_frame(const struct pointers *pointers)
{
    return pointers->fp.origin == FROM_SP && !pointers->fp.is_loaded;
}

static bool depth_of(const struct pointers *pointers, uint32_t *depth)
{
    const struct value *sp = &pointers->sp;
    if (!has_frame(pointers) || sp->origin != FROM_SP || sp->is_loaded ||
        sp->offset > pointers->fp.offset)
        return false;
    *depth = (uint32_t)(pointers->fp.offset - sp->offset);
    return true;
}

struct frame_depth x86_frame_depth(struct decoder *decoder, const struct code_view *function)
{
    struct pointers pointers = first_pointers, at_branch = first_pointers;
    struct instruction instruction;
    uint32_t least = 0;
    bool is_variable = false, is_in_prologue = true;
    for (uint64_t pc = function->address; decode_at(decoder, function, pc, &instruction);
         pc += instruction.size) {
        struct pointers before = pointers;
        execute(&pointers, &instruction, machine_info(function->machine)->word_size);
        if (!has_frame(&pointers) && !pointers.sp.origin) {
            /* Realigned before the frame is set up: only what follows matters. */
            pointers = first_pointers;
        } else if (has_frame(&pointers)) {
            is_variable |=
                !pointers.sp.origin || before.sp.offset - pointers.sp.offset == PROBE_STEP;
            is_in_prologue &= instruction.kind == INSTRUCTION_PLAIN;
            if (is_in_prologue)
                depth_of(&pointers, &least);
        }
        bool is_jump = instruction.kind == INSTRUCTION_JUMP;
        if (has_frame(&pointers) && (is_jump || instruction.kind == INSTRUCTION_CONDITIONAL_JUMP))
            at_branch = pointers;
        /* What follows the end of a path is reached by a branch. */
        if (is_jump || instruction.kind == INSTRUCTION_RETURN)
            pointers = at_branch;
    }
    uint32_t depth;
    if (!is_variable && depth_of(&pointers, &depth))
        return (struct frame_depth){depth, true};
    return (struct frame_depth){least, false};
}
