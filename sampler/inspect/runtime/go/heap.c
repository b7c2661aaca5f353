#include "sampler/inspect/runtime/go/heap.h"

#include "base/clock.h"

#include <sys/param.h>

enum { ARENA_PAGES = 8192, SPAN_IN_USE = 1, CLASS_HAS_NO_POINTERS = 1, SPANS_PER_CLOCK = 256 };
enum { MEMORY_LIMIT = 128 << 20, SPAN_PAGE_LIMIT = 1 << 24, SPECIAL_LIMIT = 1 << 20 };

static bool afford(struct go_heap *heap, uint64_t bytes)
{
    heap->is_too_large |= bytes > MEMORY_LIMIT - heap->bytes_used;
    heap->bytes_used += heap->is_too_large ? 0 : bytes;
    return !heap->is_too_large;
}

static bool read_span(struct go_heap *heap, uint64_t slot, struct go_span *span)
{
    const struct go_layout *layout = heap->layout;
    uint8_t bytes[GO_STRUCT_LIMIT];
    *span = (struct go_span){0};
    if (!go_memory_read(heap->memory, go_read_word(heap->memory, slot), bytes,
                        layout->span.whole.size))
        return false;
    uint64_t pages = go_field_in(bytes, layout->span.npages);
    uint64_t start = go_field_in(bytes, layout->span.startAddr);
    uint64_t object_size = go_field_in(bytes, layout->span.elemsize);
    if (go_field_in(bytes, layout->span.state) != SPAN_IN_USE || pages > SPAN_PAGE_LIMIT ||
        start > INT64_MAX || object_size < GO_WORD || object_size > pages * GO_PAGE)
        return true;
    *span = (struct go_span){
        .start = start,
        .size = pages * GO_PAGE,
        .object_size = object_size,
        .next_free = go_field_in(bytes, layout->span.freeindex),
        .old_objects = go_field_in(bytes, layout->span.allocBits),
        .specials = go_field_in(bytes, layout->span.specials),
        .has_pointers = !(go_field_in(bytes, layout->span.spanclass) & CLASS_HAS_NO_POINTERS),
    };
    return true;
}

static void place_span(struct go_heap *heap, const struct go_span *span, uint32_t number)
{
    uint32_t *arena = NULL;
    for (uint64_t page = span->start / GO_PAGE; page < (span->start + span->size) / GO_PAGE;
         page++) {
        if (!arena || page % ARENA_PAGES == 0) {
            uint64_t key = page / ARENA_PAGES;
            if (intern_find(&heap->arena_keys, &key, sizeof key) == INTERN_NONE) {
                if (!afford(heap, ARENA_PAGES * sizeof *arena))
                    return;
                ARRAY_PUSH(&heap->arenas, mem_zalloc(ARENA_PAGES, sizeof *arena));
            }
            arena = heap->arenas.items[intern(&heap->arena_keys, &key, sizeof key, NULL)];
        }
        arena[page % ARENA_PAGES] = number;
    }
    if (span->size) {
        heap->lowest = MIN(heap->lowest, span->start);
        heap->highest = MAX(heap->highest, span->start + span->size);
    }
}

static bool is_late(uint64_t index, const struct go_span *last, int64_t deadline)
{
    return (index % SPANS_PER_CLOCK == 0 || last->size > 1 << 24) && clock_monotonic() > deadline;
}

bool go_heap_read(struct go_heap *heap, int64_t deadline)
{
    uint64_t items = go_read_word(heap->memory, heap->layout->all_spans);
    uint64_t count = go_read_word(heap->memory, heap->layout->all_spans + GO_WORD);
    heap->lowest = UINT64_MAX;
    for (uint64_t i = 0; i < count; i++) {
        struct go_span span;
        if (!afford(heap, sizeof span) || !read_span(heap, items + i * GO_WORD, &span) ||
            is_late(i, &span, deadline))
            return false;
        ARRAY_PUSH(&heap->spans, span);
        place_span(heap, &span, (uint32_t)heap->spans.count);
    }
    return count && !heap->is_too_large;
}

