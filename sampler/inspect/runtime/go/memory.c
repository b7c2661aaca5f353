#include "sampler/inspect/runtime/go/memory.h"

#include <sys/param.h>

enum { PAGES_CACHED = 4096 };

struct cached_page {
    uint64_t address;
    uint32_t generation, size;
    uint8_t *bytes;
};

void go_memory_deinit(struct go_memory *memory)
{
    for (size_t i = 0; memory->pages && i < PAGES_CACHED; i++)
        free(memory->pages[i].bytes);
    free(TAKE(memory->pages));
}

void go_memory_refresh(struct go_memory *memory)
{
    memory->generation++;
}

const uint8_t *go_memory_peek(struct go_memory *memory, uint64_t address, size_t *size)
{
    if (address < SMALLEST_PAGE || address > INT64_MAX)
        return NULL;
    if (!memory->pages)
        memory->pages = mem_zalloc(PAGES_CACHED, sizeof *memory->pages);
    struct cached_page *page = &memory->pages[address / GO_PAGE % PAGES_CACHED];
    uint64_t start = address - address % GO_PAGE;
    if (!page->bytes || page->generation != memory->generation || address < page->address ||
        page->address < start) {
        page->bytes = page->bytes ? page->bytes : mem_alloc(GO_PAGE);
        page->generation = memory->generation;
        page->address = start;
        page->size = (uint32_t)target_read_memory(memory->target, start, page->bytes, GO_PAGE);
        /* Outside the heap, a mapping can start in the middle of such a page. */
        if (!page->size && address - start >= SMALLEST_PAGE) {
            page->address += SMALLEST_PAGE;
            page->size = (uint32_t)target_read_memory(memory->target, page->address, page->bytes,
                                                      GO_PAGE - SMALLEST_PAGE);
        }
    }
    uint64_t offset = address - page->address;
    if (offset >= page->size) {
        page->generation--;
        return NULL;
    }
    *size = page->size - offset;
    return page->bytes + offset;
}

bool go_memory_read(struct go_memory *memory, uint64_t address, void *out, size_t size)
{
    for (size_t done = 0, left; done < size; done += left) {
        const uint8_t *bytes = go_memory_peek(memory, address + done, &left);
        if (!bytes)
            return false;
        left = MIN(left, size - done);
        memcpy((uint8_t *)out + done, bytes, left);
    }
    return true;
}

uint64_t go_read_number(struct go_memory *memory, uint64_t address, size_t size)
{
    uint64_t number = 0;
    return size <= sizeof number && go_memory_read(memory, address, &number, size) ? number : 0;
}
