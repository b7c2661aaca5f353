#include "sampler/inspect/runtime/go/layout.h"

#include <sys/param.h>

/* Offsets in a descriptor of a type, and in one of a structure's field. */
enum { TYPE_SIZE = 0, TYPE_FLAGS = 20, TYPE_KIND = 23, TYPE_NAME = 40, TYPE_FIELDS = 56 };
enum { FIELD_NAME = 0, FIELD_TYPE = 8, FIELD_OFFSET = 16, FIELD_ENTRY_SIZE = 24 };
enum { TYPE_POINTED_TO = 48, TYPE_NAME_HAS_STAR = 2, KIND_MASK = 31, KIND_POINTER = 22 };
enum { KIND_STRUCT = 25, FIELD_LIMIT = 256, NAME_LIMIT = 127, TYPE_SIZE_LIMIT = 1 << 20 };
enum { SEARCHED_LIMIT = 16 << 20, SLICES_TRIED = 20000, SLICE_LIMIT = 1 << 26 };

enum root_type { ROOT_G, ROOT_P, ROOT_SPAN, ROOT_POLL, ROOT_CHANNEL, ROOT_COUNT };

/* A path is names of fields, with dots between them. A pointer to a structure is followed, and the
 * offset is then from the start of that. */
static const struct wanted_field {
    enum root_type root;
    const char *path;
    size_t place;
    enum { NUMBER, OPTIONAL, STRUCTURE } form;
} wanted_fields[] = {
#define AT(member) offsetof(struct go_layout, member)
    {ROOT_G, "", AT(g.whole), STRUCTURE},
    {ROOT_G, "stack.lo", AT(g.lo), NUMBER},
    {ROOT_G, "stack.hi", AT(g.hi), NUMBER},
    {ROOT_G, "sched.sp", AT(g.sp), NUMBER},
    {ROOT_G, "sched.pc", AT(g.pc), NUMBER},
    {ROOT_G, "sched.lr", AT(g.lr), NUMBER},
    {ROOT_G, "sched.g", AT(g.self), NUMBER},
    {ROOT_G, "sched.ctxt", AT(g.ctxt), NUMBER},
    {ROOT_G, "syscallsp", AT(g.syscallsp), NUMBER},
    {ROOT_G, "syscallpc", AT(g.syscallpc), NUMBER},
    {ROOT_G, "param", AT(g.param), NUMBER},
    {ROOT_G, "atomicstatus", AT(g.status), NUMBER},
    {ROOT_G, "goid", AT(g.goid), NUMBER},
    {ROOT_G, "waitsince", AT(g.waitsince), NUMBER},
    {ROOT_G, "waitreason", AT(g.waitreason), NUMBER},
    {ROOT_G, "trackingSeq", AT(g.trackingSeq), NUMBER},
    {ROOT_G, "m", AT(g.m), NUMBER},
    {ROOT_G, "_defer", AT(g.defer), NUMBER},
    {ROOT_G, "gopc", AT(g.gopc), NUMBER},
    {ROOT_G, "startpc", AT(g.startpc), NUMBER},
    {ROOT_G, "waiting", AT(g.waiting), NUMBER},
    {ROOT_G, "m.procid", AT(m.procid), NUMBER},
    {ROOT_G, "waiting.g", AT(sudog.g), NUMBER},
    {ROOT_G, "waiting.elem", AT(sudog.elem), STRUCTURE},
    {ROOT_G, "waiting.waitlink", AT(sudog.waitlink), NUMBER},
    {ROOT_G, "waiting.c", AT(sudog.c), STRUCTURE},
    {ROOT_G, "_defer.sp", AT(defer.sp), NUMBER},
    {ROOT_G, "_defer.fn", AT(defer.fn), NUMBER},
    {ROOT_G, "_defer.link", AT(defer.link), NUMBER},
    {ROOT_G, "_defer.fd", AT(defer.fd), OPTIONAL},
    {ROOT_CHANNEL, "qcount", AT(hchan.qcount), OPTIONAL},
    {ROOT_CHANNEL, "dataqsiz", AT(hchan.dataqsiz), OPTIONAL},
    {ROOT_CHANNEL, "elemtype", AT(hchan.elemtype), OPTIONAL},
    {ROOT_CHANNEL, "recvq.first", AT(hchan.recvq), OPTIONAL},
    {ROOT_CHANNEL, "sendq.first", AT(hchan.sendq), OPTIONAL},
    {ROOT_POLL, "fd", AT(poll.fd), NUMBER},
    {ROOT_POLL, "rg", AT(poll.rg), NUMBER},
    {ROOT_POLL, "wg", AT(poll.wg), NUMBER},
    {ROOT_POLL, "rd", AT(poll.rd), NUMBER},
    {ROOT_POLL, "wd", AT(poll.wd), NUMBER},
    {ROOT_POLL, "self", AT(poll.self), NUMBER},
    {ROOT_P, "wbBuf.end", AT(p.wbBuf), NUMBER},
    {ROOT_P, "timers", AT(p.timers), STRUCTURE},
    {ROOT_P, "timers.heap", AT(p.timer_heap), STRUCTURE},
    {ROOT_SPAN, "", AT(span.whole), STRUCTURE},
    {ROOT_SPAN, "startAddr", AT(span.startAddr), NUMBER},
    {ROOT_SPAN, "npages", AT(span.npages), NUMBER},
    {ROOT_SPAN, "freeindex", AT(span.freeindex), NUMBER},
    {ROOT_SPAN, "allocBits", AT(span.allocBits), NUMBER},
    {ROOT_SPAN, "spanclass", AT(span.spanclass), NUMBER},
    {ROOT_SPAN, "state", AT(span.state), NUMBER},
    {ROOT_SPAN, "elemsize", AT(span.elemsize), NUMBER},
    {ROOT_SPAN, "limit", AT(span.limit), NUMBER},
    {ROOT_SPAN, "specials", AT(span.specials), NUMBER},
    {ROOT_SPAN, "specials.", AT(span.special), STRUCTURE},
    {ROOT_SPAN, "specials.next", AT(span.special_next), NUMBER},
    {ROOT_SPAN, "specials.offset", AT(span.special_offset), NUMBER},
#undef AT
};

