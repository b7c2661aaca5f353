#include "sampler/inspect/locks/holders/overlay.h"

#include "base/memory.h"

enum { WORD = 8 };

void overlay_deinit(struct overlay *overlay)
{
    ARRAY_DEINIT(&overlay->words);
}

struct overlay overlay_copy(const struct overlay *overlay)
{
    struct overlay copy = {0};
    size_t count = overlay->words.count;
    if (count) {
        copy.words.items = mem_copy(overlay->words.items, count * sizeof *copy.words.items);
        copy.words.count = copy.words.capacity = count;
    }
    return copy;
}

/* Sets *index to where it is, or else belongs. */
static bool find_word(const struct overlay *overlay, uint64_t address, size_t *index)
{
    size_t low = 0, high = overlay->words.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (overlay->words.items[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    *index = low;
    return low < overlay->words.count && overlay->words.items[low].address == address;
}

static struct overlay_word *add_word(struct overlay *overlay, uint64_t address)
{
    size_t index;
    if (!find_word(overlay, address, &index)) {
        ARRAY_PUSH(&overlay->words, (struct overlay_word){0});
        struct overlay_word *place = &overlay->words.items[index];
        memmove(place + 1, place, (overlay->words.count - 1 - index) * sizeof *place);
        *place = (struct overlay_word){.address = address};
    }
    return &overlay->words.items[index];
}

/* Copies bytes from one value into another, and returns the mask of their new place. */
static uint64_t insert(struct datum *into, unsigned to, struct datum value, unsigned from,
                       unsigned size)
{
    uint64_t mask = mask_of_size(size) << 8 * to;
    if (size == WORD) {
        *into = value;
        return mask;
    }
    uint64_t known = (into->known & ~mask) | (value.known >> 8 * from << 8 * to & mask);
    uint64_t number = (into->number & ~mask) | (value.number >> 8 * from << 8 * to & mask);
    *into = (struct datum){number & known, known, 0};
    return mask;
}

void overlay_store(struct overlay *overlay, uint64_t address, unsigned size, struct datum value)
{
    for (unsigned done = 0, part; done < size; done += part) {
        unsigned offset = (address + done) % WORD;
        part = size - done < WORD - offset ? size - done : WORD - offset;
        struct overlay_word *word = add_word(overlay, address + done - offset);
        word->written |= insert(&word->value, offset, value, done, part);
    }
}

uint64_t overlay_load(const struct overlay *overlay, uint64_t address, unsigned size,
                      struct datum *value)
{
    uint64_t written = 0;
    *value = datum_cut((struct datum){0}, size);
    for (unsigned done = 0, part; done < size; done += part) {
        unsigned offset = (address + done) % WORD;
        part = size - done < WORD - offset ? size - done : WORD - offset;
        size_t index;
        if (find_word(overlay, address + done - offset, &index)) {
            const struct overlay_word *word = &overlay->words.items[index];
            uint64_t mask = insert(value, done, word->value, offset, part);
            written |= word->written >> 8 * offset << 8 * done & mask;
        }
    }
    return written;
}
