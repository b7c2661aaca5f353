#include "resolve/image/go_functions.h"

#include "base/array.h"
#include "resolve/image/internal.h"

#define MAGIC_GO_1_18 UINT32_C(0xfffffff0)
#define MAGIC_GO_1_20 UINT32_C(0xfffffff1)

/* The 32-bit fields of a function's record. */
enum field {
    FIELD_START,
    FIELD_NAME,
    FIELD_ARGUMENTS_SIZE,
    FIELD_FRAME_SIZES = 4,
    FIELD_FILES,
    FIELD_LINES,
    FIELD_PROGRAM_COUNT,
    FIELD_UNIT,
    FIELD_DECLARATION_LINE, /* since 1.20 */
};
/* The programs that follow the fields. */
enum { PROGRAM_POINTER_MAPS = 1, PROGRAM_INLINED_CALLS };
enum { FLAGS_OFFSET_1_18 = 37, FLAGS_OFFSET_1_20 = 41 };
enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };

/* Words of the runtime's moduledata. */
enum { MODULE_HEADER, MODULE_LOWEST_PC = 20, MODULE_CODE = 22 };
enum { MODULE_DATA = 26, MODULE_BSS = 28, MODULE_PLAIN_BSS = 30 };
enum { MODULE_TYPES_1_18 = 35, MODULE_TYPES_1_20 = 37, MODULE_TYPES_TO_FUNCTION_DATA = 3 };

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

/* If a relocation sets a pointer, lld leaves it 0 in the file, and GNU ld for aarch64 may leave it
 * wrong. */