struct type_reader {
    const struct go_code *code;
    struct go_memory *memory;
    uint64_t roots[ROOT_COUNT];
    bool offsets_are_doubled; /* in Go 1.18 */
};

/* A name is a byte of flags, a length and the text. */
static void read_name(struct go_memory *memory, uint64_t address, char name[NAME_LIMIT + 1])
{
    size_t length = go_read_number(memory, address + 1, 1);
    bool is_read = length <= NAME_LIMIT && go_memory_read(memory, address + 2, name, length);
    name[is_read ? length : 0] = '\0';
}

void go_type_name(const struct go_code *code, struct go_memory *memory, uint64_t type,
                  struct buffer *out)
{
    const struct go_range *types = &code->module.types;
    if (type - code->bias - types->start >= types->end - types->start)
        return;
    char name[NAME_LIMIT + 1];
    read_name(memory, code->bias + types->start + go_read_number(memory, type + TYPE_NAME, 4),
              name);
    bool has_star = go_read_number(memory, type + TYPE_FLAGS, 1) & TYPE_NAME_HAS_STAR;
    buffer_append_string(out, name + (has_star && name[0]));
}

/* From the file, which spares the target megabytes of page faults. */
static void find_roots(struct type_reader *reader)
{
    static const char *const names[] = {"*runtime.g", "*runtime.p", "*runtime.mspan",
                                        "*runtime.pollDesc", "*runtime.hchan"};
    const struct go_code *code = reader->code;
    size_t size, found = 0;
    const uint8_t *types = image_bytes_at(code->image, code->module.types.start, &size);
    size = types ? MIN(size, code->module.types.end - code->module.types.start) : 0;
    for (size_t at = 0; at + TYPE_FIELDS <= size && found < ROOT_COUNT; at += GO_WORD) {
        if ((types[at + TYPE_KIND] & KIND_MASK) != KIND_STRUCT ||
            !(types[at + TYPE_FLAGS] & TYPE_NAME_HAS_STAR))
            continue;
        struct cursor name = {types, size, false};
        name = cursor_from(name, (go_word_in(types + at + TYPE_NAME) & UINT32_MAX) + 1);
        name = cursor_take(&name, cursor_byte(&name));
        for (size_t i = 0; i < ROOT_COUNT && !name.failed; i++) {
            if (!reader->roots[i] && name.left == strlen(names[i]) &&
                memcmp(name.next, names[i], name.left) == 0) {
                reader->roots[i] = code->bias + code->module.types.start + at;
                found++;
            }
        }
    }
}

static unsigned kind_of(const struct type_reader *reader, uint64_t type)
{
    return go_read_number(reader->memory, type + TYPE_KIND, 1) & KIND_MASK;
}

