#include "sampler/engine/trace/function/no_match.h"

#include "base/text.h"

#include <ctype.h>
#include <dwarf.h>
#include <elfutils/libdw.h>

enum { SUGGESTION_LIMIT = 5, COMPARED_LENGTH_LIMIT = 64, NESTING_LIMIT = 32 };

static bool names_inlined_function(Dwarf_Die *die, const struct function_pattern *pattern)
{
    Dwarf_Attribute attribute;
    Dwarf_Word inlined = 0;
    if (dwarf_formudata(dwarf_attr(die, DW_AT_inline, &attribute), &inlined) ||
        (inlined != DW_INL_inlined && inlined != DW_INL_declared_inlined))
        return false;
    const char *name = dwarf_diename(die);
    const char *mangled =
        dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    CLEANUP(function_names_deinit) struct function_names names;
    function_names_init(&names, mangled ? mangled : "");
    const char *last_scope = strrchr(pattern->name, ':');
    return function_pattern_takes(pattern, &names) || function_pattern_takes_name(pattern, name) ||
           (!mangled && name && last_scope && strcmp(last_scope + 1, name) == 0);
}

static bool scope_has_inlined(Dwarf_Die *scope, const struct function_pattern *pattern, int depth)
{
    Dwarf_Die die;
    for (int status = dwarf_child(scope, &die); status == 0; status = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram ? names_inlined_function(&die, pattern)
                                     : tag == DW_TAG_namespace && depth < NESTING_LIMIT &&
                                           scope_has_inlined(&die, pattern, depth + 1))
            return true;
    }
    return false;
}

static bool file_has_inlined(const struct code_file *file, const struct function_pattern *pattern)
{
    struct image *image = file->debug_file ? file->debug_file : file->image;
    Dwarf *dwarf = dwarf_begin_elf(image_dwarf_elf(image), DWARF_C_READ, NULL);
    Dwarf_CU *unit = NULL;
    Dwarf_Die root;
    bool found = false;
    while (dwarf && !found && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0)
        found = root.addr && scope_has_inlined(&root, pattern, 0);
    dwarf_end(dwarf);
    return found;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Levenshtein's, without regard to case. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t row[COMPARED_LENGTH_LIMIT + 1], length = strlen(b);
    if (length > COMPARED_LENGTH_LIMIT || strlen(a) > COMPARED_LENGTH_LIMIT)
        return SIZE_MAX;
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced =
                diagonal + (tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]));
            diagonal = row[j];
            row[j] = smaller(replaced, smaller(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

/* SIZE_MAX for a name that is not near. One that contains the wanted name ranks after typos. */
static size_t nearness(const char *wanted, const char *name)
{
    const char *scope = strrchr(name, ':');
    size_t allowed = strlen(wanted) / 4 + 1;
    size_t distance =
        smaller(edit_distance(wanted, name), scope ? edit_distance(wanted, scope + 1) : SIZE_MAX);
    if (distance <= allowed)
        return distance;
    return *wanted && strcasestr(name, wanted) ? allowed + strlen(name) : SIZE_MAX;
}

struct suggestion {
    size_t distance;
    const char *name;
};

static int compare_suggestions(const void *left, const void *right)
{
    const struct suggestion *a = left, *b = right;
    return a->distance != b->distance ? COMPARE(a->distance, b->distance)
                                      : strcmp(a->name, b->name);
}

static void append_suggestions(const struct catalog *catalog,
                               const struct function_pattern *pattern, struct buffer *out)
{
    CLEANUP(interner_deinit) struct interner seen = {0};
    CLEANUP_ARRAY ARRAY(struct suggestion) found = {0};
    const char *stem = pattern->name + strspn(pattern->name, "*?");
    CLEANUP_FREE char *wanted = mem_strndup(stem, strcspn(stem, "*?[("));
    ARRAY_FOR_EACH(file, &catalog->files) {
        size_t count = 0;
        const struct symbol *symbols =
            (*file)->image ? symbol_table_functions((*file)->symbols, &count) : NULL;
        bool elsewhere = !function_pattern_takes_module(pattern, (*file)->path);
        for (size_t i = 0; i < count; i++) {
            CLEANUP(function_names_deinit) struct function_names names;
            function_names_init(&names, symbols[i].name);
            const char *name = names.brief ? names.brief : names.base;
            size_t distance = symbols[i].kind == SYMBOL_PLT ? SIZE_MAX : nearness(wanted, name);
            if (distance == SIZE_MAX || (elsewhere && distance))
                continue;
            CLEANUP_FREE char *shown =
                mem_format("%s%s%s", elsewhere ? text_base_name((*file)->path) : "",
                           elsewhere ? ":" : "", name);
            if (intern_find(&seen, shown, strlen(shown)) == INTERN_NONE)
                ARRAY_PUSH(&found, (struct suggestion){distance, intern_string(&seen, shown)});
        }
    }
    ARRAY_SORT(&found, compare_suggestions);
    for (size_t i = 0; i < found.count && i < SUGGESTION_LIMIT; i++)
        buffer_printf(out, "%s%s", i ? ", " : "; did you mean ", found.items[i].name);
    buffer_append_string(out, found.count ? "?" : "");
}

struct error *no_match_explain(const struct catalog *catalog,
                               const struct function_pattern *pattern)
{
    if (pattern->obstacle)
        return error_create("cannot trace '%s': %s", pattern->text, pattern->obstacle);
    const struct code_file *stripped = NULL;
    ARRAY_FOR_EACH(slot, &catalog->files) {
        const struct code_file *file = *slot;
        if (!file->image || !function_pattern_takes_module(pattern, file->path))
            continue;
        if (file_has_inlined(file, pattern))
            return error_create(
                "'%s' exists only inlined in %s, so it has no entry to trace; trace "
                "a caller, or build it with __attribute__((noinline))",
                pattern->text, file->path);
        if (!stripped && symbol_table_source(file->symbols) != SYMBOLS_SYMTAB &&
            (pattern->module || !strstr(text_base_name(file->path), ".so")))
            stripped = file;
    }

    CLEANUP(buffer_deinit) struct buffer hints = {0};
    if (!pattern->module_seen && pattern->module)
        buffer_printf(&hints, ": no file named %s is loaded", pattern->module);
    if (stripped)
        buffer_printf(&hints, " (%s is stripped, and has no debug file here)", stripped->path);
    append_suggestions(catalog, pattern, &hints);
    return error_create("no function matches '%s'%s", pattern->text, buffer_string(&hints));
}
