#include "sampler/inspect/runtime/python/objects.h"

#include <sys/param.h>

enum {
    LONGEST_TEXT = 1024,
    LONGEST_NAME = 64,
    LONGEST_BYTES = 4 << 20,
    ENTRY_LIMIT = 1 << 20,
    BASE_LIMIT = 16,
    MEMBER_LIMIT = 128,
};
/* These are part of the stable ABI, or have been the same in every version. */
enum {
    FLAG_INLINE_VALUES = 1 << 2,
    FLAG_MANAGED_DICT = 1 << 4,
    FLAG_HEAP_TYPE = 1 << 9,
    FLAG_INT = 1 << 24,
    FLAG_LIST = 1 << 25,
    FLAG_TUPLE = 1 << 26,
    FLAG_BYTES = 1 << 27,
    FLAG_STR = 1 << 28,
    FLAG_DICT = 1 << 29,
    DIGIT_BITS = 30,
    DEQUE_BLOCK_ITEMS = 64,
    MEMBER_IS_OBJECT = 16,
    VALUES_ARE_VALID_AT = 3,
};

struct member_definition {
    uint64_t name;
    int32_t type;
    uint64_t offset, flags, doc;
};

static uint64_t type_of(struct python_heap *heap, uint64_t object)
{
    return object % PYTHON_WORD ? 0 : heap_word(heap, object, heap->layout->object_type);
}

static bool has_flag(struct python_heap *heap, uint64_t object, uint64_t flag)
{
    return heap_word(heap, type_of(heap, object), heap->layout->type_flags) & flag;
}

uint64_t object_field(struct python_heap *heap, uint64_t object, unsigned place)
{
    return heap_word(heap, object, heap->layout->object_header + place * PYTHON_WORD);
}

static bool type_is(struct python_heap *heap, uint64_t type, const char *name)
{
    return heap_string_is(heap, heap_word(heap, type, heap->layout->type_name), name);
}

bool object_is(struct python_heap *heap, uint64_t object, const char *type)
{
    return type_is(heap, type_of(heap, object), type);
}

bool object_is_a(struct python_heap *heap, uint64_t object, const char *type)
{
    uint64_t base = type_of(heap, object);
    for (int depth = 0; base && depth < BASE_LIMIT; depth++) {
        if (type_is(heap, base, type))
            return true;
        base = heap_word(heap, base, heap->layout->type_base);
    }
    return false;
}

static void append_c_string(struct python_heap *heap, uint64_t address, struct buffer *out)
{
    char character;
    for (size_t i = 0; i < LONGEST_NAME && (character = (char)heap_byte(heap, address, i)); i++)
        buffer_append_char(out, character);
}

void object_append_type_name(struct python_heap *heap, uint64_t object, struct buffer *out)
{
    append_c_string(heap, heap_word(heap, type_of(heap, object), heap->layout->type_name), out);
}

uint64_t object_integer(struct python_heap *heap, uint64_t object)
{
    uint64_t count = object_field(heap, object, 0), value = 0;
    if (heap->layout->minor >= 12) /* the count is above the sign and a flag */
        count = (count & 3) == 0 ? count >> 3 : 0;
    if (!has_flag(heap, object, FLAG_INT) || count > 3)
        return 0;
    while (count--)
        value =
            value << DIGIT_BITS |
            (uint32_t)heap_int(heap, object, heap->layout->object_header + PYTHON_WORD + 4 * count);
    return value;
}

struct text_view {
    uint64_t data, length;
    unsigned width; /* 0 if it is no str */
};

static struct text_view view_text(struct python_heap *heap, uint64_t object)
{
    const struct python_layout *layout = heap->layout;
    if (!has_flag(heap, object, FLAG_STR))
        return (struct text_view){0};
    uint32_t state = (uint32_t)heap_int(heap, object, layout->text_state) >> layout->text_kind_bit;
    unsigned width = state & 7;
    bool is_compact = state & 8, is_ascii = state & 16;
    uint64_t data = !is_compact ? heap_word(heap, object, layout->text_compact_data)
                    : is_ascii  ? object + layout->text_ascii_data
                                : object + layout->text_compact_data;
    return (struct text_view){data, object_field(heap, object, 0),
                              width == 1 || width == 2 || width == 4 ? width : 0};
}

static void append_code_point(struct buffer *out, uint32_t point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    /* A byte of a file's name that was not valid in its encoding. */
    if (point >= 0xdc80 && point <= 0xdcff) {
        buffer_append_char(out, (char)point);
        return;
    }
    if (!point || point > 0x10ffff)
        point = 0xfffd;
    int following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    buffer_append_char(out, (char)(leads[following] | point >> 6 * following));
    while (following--)
        buffer_append_char(out, (char)(0x80 | (point >> 6 * following & 0x3f)));
}