static uint64_t pointer_at(struct image *image, uint64_t address)
{
    struct cursor stored = image_cursor_at(image, address);
    uint64_t value = cursor_unsigned(&stored, image->info.word_size);
    bool is_doubtful = !value || image->info.elf_machine == EM_AARCH64;
    GElf_Shdr header;
    for (Elf_Scn *scn = NULL;
         is_doubtful && (scn = elf_nextscn(image->elf, scn)) && gelf_getshdr(scn, &header);) {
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
    table->address = address;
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
static int32_t value_at(const struct go_table *table, struct cursor record, uint64_t field,
                        uint64_t offset)
{
    uint32_t start = number_at(record, field), value = UINT32_MAX;
    struct cursor program = cursor_from(table->programs, start);
    bool is_first = true;
    for (uint64_t end = number_at(record, FIELD_START); end <= offset;) {
        uint32_t change = (uint32_t)cursor_uleb(&program);
        if (!start || program.failed || (!change && !is_first))
            return -1;
        is_first = false;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        end += cursor_uleb(&program) * table->instruction_size;
    }
    return (int32_t)value;
}

/* The function that holds an offset in the code, or else the count of functions. */
static uint64_t function_at(const struct go_table *table, uint64_t offset)
{
    if (offset < start_of(table, 0) || offset >= start_of(table, table->function_count))
        return table->function_count;
    uint64_t function = 0;
    for (uint64_t count = table->function_count; count > 1; count -= count / 2)
        function += start_of(table, function + count / 2) <= offset ? count / 2 : 0;
    return function;
}

static struct cursor record_at(const struct go_table *table, uint64_t offset)
{
    uint64_t function = function_at(table, offset);
    return function < table->function_count ? record_of(table, function)
                                            : (struct cursor){.failed = true};
}

bool go_frame_at(const struct go_table *table, uint64_t address, struct go_frame *frame)
{
    uint64_t offset = address - table->code, function = function_at(table, offset);
    if (function == table->function_count)
        return false;
    struct cursor record = record_of(table, function);
    struct cursor bytes = cursor_from(record, table->flags_offset - 1);
    uint8_t special = cursor_byte(&bytes), flags = cursor_byte(&bytes);
    *frame =
        (struct go_frame){.function = cursor_string_at(table->names, number_at(record, FIELD_NAME)),
                          .start = table->code + start_of(table, function),
                          .end = table->code + start_of(table, function + 1),
                          .record = record,
                          .special = special,
                          .arguments_size = (int32_t)number_at(record, FIELD_ARGUMENTS_SIZE),
                          .size = value_at(table, record, FIELD_FRAME_SIZES, offset),
                          .is_outermost = flags & FLAG_TOP_FRAME,
                          .switches_stacks = flags & FLAG_WRITES_SP};
    return !bytes.failed && frame->size >= 0 && frame->size < INT32_MAX / 2;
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

/* The moduledata starts with a pointer to the table, and soon says where the code is. */
static bool is_module_data(struct image *image, const struct go_table *table, uint64_t address)
{
    return pointer_at(image, address + MODULE_CODE * (uint64_t)image->info.word_size) ==
           table->code;
}

static uint64_t find_module_data(struct image *image, const struct go_table *table)
{
    ARRAY_FOR_EACH(segment, &image->segments) {
        struct cursor words = image_cursor_at(image, segment->address);
        for (uint64_t at = segment->address; segment->writable && words.left;
             at += image->info.word_size) {
            if (cursor_unsigned(&words, image->info.word_size) == table->address &&
                is_module_data(image, table, at))
                return at;
        }
    }
    GElf_Shdr header;
    for (Elf_Scn *scn = NULL; (scn = elf_nextscn(image->elf, scn)) && gelf_getshdr(scn, &header);) {
        Elf_Data *relocations = header.sh_type == SHT_RELA ? elf_getdata(scn, NULL) : NULL;
        GElf_Rela relocation;
        for (int i = 0; relocations && image_relocation(relocations, i, &relocation); i++) {
            if ((uint64_t)relocation.r_addend == table->address &&
                is_module_data(image, table, relocation.r_offset))
                return relocation.r_offset;
        }
    }
    return 0;
}

static bool read_range(struct image *image, uint64_t module, uint64_t index, struct go_range *range)
{
    uint64_t word = image->info.word_size;
    range->start = pointer_at(image, module + index * word);
    range->end = pointer_at(image, module + (index + 1) * word);
    return range->start < range->end && image_segment_at(image, range->start) &&
           image_segment_at(image, range->end - 1);
}

static bool is_before_1_20(const struct go_table *table)
{
    return table->flags_offset == FLAGS_OFFSET_1_18;
}

bool go_module_open(struct image *image, const struct go_table *table, struct go_module *module)
{
    uint64_t address = find_module_data(image, table);
    uint64_t types = is_before_1_20(table) ? MODULE_TYPES_1_18 : MODULE_TYPES_1_20;
    if (!address || !read_range(image, address, MODULE_DATA, &module->data) ||
        !read_range(image, address, MODULE_BSS, &module->bss) ||
        !read_range(image, address, MODULE_PLAIN_BSS, &module->plain_bss) ||
        !read_range(image, address, types, &module->types))
        return false;
    uint64_t slot = address + (types + MODULE_TYPES_TO_FUNCTION_DATA) * image->info.word_size;
    module->function_data = image_cursor_at(image, pointer_at(image, slot));
    return module->function_data.left;
}

uint64_t go_function_named(const struct go_table *table, const char *name)
{
    size_t size = strlen(name) + 1;
    for (uint64_t i = 0; i < table->function_count; i++) {
        struct cursor text = cursor_from(table->names, number_at(record_of(table, i), FIELD_NAME));
        if (text.left >= size && memcmp(text.next, name, size) == 0)
            return table->code + start_of(table, i);
    }
    return 0;
}

static uint64_t field_count(const struct go_table *table)
{
    return table->flags_offset / 4 + 1;
}

struct cursor go_function_data(const struct go_table *table, const struct go_module *module,
                               const struct go_frame *frame, enum go_function_data which)
{
    struct cursor count = cursor_from(frame->record, 4 * field_count(table) - 1);
    if (which >= cursor_byte(&count))
        return (struct cursor){.failed = true};
    uint64_t first = field_count(table) + number_at(frame->record, FIELD_PROGRAM_COUNT);
    return cursor_from(module->function_data, number_at(frame->record, first + which));
}

static int32_t program_value_at(const struct go_table *table, const struct go_frame *frame,
                                uint32_t program, uint64_t address)
{
    if (program >= number_at(frame->record, FIELD_PROGRAM_COUNT))
        return -1;
    return value_at(table, frame->record, field_count(table) + program, address - table->code);
}

int32_t go_pointer_map_at(const struct go_table *table, const struct go_frame *frame,
                          uint64_t address)
{
    int32_t index = program_value_at(table, frame, PROGRAM_POINTER_MAPS, address);
    return index == -1 ? 0 : index;
}

size_t go_source_frames_at(const struct go_table *table, const struct go_module *module,
                           const struct go_frame *frame, uint64_t address,
                           struct go_source_frame *frames, size_t room)
{
    /* In an entry for an inlined call, the name is followed by the call's place in the function. */
    bool is_old = is_before_1_20(table);
    uint64_t entry_size = is_old ? 20 : 16, name_field = is_old ? 3 : 1;
    struct cursor calls = go_function_data(table, module, frame, GO_INLINED_CALLS);
    size_t count = 0;
    for (int32_t index;
         count + 1 < room && !calls.failed &&
         (index = program_value_at(table, frame, PROGRAM_INLINED_CALLS, address)) >= 0;
         count++) {
        struct cursor call = cursor_from(calls, (uint64_t)index * entry_size);
        struct cursor special = cursor_from(call, is_old ? 2 : 0);
        frames[count] = (struct go_source_frame){
            .function = cursor_string_at(table->names, number_at(call, name_field)),
            .declaration_line = is_old ? 0 : number_at(call, name_field + 2),
            .special = cursor_byte(&special)};
        go_line_at(table, address, &frames[count].file, &frames[count].line);
        address = frame->start + number_at(call, name_field + 1);
    }
    frames[count] = (struct go_source_frame){
        .function = frame->function,
        .declaration_line = is_old ? 0 : number_at(frame->record, FIELD_DECLARATION_LINE),
        .special = frame->special};
    go_line_at(table, address, &frames[count].file, &frames[count].line);
    return count + 1;
}
