/* The aarch64 loads, stores and atomics. */
#include "sampler/inspect/locks/holders/aarch64_operation.h"

enum { VECTOR_SCALE = 4 };

static bool is_vector(uint32_t word)
{
    return a64_bits(word, 26, 1);
}

static uint8_t place_of(uint32_t word, unsigned lowest)
{
    unsigned number = a64_bits(word, lowest, 5);
    return is_vector(word) ? a64_vector_word(number, 0) : a64_place(number);
}

static void set_transfer(struct a64_operation *operation, bool loads, unsigned scale)
{
    operation->opcode = loads ? A64_LOAD : A64_STORE;
    operation->memory.size = (uint8_t)(1 << scale);
}

/* By the two fields that all loads and stores of one register have. Returns the scale. */
static unsigned set_single(uint32_t word, struct a64_operation *operation)
{
    enum { STORE, LOAD, SIGNED_TO_64, SIGNED_TO_32 };
    unsigned scale = a64_bits(word, 30, 2), kind = a64_bits(word, 22, 2);
    if (kind <= LOAD) {
        set_transfer(operation, kind == LOAD, scale);
    } else if (is_vector(word)) {
        if (!scale)
            set_transfer(operation, kind & 1, scale = VECTOR_SCALE);
    } else if (scale == 3 && kind == SIGNED_TO_64) {
        operation->opcode = A64_NOTHING; /* prfm */
    } else if (scale < 2 || kind == SIGNED_TO_64) {
        set_transfer(operation, true, scale);
        operation->memory.is_signed = true;
        operation->size = kind == SIGNED_TO_32 ? 4 : 8;
    }
    return scale;
}

static enum a64_indexing indexing_of(unsigned code)
{
    return code == 1 ? A64_POST_INDEX : code == 3 ? A64_PRE_INDEX : A64_OFFSET;
}

static void decode_pair(uint32_t word, struct a64_operation *operation)
{
    unsigned kind = a64_bits(word, 30, 2), indexing = a64_bits(word, 23, 2);
    unsigned scale = 2 + (is_vector(word) ? kind : kind / 2);
    bool loads = a64_bits(word, 22, 1), is_signed = kind == 1 && !is_vector(word);
    if (kind == 3 || (is_signed && !(loads && indexing)))
        return;
    set_transfer(operation, loads, scale);
    operation->memory.is_signed = is_signed;
    operation->memory.places[operation->memory.count++] = place_of(word, 10);
    operation->memory.indexing = indexing_of(indexing);
    operation->right = a64_number((uint64_t)a64_signed_bits(word, 15, 7) << scale);
}

static void decode_literal(uint32_t word, uint64_t pc, struct a64_operation *operation)
{
    unsigned kind = a64_bits(word, 30, 2);
    operation->left = a64_number(pc + (uint64_t)a64_signed_bits(word, 5, 19) * A64_SIZE);
    operation->memory.is_signed = kind == 2 && !is_vector(word);
    if (kind < 3)
        set_transfer(operation, true, operation->memory.is_signed ? 2 : 2 + kind);
    else if (!is_vector(word))
        operation->opcode = A64_NOTHING; /* prfm */
}

static void decode_exclusive_or_ordered(uint32_t word, struct a64_operation *operation)
{
    bool is_plain = a64_bits(word, 23, 1), loads = a64_bits(word, 22, 1);
    bool has_two = a64_bits(word, 21, 1);
    unsigned other = a64_bits(word, 16, 5);
    if (has_two && (!is_plain || a64_bits(word, 10, 5) != 31))
        return; /* a pair of words, which no lock is */
    set_transfer(operation, loads, a64_bits(word, 30, 2));
    if (has_two) {
        operation->opcode = A64_ATOMIC;
        operation->memory.kind = WRITE_COMPARE_EXCHANGE;
        operation->third = a64_register(other);
    } else if (!is_plain) {
        operation->opcode = loads ? A64_LOAD_EXCLUSIVE : A64_STORE_EXCLUSIVE;
    }
    if (has_two || !loads)
        operation->destination = a64_place(other);
}