void go_heap_deinit(struct go_heap *heap)
{
    ARRAY_FOR_EACH(span, &heap->spans)
        free(span->marks);
    ARRAY_FOR_EACH(arena, &heap->arenas)
        free(*arena);
    ARRAY_DEINIT(&heap->spans);
    ARRAY_DEINIT(&heap->arenas);
    interner_deinit(&heap->arena_keys);
}

struct go_object go_heap_find(struct go_heap *heap, uint64_t address)
{
    if (address < heap->lowest || address >= heap->highest)
        return (struct go_object){0};
    uint64_t page = address / GO_PAGE, key = page / ARENA_PAGES;
    if (!heap->last_arena || key != heap->last_arena_key) {
        uint32_t id = intern_find(&heap->arena_keys, &key, sizeof key);
        if (id == INTERN_NONE)
            return (struct go_object){0};
        heap->last_arena = heap->arenas.items[id];
        heap->last_arena_key = key;
    }
    uint32_t number = heap->last_arena[page % ARENA_PAGES];
    if (!number)
        return (struct go_object){0};
    struct go_span *span = &heap->spans.items[number - 1];
    uint64_t count = span->size / span->object_size;
    uint64_t index = (address - span->start) / span->object_size;
    if (index >= count || (!span->marks && !afford(heap, count * sizeof *span->marks)))
        return (struct go_object){0};
    if (!span->marks)
        span->marks = mem_zalloc(count, sizeof *span->marks);
    return (struct go_object){span->start + index * span->object_size, span->object_size,
                              span->has_pointers, &span->marks[index]};
}

/* The kinds are numbered differently in each version. One that only marks the object for the
 * memory profile points to nothing in the heap or the binary. */
void go_heap_list_specials(struct go_heap *heap, struct address_array *pointers)
{
    enum { WORDS_SEARCHED = 3 };
    const struct go_layout *layout = heap->layout;
    size_t count = 0;
    ARRAY_FOR_EACH(span, &heap->spans) {
        for (uint64_t special = span->specials; special;
             special = go_read_field(heap->memory, special, layout->span.special_next)) {
            if (++count > SPECIAL_LIMIT) {
                heap->is_too_large = true;
                return;
            }
            uint64_t words = special + layout->span.special.size;
            uint64_t first = go_read_word(heap->memory, words);
            if (!go_heap_find(heap, first).mark && !go_code_has_address(heap->code, first))
                continue;
            ARRAY_PUSH(pointers, span->start + go_read_field(heap->memory, special,
                                                             layout->span.special_offset));
            for (uint64_t i = 0; i < WORDS_SEARCHED; i++)
                ARRAY_PUSH(pointers, go_read_word(heap->memory, words + i * GO_WORD));
        }
    }
}

/* Objects are taken in order, passing over those that the last collection left in use. */
static void list_new_in(struct go_heap *heap, const struct go_span *old, const struct go_span *span,
                        struct go_ranges *objects)
{
    bool is_same = old && old->start == span->start && old->object_size == span->object_size &&
                   old->old_objects == span->old_objects;
    uint64_t end = MIN(span->next_free, span->size / span->object_size);
    for (uint64_t i = is_same ? old->next_free : 0; i < end && afford(heap, sizeof *objects->items);
         i++) {
        uint64_t start = span->start + i * span->object_size;
        if (!(go_read_number(heap->memory, span->old_objects + i / 8, 1) >> i % 8 & 1))
            ARRAY_PUSH(objects, (struct go_range){start, start + span->object_size});
    }
}

bool go_heap_list_new(struct go_heap *heap, int64_t deadline, struct go_ranges *objects)
{
    uint64_t items = go_read_word(heap->memory, heap->layout->all_spans);
    uint64_t count = go_read_word(heap->memory, heap->layout->all_spans + GO_WORD);
    for (uint64_t i = 0; i < count; i++) {
        struct go_span span;
        if (!read_span(heap, items + i * GO_WORD, &span) || is_late(i, &span, deadline))
            return false;
        if (span.has_pointers)
            list_new_in(heap, i < heap->spans.count ? &heap->spans.items[i] : NULL, &span, objects);
    }
    return !heap->is_too_large;
}
