/* Joins DWARF, symbols and .eh_frame into frames, and chooses the names that people read. */
#include "base/text.h"
#include "resolve/image/demangle.h"
#include "resolve/internal.h"

/* Compilers name the parts and copies of a function after it: parse.cold, parse.isra.0. */
static size_t length_without_clone_suffix(const char *name)
{
    static const char *const suffixes[] = {".cold",       ".part.",     ".isra.",
                                           ".constprop.", ".lto_priv.", ".localalias",
                                           ".llvm.",      ".__uniq.",   ".abi0"};
    for (const char *dot = name; (dot = strchr(dot + 1, '.'));) {
        for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
            if (!text_starts_with(dot, suffixes[i]))
                continue;
            char next = dot[strlen(suffixes[i])];
            if (!next || next == '.' || (next >= '0' && next <= '9'))
                return (size_t)(dot - name);
        }
    }
    return strlen(name);
}

const char *module_readable_symbol(struct resolved_module *module, const char *name)
{
    bool added;
    uint32_t id = intern(&module->symbol_ids, &name, sizeof name, &added);
    if (added) {
        /* glibc's prefix for the internal alias of a function */
        const char *bare = text_starts_with(name, "__GI_") && name[5] ? name + 5 : name;
        char *plain = mem_strndup(bare, length_without_clone_suffix(bare));
        char *demangled = demangle_name(plain, DEMANGLE_SHORT);
        if (demangled)
            free(plain);
        ARRAY_PUSH(&module->readable_symbols,
                   resolver_keep(module->resolver, demangled ? demangled : plain));
    }
    return module->readable_symbols.items[id];
}

static const char *present(const char *text)
{
    return text && text[0] ? text : NULL;
}

const char *module_readable_function(struct resolved_module *module,
                                     struct declared_function *function)
{
    if (function->readable_name)
        return function->readable_name;
    const char *linkage_name = present(function->linkage_name);
    if (linkage_name && (function->is_mangled_language || !present(function->name)))
        return function->readable_name = module_readable_symbol(module, linkage_name);
    if (function->is_mangled_language && present(function->name)) {
        char *name = debug_info_qualified_name(function);
        demangle_simplify(name);
        return function->readable_name = resolver_keep(module->resolver, name);
    }
    return function->readable_name = present(function->name);
}

static struct source_frame frame_from_dwarf(struct resolved_module *module,
                                            const struct debug_frame *found)
{
    struct source_frame frame = {.file = found->position.file,
                                 .line = found->position.line,
                                 .column = found->position.column,
                                 .discriminator = found->position.discriminator,
                                 .inlined = true};
    struct declared_function *function = found->function;
    if (function) {
        frame.linkage_name =
            present(function->linkage_name ? function->linkage_name : function->name);
        frame.declaration_file = function->file;
        frame.declaration_line = function->line;
        if (!module->resolver->settings.verbatim)
            frame.function = module_readable_function(module, function);
    }
    return frame;
}

/* The source calls a function __libc_read, and its users know it by the alias read. */
static void prefer_known_alias(struct resolved_module *module,
                               const struct declared_function *function, uint64_t entry,
                               struct source_frame *frame)
{
    if (!function->is_assembly && (function->is_mangled_language || frame->function[0] != '_'))
        return;
    const struct symbol *symbol = symbol_table_function_at(module_symbols(module), entry);
    if (!symbol || symbol->address != entry)
        return;
    const char *alias = module_readable_symbol(module, symbol->name);
    size_t underscores = strspn(alias, "_"), own_underscores = strspn(frame->function, "_");
    if (function->is_assembly || underscores < own_underscores ||
        (underscores == own_underscores && symbol->exported))
        frame->function = alias;
}

static bool has_scope(const char *name)
{
    return memmem(name, strcspn(name, "<"), "::", 2);
}

/* With -gmlt or -g1, DWARF has a C++ function's bare name, and none of the scopes around it. */
static void prefer_qualified_symbol(struct resolved_module *module,
                                    const struct declared_function *function, uint64_t address,
                                    struct source_frame *frame)
{
    if (!function->is_mangled_language || present(function->linkage_name) ||
        has_scope(frame->function))
        return;
    const struct symbol *symbol = symbol_table_function_at(module_symbols(module), address);
    if (symbol && demangle_is_mangled(symbol->name))
        frame->function = module_readable_symbol(module, symbol->name);
}

static bool has_alias(struct resolved_module *module, const struct symbol *symbol, const char *name)
{
    size_t count;
    const struct symbol *symbols = symbol_table_functions(module_symbols(module), &count);
    for (const struct symbol *alias = symbol;
         alias < symbols + count && alias->address == symbol->address; alias++)
        if (strcmp(alias->name, name) == 0)
            return true;
    return false;
}

static void name_from_symbol(struct resolved_module *module, const struct symbol *symbol,
                             struct source_frame *frame)
{
    if (!frame->linkage_name || !has_alias(module, symbol, frame->linkage_name))
        frame->linkage_name = symbol->name;
    if (!frame->function && !module->resolver->settings.verbatim)
        frame->function = module_readable_symbol(module, symbol->name);
}

