/* Linkers and gcc keep one copy of functions whose code is the same, and an address cannot tell
 * which of them was called. The work here is to tell such functions from aliases of a single one.
 */
#include "base/text.h"
#include "resolve/image/demangle.h"
#include "resolve/internal.h"

enum { NAMES_SHOWN = 4 };
enum { JUMP_SIZE_LIMIT = 9 }; /* a landing pad for indirect calls, and a jump */

struct name_search {
    struct resolved_module *module;
    const struct debug_frames *found;
    ARRAY(const char *) names;
};

static bool has_section(const struct image *image, const char *name)
{
    return image && image_section(image, name, NULL);
}

static bool has_comment(struct image *image, const char *part)
{
    struct cursor comment = image ? image_section_bytes(image, ".comment") : (struct cursor){0};
    return comment.left && memmem(comment.next, comment.left, part, strlen(part));
}

static bool is_linked_by_gold(const struct resolved_module *module)
{
    return has_section(module->binary, ".note.gnu.gold-version") ||
           has_section(module->debug_file, ".note.gnu.gold-version");
}

/* GNU ld cannot, and leaves no mark. */
static bool linker_can_fold(const struct resolved_module *module)
{
    return is_linked_by_gold(module) || has_comment(module->binary, "LLD ") ||
           has_comment(module->debug_file, "LLD ") || has_comment(module->binary, "mold ") ||
           has_comment(module->debug_file, "mold ");
}

static void add_name(struct name_search *search, const char *name)
{
    ARRAY_PUSH(&search->names, name);
}

static bool is_defined_without_code(const struct name_search *search, const struct symbol *symbol)
{
    return search->found->unit &&
           debug_unit_defines_without_code(search->found->unit, symbol->name,
                                           module_readable_symbol(search->module, symbol->name));
}

static bool is_reserved(const char *name)
{
    return text_starts_with(name, "__") || text_starts_with(name, "_IO_");
}

/* Where DWARF does not settle it, this goes by how C libraries name their aliases. Taking an alias
 * for a function only adds a true name. */
static bool is_separate_function(const struct name_search *search, const struct symbol *symbol,
                                 const char *first_name)
{
    const char *name = module_readable_symbol(search->module, symbol->name);
    if (strcmp(name, first_name) == 0)
        return false;
    if (demangle_is_mangled(symbol->name))
        return true;
    if (is_reserved(symbol->name))
        return false;
    if (is_defined_without_code(search, symbol))
        return true;
    if (symbol->binding == STB_WEAK || is_reserved(first_name))
        return false;
    return search->module->shared_code.linker_can_fold ||
           (symbol->binding == STB_LOCAL && name[0] != '_' && !strstr(name, first_name) &&
            !strstr(first_name, name));
}

static void add_symbols(struct name_search *search, uint64_t address)
{
    size_t count;
    const struct symbol_table *table = module_symbols(search->module);
    const struct symbol *all = symbol_table_functions(table, &count);
    const struct symbol *best = symbol_table_function_at(table, address);
    if (!best || best->kind != SYMBOL_FUNCTION || !best->size)
        return;
    if (!search->names.count)
        add_name(search, module_readable_symbol(search->module, best->name));
    const struct symbol *end = best + 1;
    while (end < all + count && end->address == best->address)
        end++;
    for (const struct symbol *symbol = best; end > best + 1 && symbol < end; symbol++)
        if (symbol->kind == SYMBOL_FUNCTION && symbol->size == best->size &&
            is_separate_function(search, symbol, search->names.items[0]))
            add_name(search, module_readable_symbol(search->module, symbol->name));
}

static bool only_jumps(struct resolved_module *module, struct decoder *decoder,
                       const struct symbol *symbol, uint64_t *target)
{
    size_t size;
    const uint8_t *code = module_code(module, symbol->address, &size);
    if (!code || size < symbol->size)
        return false;
    struct instruction instruction = {0};
    for (size_t at = 0; at < symbol->size; at += instruction.size)
        decoder_decode(decoder, code + at, symbol->size - at, symbol->address + at, &instruction);
    *target = instruction.target;
    return instruction.kind == INSTRUCTION_JUMP && instruction.has_target;
}

static void index_jumps(struct resolved_module *module)
{
    struct range_index *jumps = &module->shared_code.jumps;
    DESTROY(decoder)
    struct decoder *decoder =
        module->binary ? decoder_create(image_info(module->binary)->elf_machine) : NULL;
    size_t count;
    const struct symbol *symbols = symbol_table_functions(module_symbols(module), &count);
    for (uint32_t i = 0; decoder && i < count; i++) {
        uint64_t target;
        if (symbols[i].kind == SYMBOL_FUNCTION && symbols[i].size <= JUMP_SIZE_LIMIT &&
            only_jumps(module, decoder, &symbols[i], &target))
            range_index_add(jumps, target, target + 1, i);
    }
    range_index_sort(jumps);
}

/* Of a function that needs an address of its own, gcc leaves a jump to the copy, and sends its
 * callers straight there. Unlike a tail call in the source, that jump has no DWARF. */