bool text_append(struct python_heap *heap, uint64_t object, struct buffer *out)
{
    struct text_view text = view_text(heap, object);
    uint8_t bytes[LONGEST_TEXT * 4];
    size_t length = MIN(text.length, LONGEST_TEXT);
    if (!text.width || !heap_read(heap, text.data, bytes, length * text.width))
        return false;
    for (size_t i = 0; i < length; i++) {
        uint32_t point = 0;
        memcpy(&point, bytes + i * text.width, text.width);
        append_code_point(out, point);
    }
    return true;
}

bool text_is(struct python_heap *heap, uint64_t object, const char *ascii)
{
    if (object_field(heap, object, 0) != strlen(ascii))
        return false;
    struct text_view text = view_text(heap, object);
    return text.width == 1 && heap_string_is(heap, text.data, ascii);
}

bool bytes_read(struct python_heap *heap, uint64_t object, struct buffer *out)
{
    uint64_t size = object_field(heap, object, 0);
    out->length = 0;
    if (!has_flag(heap, object, FLAG_BYTES) || size > LONGEST_BYTES ||
        !heap_read(heap, object + heap->layout->bytes_data, buffer_reserve(out, size), size))
        return false;
    out->length = size;
    return true;
}

size_t tuple_size(struct python_heap *heap, uint64_t tuple)
{
    return has_flag(heap, tuple, FLAG_TUPLE) ? MIN(object_field(heap, tuple, 0), ENTRY_LIMIT) : 0;
}

uint64_t tuple_item(struct python_heap *heap, uint64_t tuple, size_t index)
{
    return index < tuple_size(heap, tuple)
               ? heap_word(heap, tuple, heap->layout->tuple_items + index * PYTHON_WORD)
               : 0;
}

static bool set_items(struct python_heap *heap, uint64_t set, size_t limit,
                      struct address_array *out)
{
    uint64_t table = heap_word(heap, set, heap->layout->set_table);
    uint64_t mask = heap_word(heap, set, heap->layout->set_mask);
    for (uint64_t i = 0; i <= mask && !heap_is_exhausted(heap); i++) {
        uint64_t entry[2]; /* a key and its hash, which is -1 for one that was removed */
        if (!heap_read(heap, table + i * sizeof entry, entry, sizeof entry))
            return false;
        if (!entry[0] || entry[1] == UINT64_MAX)
            continue;
        if (!limit--)
            return false;
        ARRAY_PUSH(out, entry[0]);
    }
    return !heap_is_exhausted(heap);
}

/* A block is a link to the left, the items, and a link to the right. */
static void deque_items(struct python_heap *heap, uint64_t deque, size_t count,
                        struct address_array *out)
{
    uint64_t block = object_field(heap, deque, 1), index = object_field(heap, deque, 3);
    for (; count && block && index < DEQUE_BLOCK_ITEMS; count--) {
        ARRAY_PUSH(out, heap_word(heap, block, ++index * PYTHON_WORD));
        if (index == DEQUE_BLOCK_ITEMS) {
            block = heap_word(heap, block, (index + 1) * PYTHON_WORD);
            index = 0;
        }
    }
}

bool collection_items(struct python_heap *heap, uint64_t collection, size_t limit,
                      struct address_array *out)
{
    if (object_is_a(heap, collection, "set"))
        return set_items(heap, collection, limit, out);
    uint64_t size = object_field(heap, collection, 0), items = 0;
    if (has_flag(heap, collection, FLAG_TUPLE))
        items = collection + heap->layout->tuple_items;
    else if (has_flag(heap, collection, FLAG_LIST))
        items = heap_word(heap, collection, heap->layout->list_items);
    else if (object_is_a(heap, collection, "collections.deque"))
        deque_items(heap, collection, MIN(size, limit), out);
    else
        return true;
    for (size_t i = 0; items && i < MIN(size, limit); i++)
        ARRAY_PUSH(out, heap_word(heap, items, i * PYTHON_WORD));
    return size <= limit;
}

/* `values` is 0 where they lie beside the keys. */
static struct entries entries_of_keys(struct python_heap *heap, uint64_t keys, uint64_t values)
{
    const struct python_layout *layout = heap->layout;
    uint64_t index_bytes;
    bool has_hashes = true;
    if (layout->minor <= 10) {
        uint64_t slots = heap_word(heap, keys, layout->keys_size);
        index_bytes = slots * (slots <= UINT8_MAX ? 1 : slots <= UINT16_MAX ? 2 : 4);
    } else {
        index_bytes = UINT64_C(1) << (heap_byte(heap, keys, layout->keys_size) & 63);
        has_hashes = heap_byte(heap, keys, layout->keys_kind) == 0;
    }
    return (struct entries){
        .table = keys + layout->keys_indices + index_bytes + (has_hashes ? PYTHON_WORD : 0),
        .values = values ? values + layout->values_items : 0,
        .count = MIN(heap_word(heap, keys, layout->keys_count), ENTRY_LIMIT),
        .size = (has_hashes ? 3 : 2) * PYTHON_WORD,
    };
}