/* Returns the field's type, or 0. */
static uint64_t find_member(const struct type_reader *reader, uint64_t type, const char *name,
                            size_t length, uint64_t *offset)
{
    struct go_memory *memory = reader->memory;
    uint64_t entry = go_read_word(memory, type + TYPE_FIELDS);
    uint64_t count = go_read_word(memory, type + TYPE_FIELDS + GO_WORD);
    for (uint64_t i = 0; i < count && i < FIELD_LIMIT; i++, entry += FIELD_ENTRY_SIZE) {
        char own[NAME_LIMIT + 1];
        read_name(memory, go_read_word(memory, entry + FIELD_NAME), own);
        if (strlen(own) == length && memcmp(own, name, length) == 0) {
            *offset += go_read_word(memory, entry + FIELD_OFFSET) >> reader->offsets_are_doubled;
            return go_read_word(memory, entry + FIELD_TYPE);
        }
    }
    return 0;
}

static struct go_field find_field(const struct type_reader *reader, uint64_t type, const char *path)
{
    uint64_t offset = 0, whole = go_read_word(reader->memory, type + TYPE_SIZE);
    while (type && *path) {
        size_t length = strcspn(path, ".");
        type = kind_of(reader, type) == KIND_STRUCT
                   ? find_member(reader, type, path, length, &offset)
                   : 0;
        path += length;
        if (*path && kind_of(reader, type) == KIND_POINTER) {
            type = go_read_word(reader->memory, type + TYPE_POINTED_TO);
            whole = go_read_word(reader->memory, type + TYPE_SIZE);
            offset = 0;
        }
        path += *path == '.';
    }
    uint64_t size = type ? go_read_word(reader->memory, type + TYPE_SIZE) : 0;
    if (whole > TYPE_SIZE_LIMIT || offset > whole || size > whole - offset)
        return (struct go_field){0};
    return (struct go_field){(uint32_t)offset, (uint32_t)size};
}

/* Go 1.26 keeps such a pointer twice, and the second is always there. */
static void take_last_word(struct go_field *field)
{
    if (field->size >= GO_WORD)
        *field = (struct go_field){field->offset + field->size - GO_WORD, GO_WORD};
}

static void read_fields(struct type_reader *reader, struct go_layout *layout,
                        const char *missing[ROOT_COUNT])
{
    struct go_field guard = find_field(reader, reader->roots[ROOT_G], "stackguard0");
    reader->offsets_are_doubled = guard.offset == 4 * GO_WORD;
    for (size_t i = 0; i < COUNT_OF(wanted_fields); i++) {
        const struct wanted_field *wanted = &wanted_fields[i];
        struct go_field field = find_field(reader, reader->roots[wanted->root], wanted->path);
        bool is_read_whole = wanted->root == ROOT_G || wanted->root == ROOT_SPAN;
        if ((wanted->form != STRUCTURE && field.size > GO_WORD) ||
            (is_read_whole && field.offset + field.size > GO_STRUCT_LIMIT))
            field = (struct go_field){0};
        if (!field.size && wanted->form != OPTIONAL && !missing[wanted->root])
            missing[wanted->root] = wanted->path;
        memcpy((uint8_t *)layout + wanted->place, &field, sizeof field);
    }
    take_last_word(&layout->sudog.elem);
    take_last_word(&layout->sudog.c);
    if (!layout->p.timer_heap.size)
        layout->p.timer_heap = layout->p.timers;
}

static bool is_goroutine(const struct go_layout *layout, struct go_memory *memory, uint64_t g)
{
    return g && go_read_field(memory, g, layout->g.self) == g;
}

/* A lone pointer to the list, and whatever follows that, can look like a slice too. */
bool go_is_goroutine_list(const struct go_layout *layout, struct go_memory *memory, uint64_t items,
                          uint64_t count)
{
    const uint64_t places[] = {0, count / 2, count - 1};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (!is_goroutine(layout, memory, go_read_word(memory, items + places[i] * GO_WORD)))
            return false;
    }
    return count && count <= SLICE_LIMIT;
}

/* A processor has a buffer in itself, and says where that ends. */
static bool is_processor(const struct go_layout *layout, struct go_memory *memory, uint64_t p)
{
    uint64_t buffer = p + layout->p.wbBuf.offset;
    return layout->p.timers.size && layout->p.wbBuf.size &&
           go_read_word(memory, buffer) - buffer - 1 < GO_PAGE;
}

