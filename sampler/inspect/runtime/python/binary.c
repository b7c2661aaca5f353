#include "sampler/inspect/runtime/python/binary.h"

#include "base/text.h"
#include "resolve/image/symbols.h"

#include <limits.h>
#include <stdio.h>
#include <sys/param.h>

enum { FEWEST_JUMPS_TO_COLD_PART = 8, EVALUATOR_SIZE_LIMIT = 1 << 20 };

/* Every module is asked, and a whole symbol table takes milliseconds to sort. */
static bool find_exported(struct image *image, const char *name, struct symbol *symbol)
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
    uint64_t index = cursor_unsigned(&buckets, 4);
    table = cursor_from(table, (index - first_symbol) * 4);
    for (uint64_t entry = 0; !(entry & 1) && !table.failed; index++) {
        entry = cursor_unsigned(&table, 4);
        GElf_Sym found;
        if ((entry | 1) != (hash | 1) || index > INT_MAX ||
            !gelf_getsym(elf_getdata(image_section(image, ".dynsym", NULL), NULL), (int)index,
                         &found) ||
            found.st_shndx == SHN_UNDEF ||
            strcmp(cursor_string_at(image_section_bytes(image, ".dynstr"), found.st_name), name) !=
                0)
            continue;
        *symbol = (struct symbol){.address = found.st_value, .size = found.st_size};
        return true;
    }
    return false;
}

struct lookup {
    struct image *image;
    struct symbol_table *symbols; /* NULL where the exported ones will do */
};

/* Its address is 0 if there is none. */
static struct symbol look_up(const struct lookup *lookup, const char *name)
{
    struct symbol symbol = {0};
    const struct symbol *listed = lookup->symbols ? symbol_table_find(lookup->symbols, name) : NULL;
    if (!listed)
        find_exported(lookup->image, name, &symbol);
    return listed ? *listed : symbol;
}

/* Only from 3.11 is the version in a variable. Before, each is known by a function that it added.
 */
static void read_version(struct python_binary *binary, const struct lookup *lookup)
{
    static const struct {
        const char *function;
        unsigned minor;
    } additions[] = {{"PyIter_Send", 10},
                     {"PyThreadState_GetFrame", 9},
                     {"Py_InitializeFromConfig", 8},
                     {"PyContext_New", 7}};
    uint64_t variable = look_up(lookup, "Py_Version").address;
    size_t size = 0;
    const uint8_t *hex = variable ? image_bytes_at(lookup->image, variable, &size) : NULL;
    if (hex && size >= 4) {
        binary->minor = hex[3] == 3 ? hex[2] : 0;
        snprintf(binary->version, sizeof binary->version, "%u.%u.%u", hex[3], hex[2], hex[1]);
        if (hex[0] >> 4 < 0xc) /* layouts settle with the first release candidate */
            binary->problem = "it is an alpha or a beta";
        return;
    }
    if (look_up(lookup, "PyType_GetName").address || !look_up(lookup, "PyEval_EvalCode").address) {
        binary->problem = "it does not say which version it is";
        return;
    }
    for (size_t i = 0; i < COUNT_OF(additions) && !binary->minor; i++) {
        if (look_up(lookup, additions[i].function).address)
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
    bool is_x86 = image_info(image)->elf_machine == EM_X86_64;
    size = code && is_x86 ? MIN(size, MIN(evaluator->size, EVALUATOR_SIZE_LIMIT)) : 0;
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

static void find_code(struct python_binary *binary, const struct lookup *lookup)
{
    const struct image_info *info = image_info(lookup->image);
    const struct image_segment *last = &info->segments[info->segment_count - 1];
    binary->code =
        moved((struct code_range){info->segments->address, last->address + last->memory_size},
              binary->bias);
    if (lookup->symbols)
        find_foreign_code(binary, lookup->symbols);
    struct symbol evaluator = look_up(lookup, "_PyEval_EvalFrameDefault");
    binary->evaluator[0] = moved(
        (struct code_range){evaluator.address, evaluator.address + evaluator.size}, binary->bias);
    if (binary->minor <= 11)
        binary->evaluator[1] = moved(find_cold_part(lookup->image, &evaluator), binary->bias);
}

bool python_file_is_named_so(const char *path)
{
    const char *file = text_base_name(path);
    return strcmp(file, "python") == 0 || text_starts_with(file, "python3") ||
           text_starts_with(file, "libpython");
}

bool python_binary_read(struct python_binary *binary, struct image *image, uint64_t bias)
{
    GElf_Shdr section;
    struct symbol runtime;
    bool has_section = image_section(image, ".PyRuntime", &section);
    bool exports = find_exported(image, "PyEval_EvalCode", &runtime);
    if (!image_info(image)->segment_count || (!exports && !has_section))
        return false;
    bool is_alone = python_file_is_named_so(image_info(image)->name);
    DESTROY(symbol_table)
    struct symbol_table *symbols = is_alone && exports ? NULL : symbol_table_create(image, NULL);
    const struct lookup lookup = {image, symbols};
    runtime = look_up(&lookup, "_PyRuntime");
    uint64_t address = runtime.address || !has_section ? runtime.address : section.sh_addr;
    *binary = (struct python_binary){.bias = bias, .runtime = address ? bias + address : 0};
    read_version(binary, &lookup);
    if (image_info(image)->word_size != sizeof(uint64_t))
        binary->problem = "it is a 32-bit build";
    else if (binary->minor <= 12 && look_up(&lookup, "_Py_ForgetReference").address)
        binary->problem = "it was built to trace references";
    find_code(binary, &lookup);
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
