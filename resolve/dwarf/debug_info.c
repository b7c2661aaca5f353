#include "resolve/dwarf/internal.h"

enum { SPARE_LIST_ENTRIES = 1 << 20, UNITS_AT_ADDRESS_LIMIT = 64 };

void debug_info_add_problem(struct debug_info *info, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP_FREE char *problem = mem_vformat(format, arguments);
    va_end(arguments);
    info->host.add_problem(info->host.context, problem);
}

void debug_info_damaged(struct debug_info *info, const char *what)
{
    if (!info->damage_seen)
        debug_info_add_problem(info, "damaged DWARF: %s cannot be read", what);
    info->damage_seen = true;
}

void debug_info_bad_range_list(struct debug_info *info)
{
    debug_info_damaged(info, info->list_entries_left ? "a range list"
                                                     : "range lists beyond the limit for its size");
}

bool debug_info_is_code(const struct debug_info *info, uint64_t address)
{
    return range_index_find(&info->code, address);
}

static void index_code_sections(struct debug_info *info)
{
    GElf_Shdr header;
    Elf *elf = image_elf(info->main.image);
    for (Elf_Scn *scn = NULL; (scn = elf_nextscn(elf, scn)) && gelf_getshdr(scn, &header);)
        if (header.sh_flags & SHF_EXECINSTR)
            range_index_add(&info->code, header.sh_addr, header.sh_addr + header.sh_size, 0);
    range_index_sort(&info->code);
}

struct debug_info *debug_info_create(struct image *image, const struct debug_host *host)
{
    struct debug_info *info = mem_zalloc(1, sizeof *info);
    info->host = *host;
    bool opened = dwarf_file_open(&info->main, image) && info->main.info.left;
    if (image_damage(image))
        debug_info_add_problem(info, "damaged DWARF: %s", image_damage(image));
    else if (!opened)
        debug_info_damaged(info, "its sections");
    info->damage_seen = image_damage(image);
    if (!opened) {
        debug_info_destroy(info);
        return NULL;
    }
    info->list_entries_left = SPARE_LIST_ENTRIES + info->main.info.left +
                              image_section_bytes(image, ".debug_ranges").left +
                              image_section_bytes(image, ".debug_rnglists").left;
    index_code_sections(info);
    debug_info_open_supplement(info);
    unit_index_read_table(info);
    return info;
}

static void unit_destroy(struct unit *unit)
{
    if (!unit)
        return;
    line_table_deinit(&unit->lines);
    split_unit_destroy(unit->split);
    ARRAY_DEINIT(&unit->scopes);
    ARRAY_DEINIT(&unit->codeless);
    range_index_deinit(&unit->scope_ranges);
    free(unit);
}

void debug_info_destroy(struct debug_info *info)
{
    if (!info)
        return;
    ARRAY_FOR_EACH(unit, &info->units)
        unit_destroy(*unit);
    dwarf_end(info->main.dwarf);
    dwarf_end(info->supplement.dwarf);
    image_destroy(info->supplement.image);
    image_destroy(info->package);
    range_index_deinit(&info->code);
    range_index_deinit(&info->unit_ranges);
    interner_deinit(&info->unit_ids);
    interner_deinit(&info->function_ids);
    interner_deinit(&info->paths);
    arena_deinit(&info->arena);
    ARRAY_DEINIT(&info->listed_units);
    ARRAY_DEINIT(&info->units);
    ARRAY_DEINIT(&info->functions);
    ARRAY_DEINIT(&info->frames);
    free(info);
}

static struct unit *unit_create(struct debug_info *info, Dwarf_CU *handle)
{
    Dwarf *dwarf = dwarf_cu_getdwarf(handle);
    Dwarf_Die root;
    Dwarf_Attribute attribute;
    if ((dwarf != info->main.dwarf && dwarf != info->supplement.dwarf) ||
        dwarf_cu_info(handle, NULL, NULL, &root, NULL, NULL, NULL, NULL) != 0)
        return NULL;
    struct unit *unit = mem_zalloc(1, sizeof *unit);
    unit->owner = info;
    unit->file = dwarf == info->main.dwarf ? &info->main : &info->supplement;
    unit->die = root;
    unit->directory = dwarf_formstring(dwarf_attr(&root, DW_AT_comp_dir, &attribute));
    return unit;
}

struct unit *debug_info_unit(struct debug_info *info, Dwarf_CU *handle)
{
    bool added;
    uint32_t id = intern(&info->unit_ids, &handle, sizeof(Dwarf_CU *), &added);
    if (added)
        ARRAY_PUSH(&info->units, unit_create(info, handle));
    return info->units.items[id];
}

