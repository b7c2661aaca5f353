#include "resolve/image/symbols.h"

#include "base/text.h"
#include "resolve/image/address_sort.h"
#include "resolve/image/internal.h"
#include "resolve/image/minidebug.h"
#include "resolve/image/plt.h"
#include "resolve/image/symbol_section.h"

struct symbol_list {
    ARRAY(struct symbol) symbols;
    struct range_index index;
};

struct symbol_table {
    struct image *image, *debug_file, *minidebug;
    enum symbol_source source;
    struct symbol_list functions, objects;
    ARRAY(struct symbol) choosers; /* of indirect functions */
    struct go_table go;
    struct arena names;
};

static const char *without_version(struct symbol_table *table, const char *name)
{
    const char *at = strchr(name, '@');
    return at && at != name ? arena_copy(&table->names, name, (size_t)(at - name)) : name;
}

/* Assemblers make up labels such as .L5 and ..@7.loop for places inside a function. */
static bool is_name(const char *name)
{
    /* $x and $d mark where code and data begin in an aarch64 file. */
    if (name[0] == '$' && (name[1] == 'x' || name[1] == 'd') && (!name[2] || name[2] == '.'))
        return false;
    return name[0] && !(name[0] == '.' && (name[1] == 'L' || name[1] == '.'));
}

static bool kind_of(const GElf_Sym *symbol, const GElf_Shdr *defining_section,
                    enum symbol_kind *kind)
{
    switch (GELF_ST_TYPE(symbol->st_info)) {
    case STT_FUNC:
        *kind = SYMBOL_FUNCTION;
        return true;
    case STT_GNU_IFUNC:
        *kind = SYMBOL_INDIRECT;
        return true;
    case STT_OBJECT:
        *kind = SYMBOL_OBJECT;
        return true;
    case STT_NOTYPE: /* a label in assembly */
        *kind = SYMBOL_FUNCTION;
        return defining_section->sh_flags & SHF_EXECINSTR;
    default:
        return false;
    }
}

/* Without sections, the segment stands in for one. */
static bool find_defining_section(const struct image *image, const struct symbol_section *section,
                                  const GElf_Sym *symbol, GElf_Shdr *defining_section)
{
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE)
        return false;
    /* strip and objcopy renumber sections but leave the numbers in .dynsym as they were. */
    if (section->has_sections &&
        !(section->is_dynamic && (symbol->st_size || GELF_ST_TYPE(symbol->st_info) == STT_FUNC)))
        return gelf_getshdr(elf_getscn(image->elf, symbol->st_shndx), defining_section) &&
               (defining_section->sh_flags & SHF_ALLOC);
    const struct image_segment *segment = image_segment_at(image, symbol->st_value);
    if (segment)
        *defining_section =
            (GElf_Shdr){.sh_addr = segment->address,
                        .sh_size = segment->memory_size,
                        .sh_flags = segment->executable && symbol->st_size ? SHF_EXECINSTR : 0};
    return segment;
}

/* Returns whether it added any. */
static bool read_table(struct symbol_table *table, struct image *image, unsigned type)
{
    if (!image)
        return false;
    struct symbol_section section = symbol_section_find(image, type);
    const char *file = NULL;
    bool added = false;
    GElf_Sym entry;
    for (int i = 1; gelf_getsym(section.symbols, i, &entry); i++) {
        const char *name = cursor_string_at(section.names, entry.st_name);
        if (GELF_ST_TYPE(entry.st_info) == STT_FILE)
            file = name[0] ? name : NULL;
        struct symbol symbol = {.address = entry.st_value,
                                .size = entry.st_size,
                                .binding = GELF_ST_BIND(entry.st_info),
                                .exported = type == SHT_DYNSYM};
        GElf_Shdr defining_section;
        if (!is_name(name) || !find_defining_section(image, &section, &entry, &defining_section) ||
            !kind_of(&entry, &defining_section, &symbol.kind))
            continue;
        if (image->info.elf_type == ET_REL)
            symbol.address += defining_section.sh_addr;
        if (symbol.address - defining_section.sh_addr >=
            defining_section.sh_size) /* such as _etext */
            continue;
        symbol.name = without_version(table, name);
        symbol.file = symbol.binding == STB_LOCAL ? file : NULL;
        struct symbol_list *list =
            symbol.kind == SYMBOL_OBJECT ? &table->objects : &table->functions;
        ARRAY_PUSH(&list->symbols, symbol);
        if (symbol.kind == SYMBOL_INDIRECT)
            ARRAY_PUSH(&table->choosers, symbol);
        added = true;
    }
    return added;
}

