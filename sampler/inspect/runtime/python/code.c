#include "sampler/inspect/runtime/python/code.h"

#include "base/clock.h"
#include "base/text.h"
#include "resolve/image/cursor.h"
#include "sampler/inspect/runtime/python/lasting.h"

#include <sys/param.h>

#define TRUSTED_AT_MOST NS_PER_SECOND
#define LASTING_AFTER (250 * NS_PER_MS)
enum { LASTING_SIGHTINGS = 8 };
enum { CACHE_SIZE = 16 << 20, CACHE_SIZE_LIMIT = 4 * CACHE_SIZE, INSTRUCTION_SIZE = 2 };

static void destroy_code(struct python_code *code)
{
    free(code->name);
    free(code->file);
    buffer_deinit(&code->lines);
    free(code);
}

void code_cache_deinit(struct code_cache *cache)
{
    HASH_DESTROY_ALL(cache->codes, destroy_code);
    cache->bytes = 0;
}

void code_cache_trim(struct code_cache *cache)
{
    if (cache->bytes > CACHE_SIZE)
        code_cache_deinit(cache);
}

/* The standard library is under lib/python3.N/ or frozen. Installed packages may be the program. */
const char *code_library_file(const char *file)
{
    if (text_starts_with(file, "<frozen "))
        return file;
    const char *folder = strstr(file, "/lib/python3");
    folder = folder ? folder : strstr(file, "/lib64/python3");
    const char *slash = folder ? strchr(strstr(folder, "python3"), '/') : NULL;
    return slash && !strstr(slash, "-packages/") ? slash + 1 : NULL;
}

static bool replace_text(char **kept, struct buffer *text)
{
    if (*kept && strcmp(*kept, buffer_string(text)) == 0)
        return false;
    free(*kept);
    *kept = mem_strdup(buffer_string(text));
    return true;
}

static void note_replacement(struct python_code *code, const struct python_heap *heap)
{
    code->has_replaced = true;
    code_set_lasted(heap->target->pid, code->address, false);
}

static struct python_code *add_code(struct code_cache *cache, uint64_t address)
{
    struct python_code *code = mem_zalloc(1, sizeof *code);
    code->address = address;
    HASH_ADD(hh, cache->codes, address, sizeof address, code);
    cache->bytes += sizeof *code;
    return code;
}

static bool read_code(struct code_cache *cache, struct python_heap *heap, struct python_code *code,
                      int64_t now)
{
    const struct python_layout *layout = heap->layout;
    CLEANUP(buffer_deinit) struct buffer name = {0}, file = {0};
    size_t capacity = code->lines.capacity;
    code->has_frame = false;
    bool is_whole = text_append(heap, code->parts[0], &name) &&
                    text_append(heap, code->parts[1], &file) &&
                    bytes_read(heap, code->parts[2], &code->lines);
    cache->bytes += code->lines.capacity - capacity;
    if (!is_whole)
        return false;
    bool has_new_name = replace_text(&code->name, &name);
    if (replace_text(&code->file, &file) || has_new_name) {
        if (code->first_read)
            note_replacement(code, heap);
        code->first_read = now;
        cache->bytes += name.length + file.length;
    }
    code->library_file = code_library_file(code->file);
    code->first_line = (uint32_t)code->parts[3];
    code->flags = (uint32_t)heap_int(heap, code->address, layout->code_flags);
    if (layout->minor >= 11) {
        code->size = (int64_t)(uint32_t)object_field(heap, code->address, 0) * INSTRUCTION_SIZE;
        code->first_traceable =
            (int64_t)heap_int(heap, code->address, layout->code_first_traceable) * INSTRUCTION_SIZE;
    }
    return true;
}

/* Code that is compiled and dropped in a loop comes back at the same addresses under other names.
 * So its text is trusted only for as long again as it has already lasted. */
struct python_code *code_cache_find(struct code_cache *cache, struct python_heap *heap,
                                    uint64_t address, int64_t since)
{
    const struct python_layout *layout = heap->layout;
    struct python_code *code;
    HASH_FIND(hh, cache->codes, &address, sizeof address, code);
    if (code && code->checked >= since)
        return code;
    bool is_code = object_is(heap, address, "code");
    if (code && !is_code)
        note_replacement(code, heap);
    if (!is_code || cache->bytes > CACHE_SIZE_LIMIT)
        return NULL;
    code = code ?: add_code(cache, address);
    int64_t now = heap->since;
    const uint64_t parts[] = {heap_word(heap, address, layout->code_name),
                              heap_word(heap, address, layout->code_file),
                              heap_word(heap, address, layout->code_lines),
                              (uint32_t)heap_int(heap, address, layout->code_first_line)};
    if (memcmp(parts, code->parts, sizeof parts) != 0 || now >= code->trusted_until) {
        memcpy(code->parts, parts, sizeof parts);
        code->trusted_until = code->checked = 0;
        if (!read_code(cache, heap, code, now))
            return NULL;
        code->trusted_until = now + MIN(now - code->first_read, TRUSTED_AT_MOST);
    }
    code->checked = now;
    return code;
}

