#include "resolve/image/go_functions.h"

#include "base/array.h"
#include "resolve/image/internal.h"

#define MAGIC_GO_1_18 UINT32_C(0xfffffff0)
#define MAGIC_GO_1_20 UINT32_C(0xfffffff1)

/* The 32-bit fields of a function's record. */
enum field {
    FIELD_START,
    FIELD_NAME,
    FIELD_FRAME_SIZES = 4,
    FIELD_FILES,
    FIELD_LINES,
    FIELD_UNIT = 8
};
enum { FLAGS_OFFSET_1_18 = 37, FLAGS_OFFSET_1_20 = 41 };
enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };

/* Words of the runtime's moduledata. */
enum { MODULE_HEADER, MODULE_LOWEST_PC = 20, MODULE_CODE = 22 };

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

/* lld leaves a pointer 0 in the file if a relocation sets it. */
static uint64_t pointer_at(struct image *image, uint64_t address)
{
    struct cursor stored = image_cursor_at(image, address);
    uint64_t value = cursor_unsigned(&stored, image->info.word_size);
    GElf_Shdr header;
    for (Elf_Scn *scn = NULL;
         !value && (scn = elf_nextscn(image->elf, scn)) && gelf_getshdr(scn, &header);) {
        if (header.sh_type != SHT_RELA || !(header.sh_flags & SHF_ALLOC))
            continue;
        Elf_Data *relocations = elf_getdata(scn, NULL);
        GElf_Rela relocation;
        for (int i = 0; image_relocation(relocations, i, &relocation); i++) {
            if (relocation.r_offset == address && !GELF_R_SYM(relocation.r_info))
                return (uint64_t)relocation.r_addend;
        }
    }
    return value;
}

/* From Go 1.26 on, only the moduledata says where the code starts. The start of .text will not do:
 * the system's linker puts C code first. Returns 0 unless its other words agree with the table. */
static uint64_t code_in_module_data(struct image *image, const struct go_table *table,
                                    uint64_t table_address)
{
    GElf_Shdr module;
    if (!image_section(image, ".go.module", &module))
        return 0;
    uint64_t word = image->info.word_size;
    uint64_t code = pointer_at(image, module.sh_addr + MODULE_CODE * word);
    bool agrees =
        pointer_at(image, module.sh_addr + MODULE_HEADER * word) == table_address &&
        pointer_at(image, module.sh_addr + MODULE_LOWEST_PC * word) == code + start_of(table, 0);
    return agrees ? code : 0;
}

static bool starts_table(const struct image *image, struct cursor bytes)
{
    uint64_t magic = cursor_unsigned(&bytes, 6);
    cursor_take(&bytes, 1);
    return (magic == MAGIC_GO_1_18 || magic == MAGIC_GO_1_20) &&
           cursor_byte(&bytes) == image->info.word_size;
}

static bool open_at(struct image *image, struct cursor bytes, uint64_t address,
                    struct go_table *table)
{
    if (!starts_table(image, bytes))
        return false;
    struct cursor header = bytes;
    size_t word = image->info.word_size;
    bool is_1_18 = cursor_unsigned(&header, 6) == MAGIC_GO_1_18;
    table->flags_offset = is_1_18 ? FLAGS_OFFSET_1_18 : FLAGS_OFFSET_1_20;
    table->instruction_size = (uint8_t)cursor_unsigned(&header, 2);
    table->function_count = cursor_unsigned(&header, word);
    cursor_take(&header, word); /* the number of files */
    uint64_t code_slot = address + (bytes.left - header.left);
    cursor_take(&header, word);
    struct cursor *parts[] = {&table->names, &table->unit_files, &table->file_names,
                              &table->programs, &table->functions};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = cursor_from(bytes, cursor_unsigned(&header, word));
    if (header.failed || !table->function_count ||
        table->function_count > table->functions.left / 8)
        return false;
    table->code = pointer_at(image, code_slot) ?: code_in_module_data(image, table, address);
    return table->code;
}

bool go_table_open(struct image *image, struct go_table *table)
{
    static const char *const own_sections[] = {".gopclntab", ".data.rel.ro.gopclntab"};
    GElf_Shdr section;
    for (size_t i = 0; i < COUNT_OF(own_sections); i++) {
        if (image_section(image, own_sections[i], &section))
            return open_at(image, image_section_bytes(image, own_sections[i]), section.sh_addr,
                           table);
    }
    /* In position-independent code, the system's linker merges the second into its like. */
    if (!image_section(image, ".go.buildinfo", NULL) ||
        !image_section(image, ".data.rel.ro", &section))
        return false;
    struct cursor merged = image_section_bytes(image, ".data.rel.ro");
    for (uint64_t offset = 0; offset < merged.left; offset += image->info.word_size) {
        if (starts_table(image, cursor_from(merged, offset)))
            return open_at(image, cursor_from(merged, offset), section.sh_addr + offset, table);
    }
    return false;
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

/* Of the function that holds an offset in the code. It has failed if none does. */
static struct cursor record_at(const struct go_table *table, uint64_t offset)
{
    if (offset < start_of(table, 0) || offset >= start_of(table, table->function_count))
        return (struct cursor){.failed = true};
    uint64_t function = 0;
    for (uint64_t count = table->function_count; count > 1; count -= count / 2)
        function += start_of(table, function + count / 2) <= offset ? count / 2 : 0;
    return record_of(table, function);
}

bool go_frame_at(const struct go_table *table, uint64_t address, struct go_frame *frame)
{
    uint64_t offset = address - table->code;
    struct cursor record = record_at(table, offset);
    struct cursor flags_field = cursor_from(record, table->flags_offset);
    uint8_t flags = cursor_byte(&flags_field);
    *frame =
        (struct go_frame){.function = cursor_string_at(table->names, number_at(record, FIELD_NAME)),
                          .size = value_at(table, record, FIELD_FRAME_SIZES, offset),
                          .is_outermost = flags & FLAG_TOP_FRAME,
                          .switches_stacks = flags & FLAG_WRITES_SP};
    return !flags_field.failed && frame->size >= 0 && frame->size < INT32_MAX / 2;
}

void go_line_at(const struct go_table *table, uint64_t address, const char **file, unsigned *line)
{
    uint64_t offset = address - table->code;
    struct cursor record = record_at(table, offset);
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
