/* What x86 does in one instruction can take aarch64 several. Each such idiom becomes one operation,
 * so that paths and their watchers need not know the difference. */
#include "base/memory.h"
#include "sampler/inspect/locks/holders/aarch64_operation.h"

enum { SEQUEL_LIMIT = 8, SEQUEL_SEARCH_LIMIT = 32, COMPARISON_DISTANCE = 3 };

/* 0, which is a trap, outside the code. */
static uint32_t word_at(const struct code_source *code, uint64_t address)
{
    size_t size;
    uint32_t word = 0;
    const uint8_t *bytes = code->bytes_at(code->context, address, &size);
    if (bytes && size >= sizeof word)
        memcpy(&word, bytes, sizeof word);
    return le32toh(word);
}

static struct a64_operation decode_at(const struct code_source *code, uint64_t address)
{
    return a64_decode(word_at(code, address), address);
}

/* Moves *address past an instruction that has these bits. */
static bool skip(const struct code_source *code, uint64_t *address, uint32_t mask, uint32_t bits)
{
    bool matches = (word_at(code, *address) & mask) == bits;
    *address += matches ? A64_SIZE : 0;
    return matches;
}

/* adr or adrp into x16 */
static bool skip_address(const struct code_source *code, uint64_t *address)
{
    return skip(code, address, 0x1f00001f, 0x10000010);
}

/* A stub of the PLT is a jump through its slot. */
static void join_stub(const struct code_source *code, uint64_t pc, struct a64_operation *operation)
{
    uint64_t at = pc;
    if (!skip_address(code, &at) || !skip(code, &at, 0xffc003ff, 0xf9400211) || /* ldr x17 */
        !skip(code, &at, 0xffc003ff, 0x91000210))                               /* add x16 */
        return;
    skip(code, &at, 0xffffffbf, 0xd503219f);      /* autia1716 or autib1716 */
    if (!skip(code, &at, UINT32_MAX, 0xd61f0220)) /* br x17 */
        return;
    operation->opcode = A64_JUMP;
    operation->slot = operation->left.number + decode_at(code, pc + A64_SIZE).right.number;
    operation->clobbered = 1 << A64_IP0 | 1 << A64_IP1;
}

/* An outline atomic, such as __aarch64_cas4_acq, tests a flag, and then does the same either by one
 * instruction or by a loop. So a call of it is that instruction, whatever the flag is. */
static void join_outline_atomic(const struct code_source *code, struct a64_operation *call)
{
    uint64_t at = call->left.number;
    skip(code, &at, UINT32_MAX, 0xd503245f);                                    /* bti c */
    if (!skip_address(code, &at) || !skip(code, &at, 0xffc003ff, 0x39400210) || /* ldrb w16 */
        !skip(code, &at, UINT32_MAX, 0x34000070))                               /* cbz w16 */
        return;
    struct a64_operation atomic = decode_at(code, at);
    if (atomic.opcode != A64_ATOMIC || atomic.destination != 0 ||
        decode_at(code, atomic.next).opcode != A64_RETURN)
        return;
    atomic.next = call->next;
    atomic.clobbered = A64_CALLER_SAVED & ~UINT32_C(1);
    atomic.sets_flags = true;
    *call = atomic;
}

static bool is_branch(const struct a64_operation *operation)
{
    return operation->opcode == A64_BRANCH || operation->opcode == A64_TEST_BRANCH;
}

struct sequel_search {
    const struct code_source *code;
    const struct a64_operation *load;
    struct a64_operation way[SEQUEL_LIMIT];
    unsigned steps;
};

/* Returns the length of the way to the store, which has `count` operations before the address; or
 * 0.
 */
static unsigned find_store(struct sequel_search *search, uint64_t address, unsigned count)
{
    const struct a64_operation *load = search->load;
    if (count == SEQUEL_LIMIT || search->steps++ >= SEQUEL_SEARCH_LIMIT)
        return 0;
    struct a64_operation *next = &search->way[count];
    *next = decode_at(search->code, address);
    if (next->opcode == A64_STORE_EXCLUSIVE)
        return next->left.place == load->left.place && next->memory.size == load->memory.size
                   ? count + 1
                   : 0;
    if (next->opcode == A64_JUMP && next->left.place == A64_NUMBER)
        return find_store(search, next->left.number, count);
    if (a64_only_computes(next) && next->destination != load->left.place)
        return find_store(search, next->next, count + 1);
    if (!is_branch(next) || next->condition >= A64_ALWAYS)
        return 0;
    next->condition ^= 1;
    unsigned length = find_store(search, next->next, count + 1);
    if (length)
        return length;
    next->condition ^= 1;
    return find_store(search, next->third.number, count + 1);
}

static void *with_sequel(const struct code_source *code, const struct a64_operation *load)
{
    struct sequel_search search = {.code = code, .load = load};
    unsigned count = load->destination == load->left.place ? 0 : find_store(&search, load->next, 0);
    struct a64_operation *all = mem_alloc((1 + count) * sizeof *all);
    memcpy(all + 1, search.way, count * sizeof *all);
    *all = *load;
    all->sequel = all + 1;
    all->sequel_count = (uint8_t)count;
    return all;
}

static bool is_soon_compared(const struct code_source *code, const struct a64_operation *load)
{
    uint8_t place = load->memory.places[0];
    for (uint64_t i = 0; i < COMPARISON_DISTANCE; i++) {
        struct a64_operation next = decode_at(code, load->next + i * A64_SIZE);
        if (next.sets_flags || is_branch(&next))
            return next.opcode != A64_BRANCH &&
                   (next.left.place == place || next.right.place == place);
    }
    return false;
}

void *a64_prepare(const struct code_source *code, uint64_t pc)
{
    size_t size;
    if (pc % A64_SIZE || !code->bytes_at(code->context, pc, &size) || size < A64_SIZE)
        return NULL;
    struct a64_operation operation = decode_at(code, pc);
    if (operation.opcode == A64_LOAD_EXCLUSIVE)
        return with_sequel(code, &operation);
    if (operation.opcode == A64_MOVE && operation.destination == A64_IP0)
        join_stub(code, pc, &operation);
    else if (operation.opcode == A64_CALL && operation.left.place == A64_NUMBER)
        join_outline_atomic(code, &operation);
    else if (operation.opcode == A64_LOAD && operation.memory.size == sizeof(uint64_t))
        operation.memory.is_compared = is_soon_compared(code, &operation);
    return mem_copy(&operation, sizeof operation);
}