bool code_has_names(struct python_code *code, const struct python_heap *heap,
                    const struct heap_stack *stack, const struct heap_names *names)
{
    if (strcmp(code->name, stack->texts.data + names->function) != 0 ||
        strcmp(code->file, stack->texts.data + names->file) != 0 ||
        code->first_line != names->first_line) {
        note_replacement(code, heap);
        code->trusted_until = 0;
        return false;
    }
    if (++code->sightings >= LASTING_SIGHTINGS && !code->has_replaced &&
        heap->since - code->first_read >= LASTING_AFTER)
        code_set_lasted(heap->target->pid, code->address, true);
    return true;
}

struct python_code *code_cache_find_gone(struct code_cache *cache, const struct heap_stack *stack,
                                         const struct heap_names *names)
{
    const char *name = stack->texts.data + names->function, *file = stack->texts.data + names->file;
    const uint64_t parts[] = {hash_bytes(name, strlen(name)), hash_bytes(file, strlen(file)),
                              names->first_line};
    uint64_t no_address = hash_bytes(parts, sizeof parts) | UINT64_C(1) << 63;
    struct python_code *code;
    HASH_FIND(hh, cache->codes, &no_address, sizeof no_address, code);
    if (code || cache->bytes > CACHE_SIZE_LIMIT)
        return code;
    code = add_code(cache, no_address);
    code->name = mem_strdup(name);
    code->file = mem_strdup(file);
    code->library_file = code_library_file(code->file);
    code->first_line = names->first_line;
    code->is_gone = true;
    cache->bytes += strlen(name) + strlen(file);
    return code;
}

/* Pairs of steps, in bytes and in lines. */
static int64_t line_before_3_10(struct cursor table, int64_t line, int64_t offset)
{
    for (int64_t start = 0; table.left >= 2;) {
        start += cursor_byte(&table);
        if (start > offset)
            break;
        line += (int8_t)cursor_byte(&table);
    }
    return line;
}

/* Pairs of a length and a step in lines. */
static int64_t line_of_3_10(struct cursor table, int64_t line, int64_t offset)
{
    for (int64_t end = 0; table.left >= 2;) {
        end += cursor_byte(&table);
        int step = cursor_byte(&table);
        bool has_line = step != 0x80;
        line += has_line ? (int8_t)step : 0;
        if (offset < end)
            return has_line ? line : 0;
    }
    return 0;
}

static int64_t read_line_step(struct cursor *table)
{
    uint32_t value = 0;
    uint8_t byte = 0x40;
    for (unsigned shift = 0; byte & 0x40 && shift < 32; shift += 6) {
        byte = cursor_byte(table);
        value |= (uint32_t)(byte & 0x3f) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : value >> 1;
}

/* Only the first byte of an entry has its high bit. It holds the entry's form and length. */
static int64_t line_from_3_11(struct cursor table, int64_t line, int64_t offset)
{
    enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG = 14, NO_LINE = 15 };
    for (int64_t end = 0; table.left;) {
        uint8_t first = cursor_byte(&table);
        if (!(first & 0x80))
            continue;
        int form = first >> 3 & 15;
        end += ((first & 7) + 1) * INSTRUCTION_SIZE;
        if (form == NO_COLUMNS || form == LONG)
            line += read_line_step(&table);
        else if (form >= ONE_LINE && form < NO_COLUMNS)
            line += form - ONE_LINE;
        if (offset < end)
            return form == NO_LINE ? 0 : line;
    }
    return 0;
}

uint32_t code_line(const struct python_layout *layout, const struct python_code *code,
                   int64_t offset)
{
    struct cursor table = {(const uint8_t *)code->lines.data, code->lines.length, false};
    int64_t line = code->is_gone         ? 0
                   : offset < 0          ? code->first_line
                   : layout->minor <= 9  ? line_before_3_10(table, code->first_line, offset)
                   : layout->minor == 10 ? line_of_3_10(table, code->first_line, offset)
                                         : line_from_3_11(table, code->first_line, offset);
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}

static int64_t read_handler_number(struct cursor *table)
{
    uint32_t value = 0;
    for (uint8_t byte = 0x40; byte & 0x40;) {
        byte = cursor_byte(table);
        value = value << 6 | (byte & 0x3f);
    }
    return value;
}

size_t code_handler_depth(struct python_heap *heap, const struct python_code *code, int64_t offset)
{
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    bytes_read(heap, heap_word(heap, code->address, heap->layout->code_exceptions), &bytes);
    for (struct cursor table = {(const uint8_t *)bytes.data, bytes.length, false}; table.left;) {
        int64_t start = read_handler_number(&table) * INSTRUCTION_SIZE;
        int64_t length = read_handler_number(&table) * INSTRUCTION_SIZE;
        read_handler_number(&table); /* where the handler is */
        int64_t depth_and_flag = read_handler_number(&table);
        if (offset >= start && offset < start + length)
            return (size_t)(depth_and_flag >> 1);
    }
    return 0;
}

bool code_uses_name(struct python_heap *heap, uint64_t code, const char *name)
{
    uint64_t names = heap_word(heap, code, heap->layout->code_names);
    for (size_t i = 0; i < tuple_size(heap, names); i++) {
        if (text_is(heap, tuple_item(heap, names, i), name))
            return true;
    }
    return false;
}