static void add_go_function(void *context, const char *name, uint64_t address, uint64_t size)
{
    struct symbol_table *table = context;
    ARRAY_PUSH(
        &table->functions.symbols,
        (struct symbol){.name = name, .address = address, .size = size, .binding = STB_GLOBAL});
}

static int binding_rank(const struct symbol *symbol)
{
    return symbol->binding == STB_LOCAL ? 2 : symbol->binding == STB_WEAK;
}

/* The vdso's clock_gettime would look like a second frame of the C library's, which calls it. */
static size_t obscurity(const char *name)
{
    return text_starts_with(name, "__vdso_") ? 0 : 1 + strspn(name, "_");
}

static int compare_aliases(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    int order = COMPARE(!a->size, !b->size);
    order = order ? order : COMPARE(obscurity(a->name), obscurity(b->name));
    order = order ? order : COMPARE(binding_rank(a), binding_rank(b));
    order = order ? order : COMPARE(strlen(a->name), strlen(b->name));
    return order ? order : strcmp(a->name, b->name);
}

static const char *chooser_name(const struct symbol_table *table, uint64_t address)
{
    const struct symbol *best = NULL;
    ARRAY_FOR_EACH(symbol, &table->choosers)
        if (symbol->address == address && (!best || compare_aliases(symbol, best) < 0))
            best = symbol;
    return best ? best->name : NULL;
}

static void add_plt_entry(void *context, const struct plt_entry *entry)
{
    struct symbol_table *table = context;
    const char *target = entry->name ? entry->name : chooser_name(table, entry->chooser);
    if (!target)
        return;
    CLEANUP_FREE char *name = mem_format("%s@plt", target);
    ARRAY_PUSH(&table->functions.symbols, (struct symbol){.name = arena_strdup(&table->names, name),
                                                          .address = entry->address,
                                                          .size = entry->size,
                                                          .kind = SYMBOL_PLT});
}

/* Sorts, and merges a symbol that is in two tables. */
static void sort_symbols(struct symbol_list *list)
{
    ARRAY_SORT_BY_ADDRESS(&list->symbols, address, compare_aliases);
    size_t kept = 0;
    ARRAY_FOR_EACH(symbol, &list->symbols) {
        struct symbol *last = kept ? &list->symbols.items[kept - 1] : NULL;
        if (last && last->address == symbol->address && strcmp(last->name, symbol->name) == 0)
            last->exported |= symbol->exported;
        else
            list->symbols.items[kept++] = *symbol;
    }
    list->symbols.count = kept;
}

static uint64_t section_end(const struct image *image, uint64_t address)
{
    GElf_Shdr header;
    for (Elf_Scn *scn = NULL; (scn = elf_nextscn(image->elf, scn)) && gelf_getshdr(scn, &header);)
        if ((header.sh_flags & SHF_EXECINSTR) && address - header.sh_addr < header.sh_size)
            return header.sh_addr + header.sh_size;
    return address + 1;
}

/* Assembly often leaves the size out. The next symbol is a bound only where no symbol was stripped.
 */
