#include "sampler/unwind/go_rules.h"

#include <string.h>

#define MAGIC_1_18 UINT32_C(0xfffffff0)
#define MAGIC_1_20 UINT32_C(0xfffffff1)

enum header_word { FUNCTION_COUNT, TEXT_START = 2, NAMES, PC_TABLES = 6, FUNCTIONS };
enum { FUNCTION_NAME = 4, FUNCTION_PC_SP = 16, FUNCTION_FLAGS_1_18 = 37, FUNCTION_FLAGS_1_20 = 41 };
enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };

struct go_table {
    const uint8_t *bytes;
    size_t size;
    unsigned word_size;
};

/* Zero past the end. */
static uint64_t read_at(const struct go_table *table, uint64_t offset, size_t size)
{
    uint64_t value = 0;
    if (offset <= table->size && size <= table->size - offset)
        memcpy(&value, table->bytes + offset, size);
    return value;
}

static uint64_t header(const struct go_table *table, enum header_word word)
{
    return read_at(table, 8 + word * table->word_size, table->word_size);
}

static bool open_table(const struct image *image, struct go_table *table)
{
    GElf_Shdr section;
    if (!image_section(image, ".gopclntab", &section) &&
        !image_section(image, ".data.rel.ro.gopclntab", &section))
        return false;
    table->bytes = image_bytes_at(image, section.sh_addr, &table->size);
    table->word_size = image_info(image)->word_size;
    return table->bytes &&
           (read_at(table, 0, 4) == MAGIC_1_18 || read_at(table, 0, 4) == MAGIC_1_20);
}

/* Gives the offset of the function's entry in the table. */
static bool find_function(const struct go_table *table, uint64_t text_offset, uint64_t *function)
{
    uint64_t index = header(table, FUNCTIONS), low = 0, high = header(table, FUNCTION_COUNT);
    if (!high || text_offset < read_at(table, index, 4) ||
        text_offset >= read_at(table, index + 8 * high, 4))
        return false;
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        if (read_at(table, index + 8 * middle, 4) <= text_offset)
            low = middle;
        else
            high = middle;
    }
    *function = index + read_at(table, index + 8 * low + 4, 4);
    return true;
}

static uint32_t read_varint(const struct go_table *table, uint64_t *offset)
{
    uint32_t value = 0, byte = 0x80;
    for (unsigned shift = 0; (byte & 0x80) && shift < 32; shift += 7) {
        byte = (uint32_t)read_at(table, (*offset)++, 1);
        value |= (byte & 0x7f) << shift;
    }
    return value;
}

/* The table is pairs of a zigzag change of the value, and the length of code that it holds for. */
static bool frame_size_at(const struct go_table *table, uint64_t function, uint64_t text_offset,
                          int64_t *size)
{
    uint64_t pairs = read_at(table, function + FUNCTION_PC_SP, 4);
    uint64_t offset = header(table, PC_TABLES) + pairs, end = read_at(table, function, 4);
    *size = -1;
    while (pairs && end <= text_offset) {
        uint32_t change = read_varint(table, &offset);
        if (!change)
            return false;
        *size += change & 1 ? -(int64_t)(change >> 1) - 1 : change >> 1;
        end += read_varint(table, &offset);
    }
    return *size >= 0 && *size < INT32_MAX / 2;
}

static bool is_named(const struct go_table *table, uint64_t function, const char *name)
{
    uint64_t offset = header(table, NAMES) + read_at(table, function + FUNCTION_NAME, 4);
    size_t size = strlen(name) + 1;
    return offset < table->size && size <= table->size - offset &&
           memcmp(table->bytes + offset, name, size) == 0;
}

static void classify(const struct go_table *table, uint64_t function, struct rule *rule)
{
    bool is_1_18 = read_at(table, 0, 4) == MAGIC_1_18;
    uint64_t flags =
        read_at(table, function + (is_1_18 ? FUNCTION_FLAGS_1_18 : FUNCTION_FLAGS_1_20), 1);
    /* Go's traceback stops at its signal handler, but ours can go on. */
    if ((flags & FLAG_TOP_FRAME) && !is_named(table, function, "runtime.sigtramp"))
        rule->kind = RULE_OUTERMOST;
    else if (flags & FLAG_WRITES_SP)
        rule->kind = RULE_SWITCHES;
    if (is_named(table, function, "runtime.asmcgocall") ||
        is_named(table, function, "runtime.systemstack") ||
        is_named(table, function, "runtime.nanotime1") ||
        is_named(table, function, "runtime.walltime") || is_named(table, function, "time.now"))
        rule->flags |= RULE_KEEPS_FRAME_CHAIN;
    if (is_named(table, function, "runtime.asyncPreempt") ||
        is_named(table, function, "runtime.sigpanic"))
        rule->flags |= RULE_INTERRUPTS_CALLER;
}

bool go_rule_at(const struct image *image, uint64_t address, bool is_return, struct rule *rule)
{
    struct go_table table;
    if (!open_table(image, &table))
        return false;
    GElf_Shdr text;
    uint64_t text_start = header(&table, TEXT_START), function;
    if (!text_start && image_section(image, ".text", &text)) /* left to a relocation */
        text_start = text.sh_addr;
    int64_t size;
    if (!find_function(&table, address - text_start, &function) ||
        !frame_size_at(&table, function, address - text_start, &size))
        return false;
    enum machine machine = machine_from_elf(image_info(image)->elf_machine);
    const struct machine_info *info = machine_info(machine);
    rule_init(rule, RULE_TABLE, machine, info->sp, size);
    /* In a prologue the slot is not filled yet. */
    if (size && is_return && info->word_size == 8)
        rule_add_slot(rule, info->fp, info->sp, size - info->word_size);
    else if (!size)
        rule->kept = UINT64_C(1) << info->fp;
    classify(&table, function, rule);
    return true;
}
