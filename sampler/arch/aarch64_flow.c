/* Follows what aarch64 instructions do to the stack pointer, the frame pointer and the link
 * register. */
#include "sampler/arch/aarch64.h"

#include <stdlib.h>

enum { PATH_LIMIT = 128, INSTRUCTION_LIMIT = 1500, FRAME_SIZE_LIMIT = 1 << 30, WORD = 8 };

/* The first value of a register plus an offset; or else what memory first held there. */
struct value {
    uint8_t origin; /* 0 when unknown */
    bool is_loaded;
    int64_t offset;
};

struct path {
    uint64_t pc;
    struct value fp, lr, sp;
    struct {
        struct value address, value;
    } stored[2]; /* the last store of the frame pointer, and of the link register */
};

static const struct value unknown;

static struct value *tracked(struct path *path, unsigned number)
{
    return number == A64_FP ? &path->fp : number == A64_LR ? &path->lr : NULL;
}

/* In an address or a sum with a constant, number 31 is the stack pointer. */
static struct value *tracked_or_sp(struct path *path, unsigned number)
{
    return number == A64_SP ? &path->sp : tracked(path, number);
}

static struct value plus(const struct value *value, int64_t amount)
{
    if (!value || (value->is_loaded && amount) || llabs(value->offset + amount) > FRAME_SIZE_LIMIT)
        return unknown;
    return (struct value){value->origin, value->is_loaded, value->offset + amount};
}

static void assign(struct value *target, struct value value)
{
    if (target)
        *target = value;
}

static void transfer(struct path *path, unsigned number, struct value address, bool loads)
{
    struct value *target = tracked(path, number);
    if (!target)
        return;
    if (!loads) {
        path->stored[number - A64_FP].address = address;
        path->stored[number - A64_FP].value = *target;
        return;
    }
    *target = address.is_loaded ? unknown : (struct value){address.origin, true, address.offset};
    for (size_t i = 0; i < 2; i++) {
        const struct value *stored = &path->stored[i].address;
        if (address.origin && stored->origin == address.origin && stored->offset == address.offset)
            *target = path->stored[i].value;
    }
}

struct access {
    int64_t offset;
    bool is_pair, moves_words, writes_back, is_post_indexed;
};

static bool read_access(uint32_t word, struct access *access)
{
    bool is_vector = a64_bits(word, 26, 1);
    unsigned size = word >> 30;
    if ((word & 0x3a000000) == 0x28000000) {
        unsigned scale = is_vector ? 4U << size : 4U << (size >> 1);
        *access =
            (struct access){a64_signed_bits(word, 15, 7) * scale, true, !is_vector && size == 2,
                            a64_bits(word, 23, 1), a64_bits(word, 23, 2) == 1};
    } else if ((word & 0x3b200000) == 0x38000000) {
        *access = (struct access){a64_signed_bits(word, 12, 9), false, !is_vector && size == 3,
                                  a64_bits(word, 10, 1), a64_bits(word, 10, 2) == 1};
    } else if ((word & 0x3b000000) == 0x39000000) {
        *access = (struct access){.offset = (int64_t)a64_bits(word, 10, 12) * WORD,
                                  .moves_words = !is_vector && size == 3};
    } else {
        return false;
    }
    return true;
}

static void access_memory(struct path *path, uint32_t word, const struct access *access)
{
    struct value *base = tracked_or_sp(path, a64_source(word));
    struct value moved = plus(base, access->offset);
    struct value address = access->is_post_indexed ? plus(base, 0) : moved;
    bool loads = a64_bits(word, 22, 1), is_vector = a64_bits(word, 26, 1);
    if (!access->moves_words)
        address = unknown;
    if (access->moves_words || (loads && !is_vector)) {
        transfer(path, a64_destination(word), address, loads);
        if (access->is_pair)
            transfer(path, a64_bits(word, 10, 5), plus(&address, WORD), loads);
    }
    if (access->writes_back)
        assign(base, moved);
}