static uint64_t unsized_end(struct symbol_table *table, uint64_t address, uint64_t next)
{
    struct image *image = table->image ? table->image : table->debug_file;
    uint64_t start, end;
    if (!image_function_bounds(image, address, &start, &end))
        end = table->source == SYMBOLS_SYMTAB ? section_end(image, address) : address + 1;
    return end < next ? end : next;
}

static void index_symbols(struct symbol_table *table, struct symbol_list *list)
{
    sort_symbols(list);
    const struct symbol *symbols = list->symbols.items;
    uint64_t covered = 0;
    for (size_t i = 0, count = list->symbols.count, next = 0; i < count; i = next) {
        uint64_t start = symbols[i].address, end = start;
        for (; next < count && symbols[next].address == start; next++) {
            if (start + symbols[next].size > end) {
                end = start + symbols[next].size;
                range_index_add(&list->index, start, end, (uint32_t)next);
            }
        }
        if (end == start && start >= covered && symbols[i].kind != SYMBOL_OBJECT)
            range_index_add(
                &list->index, start,
                unsized_end(table, start, next < count ? symbols[next].address : UINT64_MAX),
                (uint32_t)i);
        covered = end > covered ? end : covered;
    }
    range_index_sort(&list->index);
}

struct symbol_table *symbol_table_create(struct image *image, struct image *debug_file)
{
    struct symbol_table *table = mem_zalloc(1, sizeof *table);
    table->image = image;
    table->debug_file = debug_file;
    if (read_table(table, image, SHT_DYNSYM) && table->functions.symbols.count)
        table->source = SYMBOLS_DYNSYM;
    if (read_table(table, debug_file, SHT_SYMTAB) || read_table(table, image, SHT_SYMTAB))
        table->source = SYMBOLS_SYMTAB;
    else if (image && read_table(table, table->minidebug = minidebug_open(image), SHT_SYMTAB))
        table->source = SYMBOLS_MINIDEBUG;
    else if (image && go_table_open(image, &table->go))
        table->source = SYMBOLS_GO;
    if (table->source == SYMBOLS_GO)
        go_functions_for_each(&table->go, add_go_function, table);
    if (image)
        plt_for_each(image, add_plt_entry, table);
    index_symbols(table, &table->functions);
    index_symbols(table, &table->objects);
    return table;
}

static void symbol_list_deinit(struct symbol_list *list)
{
    ARRAY_DEINIT(&list->symbols);
    range_index_deinit(&list->index);
}

void symbol_table_destroy(struct symbol_table *table)
{
    if (!table)
        return;
    symbol_list_deinit(&table->functions);
    symbol_list_deinit(&table->objects);
    ARRAY_DEINIT(&table->choosers);
    image_destroy(table->minidebug);
    arena_deinit(&table->names);
    free(table);
}

enum symbol_source symbol_table_source(const struct symbol_table *table)
{
    return table->source;
}

const struct go_table *symbol_table_go(const struct symbol_table *table)
{
    return &table->go;
}

static const struct symbol *symbol_at(const struct symbol_list *list, uint64_t address)
{
    const struct indexed_range *range = range_index_find(&list->index, address);
    return range ? &list->symbols.items[range->value] : NULL;
}

const struct symbol *symbol_table_function_at(const struct symbol_table *table, uint64_t address)
{
    return symbol_at(&table->functions, address);
}

const struct symbol *symbol_table_object_at(const struct symbol_table *table, uint64_t address)
{
    return symbol_at(&table->objects, address);
}

const struct symbol *symbol_table_functions(const struct symbol_table *table, size_t *count)
{
    *count = table->functions.symbols.count;
    return table->functions.symbols.items;
}

const struct symbol *symbol_table_find(const struct symbol_table *table, const char *name)
{
    ARRAY_FOR_EACH(symbol, &table->functions.symbols)
        if (strcmp(symbol->name, name) == 0)
            return symbol;
    ARRAY_FOR_EACH(symbol, &table->objects.symbols)
        if (strcmp(symbol->name, name) == 0)
            return symbol;
    return NULL;
}
