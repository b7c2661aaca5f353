#include "sampler/inspect/runtime/jvm/classes.h"

#include <sys/param.h>

enum { SYMBOL_LIMIT = 1024, ANCESTOR_LIMIT = 64, FIELD_LIMIT = 1024 };
enum { ARRAY_LENGTH_SIZE = 4 };

static void append_code_point(uint32_t point, struct buffer *out)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    buffer_append_char(out, (char)(leads[more] | point >> 6 * more));
    while (more--)
        buffer_append_char(out, (char)(0x80 | (point >> 6 * more & 0x3f)));
}

void jvm_append_utf16(const uint16_t *units, size_t count, struct buffer *out)
{
    enum { HIGH = 0xd800, LOW = 0xdc00, SURROGATES = 0x400, REPLACEMENT = 0xfffd };
    for (size_t i = 0; i < count; i++) {
        uint32_t point = units[i];
        if (point - HIGH < SURROGATES && i + 1 < count && (uint32_t)units[i + 1] - LOW < SURROGATES)
            point = 0x10000 + (point - HIGH) * SURROGATES + (units[++i] - LOW);
        else if (!point || point - HIGH < 2 * SURROGATES)
            point = REPLACEMENT;
        append_code_point(point, out);
    }
}

/* A symbol is in Java's modified UTF-8, which encodes each UTF-16 unit by itself. */
bool jvm_append_symbol(struct jvm *vm, uint64_t symbol, struct buffer *out)
{
    uint8_t bytes[SYMBOL_LIMIT];
    uint16_t units[SYMBOL_LIMIT];
    size_t length = jvm_u16(vm, symbol + vm->layout.symbol_length), count = 0;
    bool is_cut = length > SYMBOL_LIMIT;
    length = MIN(length, SYMBOL_LIMIT);
    if (!length || !jvm_memory_read(&vm->memory, symbol + vm->layout.symbol_body, bytes, length))
        return false;
    for (size_t i = 0; i < length;) {
        uint32_t unit = bytes[i++];
        unsigned more = unit >= 0xe0 ? 2 : unit >= 0xc0;
        if (!unit || unit >= 0xf0 || (unit >= 0x80 && !more))
            return false;
        unit &= more ? 0x3fU >> more : 0x7f;
        for (; more && i < length; more--) {
            if ((bytes[i] & 0xc0) != 0x80)
                return false;
            unit = unit << 6 | (bytes[i++] & 0x3f);
        }
        if (!more)
            units[count++] = (uint16_t)unit;
    }
    jvm_append_utf16(units, count, out);
    buffer_append_string(out, is_cut ? "..." : "");
    return true;
}

bool jvm_append_class_name(struct jvm *vm, uint64_t class, struct buffer *out)
{
    size_t start = out->length;
    if (!jvm_append_symbol(vm, jvm_word(vm, class + vm->layout.class_name), out))
        return false;
    /* A hidden class has its address in its name, which would differ in each run. */
    char *name = buffer_string(out) + start, *address = strstr(name, "+0x");
    if (address)
        out->length = (size_t)(address - out->data);
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '.';
    return true;
}

uint64_t jvm_pool_symbol(struct jvm *vm, uint64_t pool, uint32_t index)
{
    return index ? jvm_word(vm, pool + vm->layout.pool_size + (uint64_t)index * JVM_WORD) : 0;
}

bool jvm_is_instance_class(struct jvm *vm, uint64_t class)
{
    uint64_t pool = class % JVM_WORD ? 0 : jvm_word(vm, class + vm->layout.class_pool);
    return pool && jvm_word(vm, pool + vm->layout.pool_class) == class;
}

static bool symbol_is(struct jvm *vm, uint64_t symbol, const char *text)
{
    char bytes[128];
    size_t length = strlen(text);
    return jvm_u16(vm, symbol + vm->layout.symbol_length) == length && length <= sizeof bytes &&
           jvm_memory_read(&vm->memory, symbol + vm->layout.symbol_body, bytes, length) &&
           memcmp(bytes, text, length) == 0;
}

uint64_t jvm_class_ancestor(struct jvm *vm, uint64_t class, const char *name)
{
    for (unsigned i = 0; class && i < ANCESTOR_LIMIT; i++) {
        if (symbol_is(vm, jvm_word(vm, class + vm->layout.class_name), name))
            return class;
        class = jvm_word(vm, class + vm->layout.class_super);
    }
    return 0;
}

/* Up to version 20, a field is six numbers of 16 bits. */
static uint32_t field_in_array(struct jvm *vm, uint64_t class, uint64_t pool, const char *name)
{
    enum { NAME = 2, PACKED_OFFSET = 8, SIZE = 12, TAG_BITS = 2 };
    uint64_t field = jvm_word(vm, class + vm->layout.class_fields) + ARRAY_LENGTH_SIZE;
    unsigned count = MIN(jvm_u16(vm, class + vm->layout.class_field_count), FIELD_LIMIT);
    for (; count; count--, field += SIZE) {
        if (symbol_is(vm, jvm_pool_symbol(vm, pool, jvm_u16(vm, field + NAME)), name))
            return jvm_u32(vm, field + PACKED_OFFSET) >> TAG_BITS;
    }
    return 0;
}

static uint32_t field_in_stream(struct jvm *vm, uint64_t class, uint64_t pool, const char *name)
{
    enum { FLAGS_WITH_A_VALUE = 1 | 4 | 16 }; /* initialised, generic, contended */
    uint64_t array = jvm_word(vm, class + vm->layout.class_field_stream);
    uint64_t start = array + ARRAY_LENGTH_SIZE;
    struct jvm_stream stream = jvm_stream_at(vm, start, start + jvm_u32(vm, array));
    uint32_t count = jvm_stream_unsigned(&stream);
    jvm_stream_unsigned(&stream); /* how many the JVM has added */
    for (count = MIN(count, FIELD_LIMIT); count && !stream.failed; count--) {
        uint32_t name_index = jvm_stream_unsigned(&stream);
        jvm_stream_unsigned(&stream); /* its type */
        uint32_t offset = jvm_stream_unsigned(&stream);
        jvm_stream_unsigned(&stream); /* its modifiers */
        uint32_t flags = jvm_stream_unsigned(&stream);
        for (flags &= FLAGS_WITH_A_VALUE; flags; flags &= flags - 1)
            jvm_stream_unsigned(&stream);
        if (symbol_is(vm, jvm_pool_symbol(vm, pool, name_index), name))
            return offset;
    }
    return 0;
}

uint32_t jvm_class_field(struct jvm *vm, uint64_t class, const char *name)
{
    uint64_t pool = jvm_word(vm, class + vm->layout.class_pool);
    return jvm_has(vm->layout.class_field_stream) ? field_in_stream(vm, class, pool, name)
                                                  : field_in_array(vm, class, pool, name);
}
