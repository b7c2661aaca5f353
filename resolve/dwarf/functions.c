/* The names and declarations of functions. */
#include "base/buffer.h"
#include "resolve/dwarf/internal.h"

/* A copy refers to an abstract function, and that to a declaration; a longer chain is a loop. */
enum { REFERENCE_LIMIT = 8, NESTING_LIMIT = 256 };

struct function_entry {
    struct declared_function function;
    Dwarf_Die named; /* the DIE that has the name */
};

struct function_reader {
    struct debug_info *info;
    struct function_entry *entry;
    Dwarf_Attribute file, reference;
};

bool language_is_c(int language)
{
    enum { LANGUAGE_C17 = 0x2c };
    return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
           language == DW_LANG_C11 || language == LANGUAGE_C17;
}

/* An attribute of the DIE, or else of what that is a copy or the definition of. NULL for none. */
static Dwarf_Attribute *find_inherited(const Dwarf_Die *start, unsigned name,
                                       Dwarf_Attribute *found)
{
    Dwarf_Die die = *start;
    for (int i = 0; i < REFERENCE_LIMIT; i++) {
        if (dwarf_attr(&die, name, found))
            return found;
        if (!follow_reference(dwarf_attr(&die, DW_AT_abstract_origin, found)
                                  ?: dwarf_attr(&die, DW_AT_specification, found),
                              &die))
            break;
    }
    return NULL;
}

static const char *name_of(const Dwarf_Die *die)
{
    Dwarf_Attribute name;
    return dwarf_formstring(find_inherited(die, DW_AT_name, &name));
}

static const char *read_name(struct function_reader *reader, Dwarf_Attribute *attribute)
{
    const char *name = dwarf_formstring(attribute);
    if (!name && attribute->form != DW_FORM_GNU_strp_alt && attribute->form != DW_FORM_strp_sup)
        debug_info_damaged(reader->info, "a name");
    return name;
}

static int take_attribute(Dwarf_Attribute *attribute, void *context)
{
    struct function_reader *reader = context;
    struct declared_function *function = &reader->entry->function;
    Dwarf_Word number;
    switch (attribute->code) {
    case DW_AT_name:
        if (!function->name)
            function->name = read_name(reader, attribute);
        break;
    case DW_AT_linkage_name:
    case DW_AT_MIPS_linkage_name:
        if (!function->linkage_name)
            function->linkage_name = read_name(reader, attribute);
        break;
    case DW_AT_decl_file:
        if (!reader->file.valp)
            reader->file = *attribute;
        break;
    case DW_AT_decl_line:
        if (!function->line && dwarf_formudata(attribute, &number) == 0)
            function->line = (unsigned)number;
        break;
    case DW_AT_decl_column:
        if (!function->column && dwarf_formudata(attribute, &number) == 0)
            function->column = (unsigned)number;
        break;
    case DW_AT_abstract_origin:
    case DW_AT_specification:
        reader->reference = *attribute;
        break;
    }
    return DWARF_CB_OK;
}

static int language_of(struct unit *unit, Dwarf_Die *die)
{
    Dwarf_Die root;
    int language = dwarf_diecu(die, &root, NULL, NULL) ? dwarf_srclang(&root) : -1;
    return language > 0 ? language : dwarf_srclang(&unit->tree);
}

static struct declared_function *read_function(struct unit *unit, Dwarf_Die die)
{
    struct function_entry *entry = arena_alloc(&unit->owner->arena, sizeof *entry);
    *entry = (struct function_entry){.named = die};
    struct function_reader reader = {.info = unit->owner, .entry = entry};
    for (int i = 0; i < REFERENCE_LIMIT; i++) {
        reader.reference.valp = NULL;
        dwarf_getattrs(&die, take_attribute, &reader, 0);
        entry->named = die;
        if (!reader.reference.valp || !follow_reference(&reader.reference, &die))
            break;
    }
    Dwarf_Word file;
    if (reader.file.valp && dwarf_formudata(&reader.file, &file) == 0) {
        /* After LTO or dwz the declaration is in another unit, with its own table of files. */
        struct unit *home =
            reader.file.cu == unit->tree.cu ? unit : debug_info_unit(unit->owner, reader.file.cu);
        entry->function.file = home ? unit_file_path(home, file) : NULL;
    }
    int language = language_of(unit, &entry->named);
    entry->function.is_assembly = language == DW_LANG_Mips_Assembler;
    entry->function.is_mangled_language =
        !language_is_c(language) && language != DW_LANG_Go && !entry->function.is_assembly;
    return &entry->function;
}