static bool are_spans(const struct go_layout *layout, struct go_memory *memory, uint64_t items,
                      uint64_t count)
{
    enum { SPANS_CHECKED = 8 };
    unsigned in_use = 0;
    for (uint64_t i = 0; i < count && i < SPANS_CHECKED; i++) {
        uint64_t span = go_read_word(memory, items + i * GO_WORD);
        uint64_t start = go_read_field(memory, span, layout->span.startAddr);
        uint64_t size = go_read_field(memory, span, layout->span.npages) * GO_PAGE;
        if (!start || start % GO_PAGE)
            return false;
        in_use += go_read_field(memory, span, layout->span.limit) - start - 1 < size;
    }
    return in_use >= 2;
}

/* A stripped binary does not say where its variables are, but these three can be recognised. */
static void find_slices(struct go_layout *layout, const struct go_code *code,
                        struct go_memory *memory, struct go_range range)
{
    enum { SPANS_CAPACITY_LEAST = 8192 };
    size_t size = MIN(range.end - range.start, SEARCHED_LIMIT), tried = 0;
    CLEANUP_FREE uint8_t *bytes = mem_alloc(size);
    size = target_read_memory(memory->target, code->bias + range.start, bytes, size);
    for (size_t at = 0; at + 3 * (size_t)GO_WORD <= size && tried < SLICES_TRIED; at += GO_WORD) {
        uint64_t items = go_word_in(bytes + at), count = go_word_in(bytes + at + GO_WORD);
        uint64_t capacity = go_word_in(bytes + at + 2 * (size_t)GO_WORD);
        if (items <= SLICE_LIMIT || items % GO_WORD || !count || count > capacity ||
            capacity > SLICE_LIMIT)
            continue;
        tried++;
        uint64_t first = go_read_word(memory, items), slice = code->bias + range.start + at;
        if (go_is_goroutine_list(layout, memory, items, count) &&
            layout->all_goroutines_count < COUNT_OF(layout->all_goroutines))
            layout->all_goroutines[layout->all_goroutines_count++] = slice;
        else if (!layout->all_processors && is_processor(layout, memory, first))
            layout->all_processors = slice;
        else if (!layout->all_spans && layout->knows_heap && capacity >= SPANS_CAPACITY_LEAST &&
                 are_spans(layout, memory, items, count))
            layout->all_spans = slice;
    }
}

static void append_string_at(struct go_memory *memory, uint64_t header, struct buffer *out)
{
    char text[NAME_LIMIT];
    uint64_t length = go_read_word(memory, header + GO_WORD);
    if (length <= sizeof text && go_memory_read(memory, go_read_word(memory, header), text, length))
        buffer_append(out, text, strnlen(text, length));
}

void go_wait_reason(const struct go_layout *layout, struct go_memory *memory, unsigned reason,
                    struct buffer *out)
{
    append_string_at(memory, layout->wait_reasons + (uint64_t)reason * 2 * GO_WORD, out);
}

/* Their numbers differ in each version, but for that of the first after the empty one. */
static uint64_t find_wait_reasons(const struct go_code *code, struct go_memory *memory)
{
    static const char first[] = "GC assist marking";
    const uint64_t header_size = 2 * (uint64_t)GO_WORD;
    struct go_range data = code->module.data;
    size_t size;
    const uint8_t *bytes = image_bytes_at(code->image, data.start, &size);
    size = bytes ? MIN(size, data.end - data.start) : 0;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    for (size_t at = header_size; at + header_size <= size; at += GO_WORD) {
        if (go_word_in(bytes + at + GO_WORD) != strlen(first) || go_word_in(bytes + at - GO_WORD))
            continue;
        text.length = 0;
        append_string_at(memory, code->bias + data.start + at, &text);
        if (strcmp(buffer_string(&text), first) == 0)
            return code->bias + data.start + at - header_size;
    }
    return 0;
}

const char *go_layout_read(struct go_layout *layout, const struct go_code *code,
                           struct go_memory *memory)
{
    *layout = (struct go_layout){0};
    struct type_reader reader = {.code = code, .memory = memory};
    const char *missing[ROOT_COUNT] = {0};
    find_roots(&reader);
    read_fields(&reader, layout, missing);
    if (missing[ROOT_G])
        return missing[ROOT_G][0] ? missing[ROOT_G] : "runtime.g";
    layout->knows_poll = !missing[ROOT_POLL];
    layout->knows_heap = !missing[ROOT_SPAN];
    layout->wait_reasons = find_wait_reasons(code, memory);
    if (!layout->wait_reasons)
        return "runtime.waitReasonStrings";
    find_slices(layout, code, memory, code->module.bss);
    if (!layout->all_spans)
        find_slices(layout, code, memory, code->module.plain_bss);
    layout->knows_heap &= layout->all_spans != 0;
    return layout->all_goroutines_count ? NULL : "runtime.allgs";
}
