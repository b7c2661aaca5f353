#include "sampler/arch/aarch64_frame.h"

#include "sampler/arch/flow_paths.h"

#include <stdlib.h>

enum { WORD = 8 };

static const struct frame_value unknown;

static struct frame_value *tracked(struct frame_state *state, unsigned number)
{
    return number == A64_FP ? &state->fp : number == A64_LR ? &state->lr : NULL;
}

/* In an address or a sum with a constant, number 31 is the stack pointer. */
static struct frame_value *tracked_or_sp(struct frame_state *state, unsigned number)
{
    return number == A64_SP ? &state->sp : tracked(state, number);
}

static struct frame_value plus(const struct frame_value *value, int64_t amount)
{
    if (!value || (value->is_loaded && amount) ||
        llabs(value->offset + amount) > FLOW_FRAME_SIZE_LIMIT)
        return unknown;
    return (struct frame_value){value->origin, value->is_loaded, value->offset + amount};
}

static void assign(struct frame_value *target, struct frame_value value)
{
    if (target)
        *target = value;
}

static void transfer(struct frame_state *state, unsigned number, struct frame_value address,
                     bool loads)
{
    struct frame_value *target = tracked(state, number);
    if (!target)
        return;
    if (!loads) {
        state->stored[number - A64_FP].address = address;
        state->stored[number - A64_FP].value = *target;
        return;
    }
    *target =
        address.is_loaded ? unknown : (struct frame_value){address.origin, true, address.offset};
    for (size_t i = 0; i < 2; i++) {
        const struct frame_value *stored = &state->stored[i].address;
        if (address.origin && stored->origin == address.origin && stored->offset == address.offset)
            *target = state->stored[i].value;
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

static void access_memory(struct frame_state *state, uint32_t word, const struct access *access)
{
    struct frame_value *base = tracked_or_sp(state, a64_source(word));
    struct frame_value moved = plus(base, access->offset);
    struct frame_value address = access->is_post_indexed ? plus(base, 0) : moved;
    bool loads = a64_bits(word, 22, 1), is_vector = a64_bits(word, 26, 1);
    if (!access->moves_words)
        address = unknown;
    if (access->moves_words || (loads && !is_vector)) {
        transfer(state, a64_destination(word), address, loads);
        if (access->is_pair)
            transfer(state, a64_bits(word, 10, 5), plus(&address, WORD), loads);
    }
    if (access->writes_back)
        assign(base, moved);
}

void frame_state_execute(struct frame_state *state, uint32_t word)
{
    struct access access;
    unsigned destination = a64_destination(word);
    if ((word & 0xbf800000) == 0x91000000) { /* add or sub with a constant */
        int64_t amount = (int64_t)a64_bits(word, 10, 12) << 12 * a64_bits(word, 22, 1);
        assign(tracked_or_sp(state, destination),
               plus(tracked_or_sp(state, a64_source(word)), word >> 30 & 1 ? -amount : amount));
    } else if (read_access(word, &access)) {
        access_memory(state, word, &access);
    } else if ((word & 0xbfe00000) == 0x8b200000 || /* alloca */
               (word & 0xff800000) == 0x92000000 || /* alignment */
               (word & 0xffa0f800) == 0x04205000) { /* room for scalable vectors */
        assign(tracked_or_sp(state, destination), unknown);
    } else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000) {
        assign(tracked(state, destination), unknown);
    }
}