static struct unit *open_listed(struct debug_info *info, struct listed_unit *listed)
{
    Dwarf_Off next;
    size_t header_size;
    Dwarf_Die root;
    if (!listed->unit &&
        dwarf_nextcu(info->main.dwarf, listed->offset, &next, &header_size, NULL, NULL, NULL) ==
            0 &&
        dwarf_offdie(info->main.dwarf, listed->offset + header_size, &root) &&
        dwarf_tag(&root) != DW_TAG_invalid)
        listed->unit = debug_info_unit(info, root.cu);
    if (!listed->unit)
        debug_info_damaged(info, "a unit");
    return listed->unit;
}

static void find_piece(struct unit *unit, const struct scope *function, uint64_t address,
                       struct debug_frames *found)
{
    const struct indexed_range *range = range_index_seek(&unit->scope_ranges, address);
    while (range && &unit->scopes.items[range->value] != function)
        range = range_index_next(&unit->scope_ranges, range, address);
    found->start = range ? range->start : 0;
    found->end = range ? range->end : 0;
    found->entry = function->entry;
    found->unit = unit;
}

static bool find_in_unit(struct unit *unit, uint64_t address, struct debug_frames *found)
{
    struct debug_info *info = unit->owner;
    struct source_position position = {0};
    bool has_line = unit_find_line(unit, address, &position);
    struct scope *scope = unit_find_scope(unit, address);
    if (!scope && !has_line)
        return false;
    info->frames.count = 0;
    for (;; scope = &unit->scopes.items[scope->caller - 1]) {
        ARRAY_PUSH(&info->frames,
                   (struct debug_frame){scope ? scope_function(unit, scope) : NULL, position});
        if (!scope || !scope->caller)
            break;
        position =
            (struct source_position){unit_file_path(unit, scope->call_file), scope->call_line,
                                     scope->call_column, scope->call_discriminator};
    }
    if (scope)
        find_piece(unit, scope, address, found);
    found->frames = info->frames.items;
    found->count = info->frames.count;
    return true;
}

/* Every unit that has a copy of an inline function may claim the one copy that the linker kept,
 * which is the first unit's. So units are tried in the order of the file. */
static bool find_in_indexed_units(struct debug_info *info, uint64_t address,
                                  struct debug_frames *found)
{
    for (uint64_t least = 0, tried = 0; tried < UNITS_AT_ADDRESS_LIMIT; tried++) {
        struct listed_unit *first = NULL;
        for (const struct indexed_range *range = range_index_seek(&info->unit_ranges, address);
             range; range = range_index_next(&info->unit_ranges, range, address)) {
            struct listed_unit *listed = &info->listed_units.items[range->value];
            if (listed->offset >= least && (!first || listed->offset < first->offset))
                first = listed;
        }
        if (!first || first->offset == UINT64_MAX)
            return false;
        struct unit *unit = open_listed(info, first);
        if (unit && find_in_unit(unit, address, found))
            return true;
        least = first->offset + 1;
    }
    return false;
}

struct debug_frames debug_info_find(struct debug_info *info, uint64_t address)
{
    struct debug_frames found = {0};
    if (debug_info_is_code(info, address) && !find_in_indexed_units(info, address, &found) &&
        !info->all_units_indexed) {
        unit_index_complete(info);
        find_in_indexed_units(info, address, &found);
    }
    return found;
}

bool debug_info_has_function_at(struct debug_info *info, uint64_t address)
{
    const struct indexed_range *range = range_index_find(&info->unit_ranges, address);
    struct unit *unit = range ? open_listed(info, &info->listed_units.items[range->value]) : NULL;
    return unit && unit_find_scope(unit, address);
}

static void visit_functions_at(struct unit *unit, uint64_t start, function_visitor *visit,
                               void *context)
{
    if (!unit || !unit_find_scope(unit, start))
        return;
    for (const struct indexed_range *range = range_index_find(&unit->scope_ranges, start); range;
         range = range_index_next(&unit->scope_ranges, range, start)) {
        struct scope *scope = &unit->scopes.items[range->value];
        if (!scope->caller && range->start == start)
            visit(context, scope_function(unit, scope));
    }
}

void debug_info_for_each_function_at(struct debug_info *info, const struct debug_frames *found,
                                     bool in_all_units, function_visitor *visit, void *context)
{
    visit_functions_at(found->unit, found->start, visit, context);
    if (!in_all_units)
        return;
    if (!info->all_units_indexed)
        unit_index_complete(info);
    size_t tried = 0;
    for (const struct indexed_range *range = range_index_find(&info->unit_ranges, found->start);
         range && tried++ < UNITS_AT_ADDRESS_LIMIT;
         range = range_index_next(&info->unit_ranges, range, found->start))
        visit_functions_at(open_listed(info, &info->listed_units.items[range->value]), found->start,
                           visit, context);
}