static void add_jumps(struct name_search *search, uint64_t entry)
{
    struct resolved_module *module = search->module;
    const struct range_index *jumps = &module->shared_code.jumps;
    size_t count;
    const struct symbol *symbols = symbol_table_functions(module_symbols(module), &count);
    for (const struct indexed_range *jump = range_index_find(jumps, entry); jump;
         jump = range_index_next(jumps, jump, entry)) {
        const struct symbol *symbol = &symbols[jump->value];
        if (is_defined_without_code(search, symbol) &&
            !debug_info_has_function_at(module->debug_info, symbol->address))
            add_name(search, module_readable_symbol(module, symbol->name));
    }
}

static void add_declared(void *context, struct declared_function *function)
{
    struct name_search *search = context;
    const char *name = module_readable_function(search->module, function);
    if (name)
        add_name(search, name);
}

/* gold drops the symbol of a static function that it folds, but points its DWARF at the copy. A
 * weak symbol is that of an inline function, which every unit may claim. */
static void add_functions_at(struct name_search *search, const struct symbol *symbol)
{
    struct name_search claims = {.module = search->module};
    debug_info_for_each_function_at(search->module->debug_info, search->found,
                                    !symbol || symbol->binding != STB_WEAK, add_declared, &claims);
    bool differ = false;
    ARRAY_FOR_EACH(name, &claims.names)
        differ |= strcmp(*name, claims.names.items[0]) != 0;
    for (size_t i = 0; differ && i < claims.names.count; i++)
        add_name(search, claims.names.items[i]);
    ARRAY_DEINIT(&claims.names);
}

static const char *skip_template_arguments(const char *name)
{
    for (int depth = 0; *name && (depth || *name == '<'); name++)
        depth += (*name == '<') - (*name == '>');
    return name;
}

static bool are_of_one_template(const char *a, const char *b)
{
    for (;; a++, b++) {
        a = skip_template_arguments(a);
        b = skip_template_arguments(b);
        if (*a != *b || !*a)
            return *a == *b;
    }
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static struct shared_function join_names(struct name_search *search)
{
    ARRAY_SORT(&search->names, compare_names);
    CLEANUP(buffer_deinit) struct buffer text = {0};
    size_t count = 0;
    bool has_one_source = true;
    ARRAY_FOR_EACH(name, &search->names) {
        if (count && strcmp(*name, name[-1]) == 0)
            continue;
        has_one_source &= are_of_one_template(*name, search->names.items[0]);
        if (count++ < NAMES_SHOWN)
            buffer_printf(&text, "%s%s", text.length ? " or " : "", *name);
    }
    if (count < 2)
        return (struct shared_function){0};
    if (count > NAMES_SHOWN)
        buffer_printf(&text, " or %zu more", count - NAMES_SHOWN);
    return (struct shared_function){resolver_keep(search->module->resolver, buffer_take(&text)),
                                    has_one_source};
}

static struct shared_function find_names(struct resolved_module *module,
                                         const struct debug_frames *found,
                                         struct declared_function *function,
                                         const struct symbol *symbol)
{
    struct name_search search = {.module = module, .found = found};
    /* DWARF and the demangler may spell one C++ name differently. */
    if (function && !(function->is_mangled_language && symbol))
        add_declared(&search, function);
    if (symbol)
        add_symbols(&search, symbol->address);
    if (function) {
        add_symbols(&search, found->entry); /* the address may be in a cold part */
        add_jumps(&search, found->entry);
        if (module->shared_code.linked_by_gold)
            add_functions_at(&search, symbol);
    }
    struct shared_function shared = join_names(&search);
    ARRAY_DEINIT(&search.names);
    return shared;
}

void module_prepare_shared_code(struct resolved_module *module)
{
    struct shared_code *shared = &module->shared_code;
    if (shared->is_prepared)
        return;
    shared->is_prepared = true;
    shared->linker_can_fold = linker_can_fold(module);
    shared->linked_by_gold = is_linked_by_gold(module);
    if (module->debug_info)
        index_jumps(module);
}

struct shared_function module_shared_function(struct resolved_module *module, uint64_t address,
                                              const struct debug_frames *found)
{
    struct declared_function *function =
        found->count ? found->frames[found->count - 1].function : NULL;
    const struct symbol *symbol = symbol_table_function_at(module_symbols(module), address);
    if (function ? function->is_assembly : !symbol)
        return (struct shared_function){0};
    struct shared_code *shared = &module->shared_code;
    module_prepare_shared_code(module);
    const uint64_t key[] = {found->start, (uintptr_t)symbol};
    bool added;
    uint32_t id = intern(&shared->ids, key, sizeof key, &added);
    if (added)
        ARRAY_PUSH(&shared->functions, find_names(module, found, function, symbol));
    return shared->functions.items[id];
}

void shared_code_deinit(struct shared_code *shared)
{
    interner_deinit(&shared->ids);
    ARRAY_DEINIT(&shared->functions);
    range_index_deinit(&shared->jumps);
}
