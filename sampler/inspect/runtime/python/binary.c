#include "sampler/inspect/runtime/python/binary.h"

#include "base/text.h"
#include "resolve/image/symbols.h"

#include <stdio.h>
#include <sys/param.h>

enum { FEWEST_JUMPS_TO_COLD_PART = 8, EVALUATOR_SIZE_LIMIT = 1 << 20 };

/* Asked of every module, so by its hash table. */
static bool exports(struct image *image, const char *name)
{
    struct cursor table = image_section_bytes(image, ".gnu.hash");
    uint64_t bucket_count = cursor_unsigned(&table, 4), first_symbol = cursor_unsigned(&table, 4);
    uint64_t filter_words = cursor_unsigned(&table, 4);
    cursor_take(&table, 4 + filter_words * image_info(image)->word_size);
    struct cursor buckets = cursor_take(&table, bucket_count * 4);
    if (!bucket_count)
        return false;
    uint32_t hash = (uint32_t)elf_gnu_hash(name);
    buckets = cursor_from(buckets, hash % bucket_count * 4);
    table = cursor_from(table, (cursor_unsigned(&buckets, 4) - first_symbol) * 4);
    for (uint64_t entry = 0; !(entry & 1) && !table.failed;) {
        entry = cursor_unsigned(&table, 4);
        if ((entry | 1) == (hash | 1))
            return true;
    }
    return false;
}

/* Only from 3.11 is the version in a variable. Before, each is known by a function that it added.
 */
static void read_version(struct python_binary *binary, const struct image *image,
                         const struct symbol_table *symbols)
{
    static const struct {
        const char *function;
        unsigned minor;
    } additions[] = {{"PyIter_Send", 10},
                     {"PyThreadState_GetFrame", 9},
                     {"Py_InitializeFromConfig", 8},
                     {"PyContext_New", 7}};
    const struct symbol *variable = symbol_table_find(symbols, "Py_Version");
    size_t size = 0;
    const uint8_t *hex = variable ? image_bytes_at(image, variable->address, &size) : NULL;
    if (hex && size >= 4) {
        binary->minor = hex[3] == 3 ? hex[2] : 0;
        snprintf(binary->version, sizeof binary->version, "%u.%u.%u", hex[3], hex[2], hex[1]);
        if (hex[0] >> 4 < 0xc) /* layouts settle with the first release candidate */
            binary->problem = "it is an alpha or a beta";
        return;
    }
    if (symbol_table_find(symbols, "PyType_GetName")) {
        binary->problem = "it does not say which version it is";
        return;
    }
    for (size_t i = 0; i < COUNT_OF(additions) && !binary->minor; i++) {
        if (symbol_table_find(symbols, additions[i].function))
            binary->minor = additions[i].minor;
    }
    if (binary->minor)
        snprintf(binary->version, sizeof binary->version, "3.%u", binary->minor);
}

/* A stripped file has no name for it. It is the function that the evaluator jumps into most. */
static struct code_range find_cold_part(struct image *image, const struct symbol *evaluator)
{
    size_t size = 0;
    const uint8_t *code = image_bytes_at(image, evaluator->address, &size);
    size = code ? MIN(size, MIN(evaluator->size, EVALUATOR_SIZE_LIMIT)) : 0;
    struct code_range leader = {0};
    size_t lead = 0;
    for (size_t at = 0; at + 6 <= size; at++) {
        int32_t distance;
        memcpy(&distance, code + at + 2, sizeof distance);
        uint64_t to = evaluator->address + at + 6 + (uint64_t)distance;
        bool is_conditional_jump = code[at] == 0x0f && (code[at + 1] & 0xf0) == 0x80;
        struct code_range function;
        if (!is_conditional_jump || to - evaluator->address < size)
            continue;
        if (to >= leader.start && to < leader.end)
            lead++;
        else if (image_function_bounds(image, to, &function.start, &function.end) &&
                 (lead == 0 || --lead == 0))
            leader = function;
    }
    return lead >= FEWEST_JUMPS_TO_COLD_PART ? leader : (struct code_range){0};
}

/* The interpreter's static functions lie between its global ones, whose names have its prefix. */
static void find_foreign_code(struct python_binary *binary, const struct symbol_table *symbols)
{
    size_t count;
    const struct symbol *functions = symbol_table_functions(symbols, &count);
    for (size_t i = 0; i < count; i++) {
        const struct symbol *function = &functions[i];
        const char *name = function->name + strspn(function->name, "_");
        if (function->binding == STB_GLOBAL && function->kind == SYMBOL_FUNCTION &&
            !text_starts_with(name, "Py"))
            ARRAY_PUSH(&binary->foreign,
                       (struct code_range){binary->bias + function->address,
                                           binary->bias + function->address + function->size});
    }
}

static struct code_range moved(struct code_range range, uint64_t bias)
{
    return (struct code_range){range.start + bias, range.end + bias};
}

static void find_code(struct python_binary *binary, struct image *image,
                      const struct symbol_table *symbols)
{
    const struct image_info *info = image_info(image);
    const struct image_segment *last = &info->segments[info->segment_count - 1];
    binary->code =
        moved((struct code_range){info->segments->address, last->address + last->memory_size},
              binary->bias);
    const char *file = text_base_name(info->name);
    if (!text_starts_with(file, "python") && !text_starts_with(file, "libpython"))
        find_foreign_code(binary, symbols);
    const struct symbol *evaluator = symbol_table_find(symbols, "_PyEval_EvalFrameDefault");
    if (!evaluator)
        return;
    binary->evaluator[0] =
        moved((struct code_range){evaluator->address, evaluator->address + evaluator->size},
              binary->bias);
    if (binary->minor <= 11)
        binary->evaluator[1] = moved(find_cold_part(image, evaluator), binary->bias);
}

bool python_binary_read(struct python_binary *binary, struct image *image, uint64_t bias)
{
    if (!image_info(image)->segment_count ||
        (!exports(image, "Py_GetVersion") && !image_section(image, ".PyRuntime", NULL)))
        return false;
    DESTROY(symbol_table) struct symbol_table *symbols = symbol_table_create(image, NULL);
    const struct symbol *runtime = symbol_table_find(symbols, "_PyRuntime");
    GElf_Shdr section;
    bool has_section = image_section(image, ".PyRuntime", &section);
    if (!has_section && !symbol_table_find(symbols, "PyEval_EvalCode"))
        return false;
    *binary = (struct python_binary){.bias = bias};
    binary->runtime = runtime ? bias + runtime->address : has_section ? bias + section.sh_addr : 0;
    read_version(binary, image, symbols);
    if (image_info(image)->elf_machine != EM_X86_64)
        binary->problem = "it is not for x86-64";
    else if (binary->minor <= 12 && symbol_table_find(symbols, "_Py_ForgetReference"))
        binary->problem = "it was built to trace references";
    find_code(binary, image, symbols);
    return true;
}

void python_binary_deinit(struct python_binary *binary)
{
    ARRAY_DEINIT(&binary->foreign);
}

static int compare_to_range(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct code_range *range = item;
    return address < range->start ? -1 : address >= range->end;
}

bool python_binary_owns(const struct python_binary *binary, uint64_t address)
{
    return compare_to_range(&address, &binary->code) == 0 &&
           !(binary->foreign.count &&
             bsearch(&address, binary->foreign.items, binary->foreign.count,
                     sizeof(struct code_range), compare_to_range));
}

bool python_binary_evaluates_at(const struct python_binary *binary, uint64_t address)
{
    return compare_to_range(&address, &binary->evaluator[0]) == 0 ||
           compare_to_range(&address, &binary->evaluator[1]) == 0;
}