struct declared_function *scope_function(struct unit *unit, struct scope *scope)
{
    if (scope->function)
        return scope->function;
    struct debug_info *info = unit->owner;
    Dwarf_Die die = {.addr = scope->die, .cu = unit->tree.cu}, origin;
    Dwarf_Attribute attribute;
    /* All inlined copies of a function share one entry. */
    if (scope->caller &&
        follow_reference(dwarf_attr(&die, DW_AT_abstract_origin, &attribute), &origin))
        die = origin;
    bool added;
    uint32_t id = intern(&info->function_ids, &die.addr, sizeof die.addr, &added);
    if (added)
        ARRAY_PUSH(&info->functions, read_function(unit, die));
    return scope->function = info->functions.items[id];
}

static bool has_text(const Dwarf_Die *die, unsigned attribute_name, const char *wanted)
{
    Dwarf_Attribute attribute;
    const char *text = dwarf_formstring(find_inherited(die, attribute_name, &attribute));
    return text && strcmp(text, wanted) == 0;
}

/* Headers redefine functions of the C library as artificial inline ones, to check their arguments.
 */
static bool is_definition(Dwarf_Die die)
{
    Dwarf_Attribute origin;
    for (int i = 0; i < REFERENCE_LIMIT; i++) {
        if (dwarf_hasattr(&die, DW_AT_declaration) || dwarf_hasattr(&die, DW_AT_artificial))
            return false;
        if (!follow_reference(dwarf_attr(&die, DW_AT_abstract_origin, &origin), &die))
            return true;
    }
    return false;
}

bool debug_unit_defines_without_code(struct unit *unit, const char *linkage_name, const char *name)
{
    ARRAY_FOR_EACH(address, &unit->codeless) {
        Dwarf_Die die = {.addr = *address, .cu = unit->tree.cu};
        if (is_definition(die) &&
            (has_text(&die, DW_AT_name, name) || has_text(&die, DW_AT_linkage_name, linkage_name)))
            return true;
    }
    return false;
}

/* Moves to the child that is, or holds, the target. */
static bool descend_towards(Dwarf_Die *die, const Dwarf_Die *target)
{
    Dwarf_Die child, next;
    if (dwarf_child(die, &child) != 0)
        return false;
    while (child.addr != target->addr && dwarf_siblingof(&child, &next) == 0 &&
           next.addr <= target->addr)
        child = next;
    *die = child;
    return true;
}

/* The line tells apart the lambdas of one function, which reports would otherwise add up. */
static void append_unnamed_type(struct buffer *out, Dwarf_Die *type, const char *function_name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word line;
    buffer_append_string(out, strstr(function_name, "operator()") ? "{lambda" : "{unnamed type");
    if (dwarf_formudata(find_inherited(type, DW_AT_decl_line, &attribute), &line) == 0)
        buffer_printf(out, ":%u", (unsigned)line);
    buffer_append_string(out, "}::");
}

static void append_qualifier(struct buffer *out, Dwarf_Die *die, const char *function_name)
{
    const char *name = name_of(die);
    int tag = dwarf_tag(die);
    bool is_class =
        tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
    if (is_class && !name)
        append_unnamed_type(out, die, function_name);
    else if (tag == DW_TAG_namespace)
        buffer_printf(out, "%s::", name ? name : "(anonymous namespace)");
    else if (name && (is_class || tag == DW_TAG_subprogram || tag == DW_TAG_enumeration_type ||
                      tag == DW_TAG_module))
        buffer_printf(out, "%s::", name);
}

static void append_qualified(struct buffer *out, Dwarf_Die target, bool follow_declarations)
{
    const char *name = name_of(&target);
    Dwarf_Die die, declaration;
    Dwarf_Attribute attribute;
    bool found = name && dwarf_diecu(&target, &die, NULL, NULL);
    for (int depth = 0; found && depth < NESTING_LIMIT && descend_towards(&die, &target) &&
                        die.addr != target.addr;
         depth++) {
        /* A method is defined outside its class, which only its declaration leads to. */
        if (follow_declarations &&
            follow_reference(find_inherited(&die, DW_AT_specification, &attribute), &declaration)) {
            out->length = 0;
            append_qualified(out, declaration, false);
            buffer_append_string(out, "::");
            continue;
        }
        append_qualifier(out, &die, name);
    }
    buffer_append_string(out, name ? name : "");
}

char *debug_info_qualified_name(const struct declared_function *function)
{
    struct buffer name = {0};
    append_qualified(&name, ((const struct function_entry *)function)->named, true);
    if (!name.length && function->name)
        buffer_append_string(&name, function->name);
    return buffer_take(&name);
}