static void find_bounds(struct resolved_module *module, const struct symbol *symbol,
                        uint64_t address, struct resolution *resolution)
{
    if (symbol && symbol->size) {
        resolution->function_start = symbol->address;
        resolution->function_end = symbol->address + symbol->size;
    } else if (module->binary) {
        image_function_bounds(module->binary, address, &resolution->function_start,
                              &resolution->function_end);
    }
}

static bool calls_its_rest(struct resolved_module *module, uint64_t address,
                           struct declared_function *function)
{
    uint64_t target;
    if (!module_call_target(module, address, &target))
        return false;
    const struct symbol *symbol = symbol_table_function_at(module_symbols(module), target);
    const char *name = module_readable_function(module, function);
    return name && symbol && strstr(symbol->name, ".part.") &&
           strcmp(module_readable_symbol(module, symbol->name), name) == 0;
}

/* Real recursion has a place of its own in the source; this call is put at the function's name. */
static bool has_its_rest_inlined(const struct debug_frame *frame,
                                 const struct declared_function *inner)
{
    const struct declared_function *function = frame->function;
    return inner->name && function->name && function->line && inner->line == function->line &&
           frame->position.line == function->line && frame->position.column == function->column &&
           strcmp(inner->name, function->name) == 0;
}

/* gcc splits a function into a head and the rest, which the head calls or has inlined again. Where
 * the head only leads to the rest, its frame would show the function twice. */
static bool is_head_of_split(struct resolved_module *module, const struct debug_frames *found,
                             size_t index, uint64_t address)
{
    const struct debug_frame *frame = &found->frames[index];
    if (module->resolver->settings.verbatim || found->count == 1)
        return false;
    return index ? has_its_rest_inlined(frame, frame[-1].function)
                 : calls_its_rest(module, address, frame->function);
}

static void add_dwarf_frames(struct resolved_module *module, const struct debug_frames *found,
                             uint64_t address)
{
    module->frames.count = 0;
    for (size_t i = 0; i < found->count; i++) {
        bool is_only_one = i + 1 == found->count && !module->frames.count;
        if (is_only_one || !is_head_of_split(module, found, i, address))
            ARRAY_PUSH(&module->frames, frame_from_dwarf(module, &found->frames[i]));
    }
    if (!found->count)
        ARRAY_PUSH(&module->frames, (struct source_frame){0});
}

/* The inlined frames and the line are those of just one of the functions. */
static void name_shared_code(struct resolved_module *module, uint64_t address,
                             const struct debug_frames *found, struct resolution *resolution)
{
    struct shared_function shared = module_shared_function(module, address, found);
    if (!shared.name)
        return;
    struct source_frame *frame = &module->frames.items[module->frames.count - 1];
    if (!shared.has_one_source)
        *frame = (struct source_frame){.linkage_name = frame->linkage_name};
    frame->function = shared.name;
    resolution->frames = frame;
    resolution->frame_count = 1;
}

void module_resolve(struct resolved_module *module, uint64_t address, struct resolution *resolution)
{
    static const struct source_frame unknown;
    *resolution = (struct resolution){.frames = &unknown, .frame_count = 1};
    if (!module_is_intact(module))
        return;
    struct debug_info *debug_info = module_debug_info(module);
    struct debug_frames found =
        debug_info ? debug_info_find(debug_info, address) : (struct debug_frames){0};
    add_dwarf_frames(module, &found, address);
    *resolution = (struct resolution){
        module->frames.items, module->frames.count, found.start, found.end, NULL, found.entry};

    struct source_frame *outermost = &module->frames.items[module->frames.count - 1];
    const struct declared_function *function =
        found.count ? found.frames[found.count - 1].function : NULL;
    outermost->inlined = false;
    if (function && outermost->function) {
        prefer_known_alias(module, function, found.entry, outermost);
        prefer_qualified_symbol(module, function, address, outermost);
    }
    if (!module->resolver->settings.verbatim)
        name_shared_code(module, address, &found, resolution);
    /* gcc gives no linkage name to a C++ function that other units cannot see. */
    if (function && outermost->linkage_name &&
        (function->linkage_name || !function->is_mangled_language))
        return;
    const struct symbol *symbol = symbol_table_function_at(module_symbols(module), address);
    if (symbol) {
        name_from_symbol(module, symbol, outermost);
        resolution->symbol_file = symbol->file;
    }
    if (!found.count && symbol_table_source(module_symbols(module)) == SYMBOLS_GO)
        go_line_at(symbol_table_go(module_symbols(module)), address, &outermost->file,
                   &outermost->line);
    if (!found.end)
        find_bounds(module, symbol, address, resolution);
}

const char *module_data_symbol(struct resolved_module *module, uint64_t address, uint64_t *offset)
{
    const struct symbol *symbol =
        module_is_intact(module) ? symbol_table_object_at(module_symbols(module), address) : NULL;
    if (!symbol)
        return NULL;
    *offset = address - symbol->address;
    return module->resolver->settings.verbatim ? symbol->name
                                               : module_readable_symbol(module, symbol->name);
}

bool module_symbol_address(struct resolved_module *module, const char *name, uint64_t *address)
{
    const struct symbol *symbol =
        module_is_intact(module) ? symbol_table_find(module_symbols(module), name) : NULL;
    if (symbol)
        *address = symbol->address;
    return symbol;
}
