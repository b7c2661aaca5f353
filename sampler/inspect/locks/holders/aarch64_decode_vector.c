/* The aarch64 instructions that compute in vectors or with floating point. Compilers copy and
 * clear words through these. Of any other, it is enough to forget the one thing that it writes. */
#include "sampler/inspect/locks/holders/aarch64_operation.h"

static struct a64_operand vector_word(unsigned number, unsigned word)
{
    return a64_register_or_sp(a64_vector_word(number, word));
}

static void set_pair(uint32_t word, struct a64_operation *operation, struct a64_operand low,
                     struct a64_operand high)
{
    operation->opcode = A64_MOVE_PAIR;
    operation->destination = a64_vector_word(a64_destination(word), 0);
    operation->left = low;
    operation->right = high;
}

/* movi with one bit for each byte. */
static uint64_t byte_mask(uint32_t word)
{
    uint64_t mask = 0;
    for (unsigned bits = a64_bits(word, 16, 3) << 5 | a64_bits(word, 5, 5), i = 0; i < 8; i++)
        mask |= (bits >> i & 1) * UINT64_C(0xff) << 8 * i;
    return mask;
}

static bool decode_copy(uint32_t word, struct a64_operation *operation)
{
    unsigned from = a64_source(word), to = a64_destination(word), lane = a64_bits(word, 20, 1);
    bool is_whole = a64_bits(word, 30, 1);
    struct a64_operand zero = a64_number(0), general = a64_register(from);
    if ((word & 0xfffffc00) == 0x9e660000 || (word & 0xffeffc00) == 0x4e083c00) { /* fmov, umov */
        operation->opcode = A64_MOVE;
        operation->left = vector_word(from, lane);
    } else if ((word & 0xfffffc00) == 0x9e670000) { /* fmov */
        set_pair(word, operation, general, zero);
    } else if ((word & 0xfffffc00) == 0x4e080c00) { /* dup */
        set_pair(word, operation, general, general);
    } else if ((word & 0xffeffc00) == 0x4e081c00) { /* ins */
        set_pair(word, operation, lane ? vector_word(to, 0) : general,
                 lane ? general : vector_word(to, 1));
    } else if ((word & 0xbfe0fc00) == 0x0ea01c00 && a64_bits(word, 16, 5) == from) { /* mov */
        set_pair(word, operation, vector_word(from, 0), is_whole ? vector_word(from, 1) : zero);
    } else if ((word & 0xbff8fc00) == 0x2f00e400 || (word & 0xbfffffe0) == 0x0f000400) { /* movi */
        struct a64_operand mask = a64_number(byte_mask(word));
        set_pair(word, operation, mask, is_whole ? mask : zero);
    }
    return operation->opcode != A64_UNKNOWN;
}

static bool writes_general_register(uint32_t word)
{
    enum { SCVTF = 2, UCVTF, FMOV_TO_VECTOR = 7 };
    unsigned kind = a64_bits(word, 16, 3);
    bool converts = (word & 0x5f200000) == 0x1e000000 || (word & 0x5f20fc00) == 0x1e200000;
    return (converts && kind != SCVTF && kind != UCVTF && kind != FMOV_TO_VECTOR) ||
           (word & 0xbfe0ec00) == 0x0e002c00; /* smov, umov */
}

void a64_decode_vector(uint32_t word, struct a64_operation *operation)
{
    operation->size = 8;
    if (decode_copy(word, operation))
        return;
    operation->opcode = A64_FORGET;
    if (writes_general_register(word)) {
        operation->sets_flags = (word & 0xfffffc00) == 0x1e7e0000; /* fjcvtzs */
        return;
    }
    operation->destination = A64_NUMBER;
    operation->sets_flags = (word & 0x5f203c00) == 0x1e202000 || /* fcmp */
                            (word & 0x5f200c00) == 0x1e200400;   /* fccmp */
    if (!operation->sets_flags)
        operation->clobbered_vectors = UINT32_C(1) << a64_destination(word);
}