static void execute(struct path *path, uint32_t word)
{
    struct access access;
    unsigned destination = a64_destination(word);
    if ((word & 0xbf800000) == 0x91000000) { /* add or sub with a constant */
        int64_t amount = (int64_t)a64_bits(word, 10, 12) << 12 * a64_bits(word, 22, 1);
        assign(tracked_or_sp(path, destination),
               plus(tracked_or_sp(path, a64_source(word)), word >> 30 & 1 ? -amount : amount));
    } else if (read_access(word, &access)) {
        access_memory(path, word, &access);
    } else if ((word & 0xbfe00000) == 0x8b200000 || (word & 0xff800000) == 0x92000000) {
        assign(tracked_or_sp(path, destination), unknown); /* alloca, or alignment */
    } else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000) {
        assign(tracked(path, destination), unknown);
    }
}

static void add_value(struct rule *rule, unsigned target, struct value value)
{
    rule->saved[rule->saved_count++] = (struct value_rule){.offset = (int32_t)value.offset,
                                                           .base = value.origin,
                                                           .target = (uint8_t)target,
                                                           .is_in_memory = value.is_loaded};
}

static bool rule_at_return(const struct path *path, struct rule *rule)
{
    bool has_return_address =
        path->lr.is_loaded ? path->lr.origin : path->lr.origin == A64_LR && !path->lr.offset;
    if (!path->sp.origin || path->sp.is_loaded || !has_return_address)
        return false;
    *rule = (struct rule){.kind = RULE_INFERRED,
                          .cfa = {.offset = (int32_t)path->sp.offset, .base = path->sp.origin}};
    add_value(rule, A64_PC, path->lr);
    if (path->fp.origin)
        add_value(rule, A64_FP, path->fp);
    return true;
}

struct exploration {
    struct decoder *decoder;
    const struct code_view *code;
    struct path paths[PATH_LIMIT];
    size_t path_count;
    unsigned instructions;
};

static void add_path(struct exploration *exploration, struct path path, uint64_t pc)
{
    for (size_t i = 0; i < exploration->path_count; i++) {
        if (exploration->paths[i].pc == pc)
            return;
    }
    path.pc = pc;
    if (exploration->path_count < PATH_LIMIT)
        exploration->paths[exploration->path_count++] = path;
}

/* Stubs and tail calls jump through x16 or x17, which a switch leaves alone. */
static bool is_tail_jump(uint32_t word)
{
    return a64_source(word) == 16 || a64_source(word) == 17;
}

/* The first entry of a PLT pushes two words, which the dynamic linker pops. */
static bool rule_at_tail_jump(const struct code_view *code, struct path path, struct rule *rule)
{
    enum { FIRST_ENTRY_SIZE = 20 };
    if (aarch64_instruction_at(code, path.pc - FIRST_ENTRY_SIZE) == 0xa9bf7bf0)
        path.sp = plus(&path.sp, (int64_t)2 * WORD);
    return rule_at_return(&path, rule);
}

static bool follow(struct exploration *exploration, struct path path, struct rule *rule)
{
    uint32_t word;
    while (exploration->instructions++ < INSTRUCTION_LIMIT &&
           (word = aarch64_instruction_at(exploration->code, path.pc))) {
        struct instruction instruction;
        decoder_decode(exploration->decoder, (const uint8_t *)&word, sizeof word, path.pc,
                       &instruction);
        path.pc += A64_SIZE;
        enum instruction_kind kind = instruction.kind;
        if (kind == INSTRUCTION_RETURN)
            return rule_at_return(&path, rule);
        if (kind == INSTRUCTION_JUMP && !instruction.has_target)
            return is_tail_jump(word) && rule_at_tail_jump(exploration->code, path, rule);
        if (kind == INSTRUCTION_CALL)
            path.lr = unknown;
        else if (instruction.has_target)
            add_path(exploration, path, instruction.target);
        if (kind == INSTRUCTION_JUMP || kind == INSTRUCTION_TRAP)
            break;
        execute(&path, word);
    }
    return false;
}

bool aarch64_infer_rule(struct decoder *decoder, const struct code_view *code, uint64_t pc,
                        bool is_return, struct rule *rule)
{
    struct exploration exploration = {.decoder = decoder, .code = code};
    struct path first = {
        .fp.origin = A64_FP, .lr.origin = is_return ? 0 : A64_LR, .sp.origin = A64_SP};
    add_path(&exploration, first, pc);
    for (size_t i = 0; i < exploration.path_count; i++) {
        if (follow(&exploration, exploration.paths[i], rule))
            return true;
    }
    return false;
}
