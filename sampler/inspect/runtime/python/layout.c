#include "sampler/inspect/runtime/python/layout.h"

#include "base/intern.h"
#include "resolve/image/cursor.h"

enum { FREE_THREADED_AT = 16, ADJUSTED_LIMIT = 256 };

static const struct python_layout layouts[] = {
#include "sampler/inspect/runtime/python/layouts.inc"
};

const struct python_layout *python_layout_find(unsigned minor, bool free_threaded)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (layouts[i].minor == minor && layouts[i].free_threaded == free_threaded)
            return &layouts[i];
    }
    return NULL;
}

static uint64_t word_at(const uint8_t *table, uint16_t offset)
{
    struct cursor at = cursor_from((struct cursor){table, PYTHON_PUBLISHED_SIZE, false}, offset);
    return cursor_unsigned(&at, PYTHON_WORD);
}

const struct python_layout *python_layout_published(unsigned minor,
                                                    const uint8_t table[PYTHON_PUBLISHED_SIZE])
{
    /* Other threads hold on to a layout after its process has gone. */
    static struct interner adjusted;
    const struct python_layout *known = python_layout_find(minor, word_at(table, FREE_THREADED_AT));
    if (!known || memcmp(table, "xdebugpy", PYTHON_WORD) != 0)
        return NULL;
    struct python_layout layout = *known;
    uint64_t all_bits = 0;
#define TAKE_OFFSET(name)                              \
    all_bits |= word_at(table, known->published.name); \
    layout.name = (uint16_t)word_at(table, known->published.name);
    PUBLISHED_OFFSETS(TAKE_OFFSET)
#undef TAKE_OFFSET
    if (memcmp(&layout, known, sizeof layout) == 0)
        return known;
    /* Where a frame or a code object has changed, so may the fields that are not published. */
    if (all_bits > UINT16_MAX || layout.frame_slots != known->frame_slots ||
        layout.code_instructions != known->code_instructions ||
        adjusted.entries.count == ADJUSTED_LIMIT)
        return NULL;
    uint32_t id = intern(&adjusted, &layout, sizeof layout, NULL);
    return adjusted.entries.items[id].bytes;
}