static void decode_atomic(uint32_t word, struct a64_operation *operation)
{
    enum { LDADD = 0, SWP = 8 };
    unsigned kind = a64_bits(word, 12, 4);
    if ((word & 0x00dff000) == 0x009fc000) { /* ldapr */
        set_transfer(operation, true, a64_bits(word, 30, 2));
    } else if (kind <= SWP) {
        set_transfer(operation, true, a64_bits(word, 30, 2));
        operation->opcode = A64_ATOMIC;
        operation->memory.places[0] = place_of(word, 16);
        operation->memory.kind = kind == LDADD ? WRITE_ADD
                                 : kind == SWP ? WRITE_EXCHANGE
                                               : WRITE_OTHER;
    }
}

/* How many bytes ld1 to ld4 and their stores move; 0 for what is neither. */
static unsigned size_of_structures(uint32_t word)
{
    static const uint8_t registers[16] = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
    if (!a64_bits(word, 24, 1))
        return a64_bits(word, 21, 1)
                   ? 0
                   : registers[a64_bits(word, 12, 4)] * (8u << a64_bits(word, 30, 1));
    unsigned scale = a64_bits(word, 14, 2), size = a64_bits(word, 10, 2);
    unsigned elements = 1 + (a64_bits(word, 13, 1) << 1 | a64_bits(word, 21, 1));
    return elements << (scale == 3 ? size : scale == 2 ? 2 + (size & 1) : scale);
}

/* Their lanes are not followed. */
static void decode_structures(uint32_t word, struct a64_operation *operation)
{
    unsigned size = size_of_structures(word), step = a64_bits(word, 16, 5);
    bool loads = a64_bits(word, 22, 1), moves_on = a64_bits(word, 23, 1);
    if (!size || (step && !moves_on))
        return;
    operation->opcode = loads ? A64_LOAD : A64_STORE;
    operation->memory.size = (uint8_t)size;
    operation->memory.places[0] = A64_UNTRACKED;
    for (unsigned i = 0; loads && i < 4; i++)
        operation->clobbered_vectors |= UINT32_C(1) << (a64_destination(word) + i) % 32;
    if (moves_on) {
        operation->memory.indexing = A64_POST_INDEX;
        operation->right = step == 31 ? a64_number(size) : a64_register(step);
    }
}

void a64_decode_memory(uint32_t word, uint64_t pc, struct a64_operation *operation)
{
    operation->size = 8;
    operation->left = a64_register_or_sp(a64_source(word));
    operation->memory.places[0] = place_of(word, 0);
    operation->memory.count = 1;
    if ((word & 0x3b000000) == 0x39000000) {
        operation->right = a64_number(a64_bits(word, 10, 12) << set_single(word, operation));
    } else if ((word & 0x3b200000) == 0x38000000 || (word & 0x3f200c00) == 0x19000000) {
        set_single(word, operation); /* the second are ldapur and stlur */
        operation->memory.indexing = indexing_of(a64_bits(word, 10, 2));
        operation->right = a64_number((uint64_t)a64_signed_bits(word, 12, 9));
        if (operation->opcode == A64_NOTHING && word & 0x01000c00)
            operation->opcode = A64_UNKNOWN;
    } else if ((word & 0x3b204c00) == 0x38204800) {
        unsigned scale = set_single(word, operation);
        operation->right = a64_extended(a64_bits(word, 16, 5), a64_bits(word, 13, 3),
                                        a64_bits(word, 12, 1) * scale);
    } else if ((word & 0x3f200c00) == 0x38200000) {
        decode_atomic(word, operation);
    } else if ((word & 0x3a000000) == 0x28000000) {
        decode_pair(word, operation);
    } else if ((word & 0x3b000000) == 0x18000000) {
        decode_literal(word, pc, operation);
    } else if ((word & 0x3f000000) == 0x08000000) {
        decode_exclusive_or_ordered(word, operation);
    } else if ((word & 0xbe000000) == 0x0c000000) {
        decode_structures(word, operation);
    }
}