struct entries dict_entries(struct python_heap *heap, uint64_t dict)
{
    if (!has_flag(heap, dict, FLAG_DICT))
        return (struct entries){0};
    return entries_of_keys(heap, heap_word(heap, dict, heap->layout->dict_keys),
                           heap_word(heap, dict, heap->layout->dict_values));
}

/* From 3.11 an instance has only its values, and its class the keys, until it needs a dict. */
struct entries object_entries(struct python_heap *heap, uint64_t object)
{
    const struct python_layout *layout = heap->layout;
    uint64_t type = type_of(heap, object), flags = heap_word(heap, type, layout->type_flags);
    if (layout->minor <= 10 || !(flags & FLAG_MANAGED_DICT)) {
        uint64_t offset = heap_word(heap, type, layout->type_dict_offset);
        return dict_entries(heap, (int64_t)offset > 0 ? heap_word(heap, object, offset) : 0);
    }
    uint64_t dict = heap_word(heap, object - layout->managed_dict_before, 0), values = 0;
    if (layout->minor == 11) {
        values = heap_word(heap, object - layout->managed_dict_before - PYTHON_WORD, 0);
    } else if (layout->minor == 12) {
        values = dict & 1 ? dict + 1 : 0;
    } else if (flags & FLAG_INLINE_VALUES) {
        values = object + heap_word(heap, type, layout->type_basic_size);
        values = heap_byte(heap, values, VALUES_ARE_VALID_AT) ? values : 0;
    }
    if (!values)
        return dict_entries(heap, dict);
    struct entries entries =
        entries_of_keys(heap, heap_word(heap, type, layout->type_cached_keys), values);
    if (layout->minor >= 13) /* its first byte is its capacity */
        entries.count = MIN(entries.count, heap_byte(heap, values, 0));
    return entries;
}

bool entries_next(struct python_heap *heap, struct entries *entries)
{
    while (entries->next < entries->count && !heap_is_exhausted(heap)) {
        uint64_t index = entries->next++, pair[2];
        if (!heap_read(heap, entries->table + index * entries->size, pair, sizeof pair))
            return false;
        entries->key = pair[0];
        entries->value =
            entries->values ? heap_word(heap, entries->values, index * PYTHON_WORD) : pair[1];
        if (entries->key && entries->value)
            return true;
    }
    return false;
}

static uint64_t entries_get(struct python_heap *heap, struct entries entries, const char *key)
{
    while (entries_next(heap, &entries)) {
        if (text_is(heap, entries.key, key))
            return entries.value;
    }
    return 0;
}

uint64_t dict_get(struct python_heap *heap, uint64_t dict, const char *key)
{
    return entries_get(heap, dict_entries(heap, dict), key);
}

/* The member of __slots__ with this name or, for NULL, this value. Its name is 0 if there is none.
 */
static struct member_definition find_slot(struct python_heap *heap, uint64_t object,
                                          const char *name, uint64_t value)
{
    const struct python_layout *layout = heap->layout;
    uint64_t type = type_of(heap, object);
    for (int depth = 0;
         depth < BASE_LIMIT && heap_word(heap, type, layout->type_flags) & FLAG_HEAP_TYPE;
         depth++, type = heap_word(heap, type, layout->type_base)) {
        uint64_t members = heap_word(heap, type, layout->type_members);
        struct member_definition member;
        for (size_t i = 0;
             members && i < MEMBER_LIMIT &&
             heap_read(heap, members + i * sizeof member, &member, sizeof member) && member.name;
             i++) {
            if (member.type == MEMBER_IS_OBJECT &&
                (name ? heap_string_is(heap, member.name, name)
                      : heap_word(heap, object, member.offset) == value))
                return member;
        }
    }
    return (struct member_definition){0};
}

uint64_t object_get(struct python_heap *heap, uint64_t object, const char *name)
{
    uint64_t value = entries_get(heap, object_entries(heap, object), name);
    if (value || !object)
        return value;
    struct member_definition slot = find_slot(heap, object, name, 0);
    return slot.name ? heap_word(heap, object, slot.offset) : 0;
}

bool object_find_attribute(struct python_heap *heap, uint64_t object, uint64_t value,
                           struct buffer *name)
{
    for (struct entries entries = object_entries(heap, object); entries_next(heap, &entries);) {
        if (entries.value == value)
            return !name || text_append(heap, entries.key, name);
    }
    struct member_definition slot = find_slot(heap, object, NULL, value);
    if (slot.name && name)
        append_c_string(heap, slot.name, name);
    return slot.name;
}
