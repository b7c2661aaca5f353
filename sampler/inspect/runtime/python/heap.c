#include "sampler/inspect/runtime/python/heap.h"

#include "base/clock.h"

#include <sys/param.h>

/* About a quarter of a second, whether in reads that are kept or in new ones. */
enum { LOOK_BUDGET = 12 << 20, COST_OF_A_BLOCK = 100 };
enum { TAG_BITS = 3, LONGEST_STRING = 64 };

void heap_begin_look(struct python_heap *heap)
{
    heap->in_use = heap->next_block = heap->last_block = 0;
    heap->since = clock_unix();
    heap_renew_budget(heap);
}

void heap_renew_budget(struct python_heap *heap)
{
    heap->budget = LOOK_BUDGET;
}

static const struct heap_block *find_block(struct python_heap *heap, uint64_t number)
{
    if (heap->in_use >> heap->last_block & 1 && heap->blocks[heap->last_block].number == number)
        return &heap->blocks[heap->last_block];
    for (uint64_t left = heap->in_use; left; left &= left - 1) {
        heap->last_block = (size_t)__builtin_ctzll(left);
        if (heap->blocks[heap->last_block].number == number)
            return &heap->blocks[heap->last_block];
    }
    heap->budget -= COST_OF_A_BLOCK;
    struct heap_block *block = &heap->blocks[heap->next_block];
    heap->in_use &= ~(UINT64_C(1) << heap->next_block);
    if (target_read_memory(heap->target, number * HEAP_BLOCK_SIZE, block->bytes, HEAP_BLOCK_SIZE) !=
        HEAP_BLOCK_SIZE)
        return NULL;
    block->number = number;
    heap->in_use |= UINT64_C(1) << heap->next_block;
    heap->last_block = heap->next_block;
    heap->next_block = (heap->next_block + 1) % heap->block_count;
    return block;
}

bool heap_read(struct python_heap *heap, uint64_t address, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        uint64_t at = address + done;
        bool may_be_mapped = at >= HEAP_BLOCK_SIZE && at <= INT64_MAX;
        const struct heap_block *block =
            --heap->budget > 0 && may_be_mapped ? find_block(heap, at / HEAP_BLOCK_SIZE) : NULL;
        if (!block) {
            memset(out, 0, size);
            return false;
        }
        size_t part = MIN(size - done, HEAP_BLOCK_SIZE - at % HEAP_BLOCK_SIZE);
        memcpy((uint8_t *)out + done, block->bytes + at % HEAP_BLOCK_SIZE, part);
        done += part;
    }
    return true;
}

uint64_t heap_word(struct python_heap *heap, uint64_t base, uint64_t offset)
{
    uint64_t value;
    heap_read(heap, base ? base + offset : 0, &value, sizeof value);
    return value;
}

int32_t heap_int(struct python_heap *heap, uint64_t base, uint64_t offset)
{
    int32_t value;
    heap_read(heap, base ? base + offset : 0, &value, sizeof value);
    return value;
}

uint8_t heap_byte(struct python_heap *heap, uint64_t base, uint64_t offset)
{
    uint8_t value;
    heap_read(heap, base ? base + offset : 0, &value, sizeof value);
    return value;
}

uint64_t heap_reference(struct python_heap *heap, uint64_t base, uint64_t offset)
{
    uint64_t bits = heap_word(heap, base, offset);
    bool is_integer = (bits & TAG_BITS) == TAG_BITS;
    return is_integer ? 0 : bits & ~(uint64_t)TAG_BITS;
}

bool heap_string_is(struct python_heap *heap, uint64_t address, const char *text)
{
    char bytes[LONGEST_STRING];
    size_t size = strlen(text) + 1;
    return size <= sizeof bytes && heap_read(heap, address, bytes, size) &&
           memcmp(bytes, text, size) == 0;
}
