#include "resolve/image/go_functions.h"

#include "base/array.h"

#define MAGIC_GO_1_18 UINT32_C(0xfffffff0)
#define MAGIC_GO_1_20 UINT32_C(0xfffffff1)

/* The 32-bit fields of a function's record. */
enum field { FIELD_START, FIELD_NAME, FIELD_FILES = 5, FIELD_LINES, FIELD_UNIT = 8 };

static uint32_t number_at(struct cursor numbers, uint64_t index)
{
    numbers = cursor_from(numbers, 4 * index);
    return (uint32_t)cursor_unsigned(&numbers, 4);
}

/* The index is pairs of a start and the offset of a record, and then the last function's end. */
static uint32_t start_of(const struct go_table *table, uint64_t function)
{
    return number_at(table->functions, 2 * function);
}

static struct cursor record_of(const struct go_table *table, uint64_t function)
{
    return cursor_from(table->functions, number_at(table->functions, 2 * function + 1));
}

/* The table may leave the start of the code to a relocation. It is that of .text only if Go's own
 * linker made the file, and then the functions fill that section. */
static uint64_t infer_code_start(struct image *image, const struct go_table *table)
{
    enum { SLACK = 64 };
    GElf_Shdr text;
    uint64_t size = start_of(table, table->function_count);
    return image_section(image, ".text", &text) && text.sh_size - size < SLACK ? text.sh_addr : 0;
}

bool go_table_open(struct image *image, struct go_table *table)
{
    struct cursor bytes = image_section_bytes(image, ".gopclntab");
    if (!bytes.left)
        bytes = image_section_bytes(image, ".data.rel.ro.gopclntab");
    struct cursor header = bytes;
    size_t word = image_info(image)->word_size;
    uint32_t magic = (uint32_t)cursor_unsigned(&header, 6);
    table->instruction_size = (uint8_t)cursor_unsigned(&header, 2);
    table->function_count = cursor_unsigned(&header, word);
    cursor_take(&header, word); /* the number of files */
    table->code = cursor_unsigned(&header, word);
    struct cursor *parts[] = {&table->names, &table->unit_files, &table->file_names,
                              &table->programs, &table->functions};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = cursor_from(bytes, cursor_unsigned(&header, word));
    if (header.failed || (magic != MAGIC_GO_1_18 && magic != MAGIC_GO_1_20) ||
        table->function_count > table->functions.left / 8)
        return false;
    if (!table->code)
        table->code = infer_code_start(image, table);
    return table->code;
}

void go_functions_for_each(const struct go_table *table,
                           void (*visit)(void *context, const char *name, uint64_t address,
                                         uint64_t size),
                           void *context)
{
    for (uint64_t i = 0; i < table->function_count; i++) {
        struct cursor record = record_of(table, i);
        const char *name = cursor_string_at(table->names, number_at(record, FIELD_NAME));
        uint32_t start = start_of(table, i), end = start_of(table, i + 1);
        if (!record.failed && name[0] && end > start)
            visit(context, name, table->code + start, end - start);
    }
}

/* A program is pairs of a zigzag change to a value that starts at -1, and the length of code that
 * the value holds for. Returns -1 for none. */
static int32_t value_at(const struct go_table *table, struct cursor record, enum field field,
                        uint64_t offset)
{
    uint32_t start = number_at(record, field), value = UINT32_MAX;
    struct cursor program = cursor_from(table->programs, start);
    for (uint64_t end = number_at(record, FIELD_START); end <= offset;) {
        uint32_t change = (uint32_t)cursor_uleb(&program);
        if (!start || !change)
            return -1;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        end += cursor_uleb(&program) * table->instruction_size;
    }
    return (int32_t)value;
}

void go_line_at(const struct go_table *table, uint64_t address, const char **file, unsigned *line)
{
    uint64_t offset = address - table->code, function = 0;
    if (offset >= start_of(table, table->function_count))
        return;
    for (uint64_t count = table->function_count; count > 1; count -= count / 2)
        function += start_of(table, function + count / 2) <= offset ? count / 2 : 0;
    struct cursor record = record_of(table, function);
    int32_t file_index = value_at(table, record, FIELD_FILES, offset);
    int32_t number = value_at(table, record, FIELD_LINES, offset);
    if (file_index < 0 || number <= 0)
        return;
    uint64_t slot = number_at(record, FIELD_UNIT) + (uint64_t)file_index;
    const char *name = cursor_string_at(table->file_names, number_at(table->unit_files, slot));
    if (name[0]) {
        *file = name;
        *line = (unsigned)number;
    }
}
