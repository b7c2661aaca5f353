/* Split DWARF: the binary keeps a skeleton of each unit with its lines and addresses, and the DIEs
 * are in a .dwo file, or in a .dwp package of such files. */
#include "resolve/dwarf/internal.h"
#include "resolve/image/elf_view.h"

struct split_unit {
    struct image *image; /* NULL for a part of the package */
    struct elf_view *view;
    Dwarf *dwarf;
};

enum part { PART_INFO, PART_ABBREV, PART_STRING_OFFSETS, PART_RANGES, PART_STRINGS, PART_COUNT };

struct parts {
    struct view_section sections[PART_COUNT];
};

static struct parts whole_sections(struct image *image)
{
    struct parts parts = {{
        [PART_INFO] = {.name = ".debug_info"},
        [PART_ABBREV] = {.name = ".debug_abbrev"},
        [PART_STRING_OFFSETS] = {.name = ".debug_str_offsets"},
        [PART_RANGES] = {.name = ".debug_rnglists"},
        [PART_STRINGS] = {.name = ".debug_str"},
    }};
    for (size_t i = 0; i < PART_COUNT; i++) {
        CLEANUP_FREE char *name = mem_format("%s.dwo", parts.sections[i].name);
        parts.sections[i].bytes = image_section_bytes(image, name);
    }
    return parts;
}

static uint64_t table_entry(struct cursor table, uint64_t index, size_t size)
{
    table = cursor_from(table, index * size);
    return cursor_unsigned(&table, size);
}

static enum part part_of_column(uint64_t column, uint64_t version)
{
    return column == DW_SECT_INFO                       ? PART_INFO
           : column == DW_SECT_ABBREV                   ? PART_ABBREV
           : column == DW_SECT_STR_OFFSETS              ? PART_STRING_OFFSETS
           : column == DW_SECT_RNGLISTS && version >= 5 ? PART_RANGES
                                                        : PART_COUNT;
}

/* Narrows a package's sections to one unit's share of them. */
static bool select_from_package(struct image *package, uint64_t id, struct parts *parts)
{
    struct cursor index = image_section_bytes(package, ".debug_cu_index");
    uint64_t version = cursor_unsigned(&index, 4), columns = cursor_unsigned(&index, 4);
    uint64_t rows = cursor_unsigned(&index, 4), slots = cursor_unsigned(&index, 4);
    struct cursor ids = cursor_take(&index, slots * 8), slot_rows = cursor_take(&index, slots * 4);
    struct cursor kinds = cursor_take(&index, columns * 4);
    struct cursor offsets = cursor_take(&index, rows * columns * 4), sizes = index;
    uint64_t row = 0, slot = id, stride = id >> 32 | 1;
    for (uint64_t tries = 0; tries < slots && !index.failed && !row; tries++, slot += stride)
        if (table_entry(ids, slot & (slots - 1), 8) == id)
            row = table_entry(slot_rows, slot & (slots - 1), 4);
    for (uint64_t column = 0; row && column < columns; column++) {
        enum part part = part_of_column(table_entry(kinds, column, 4), version);
        if (part == PART_COUNT)
            continue;
        uint64_t cell = (row - 1) * columns + column;
        struct cursor rest =
            cursor_from(parts->sections[part].bytes, table_entry(offsets, cell, 4));
        parts->sections[part].bytes = cursor_take(&rest, table_entry(sizes, cell, 4));
    }
    return row;
}

static uint64_t split_id(Dwarf_Die *root)
{
    Dwarf_Attribute attribute;
    uint64_t id = 0;
    if (dwarf_formudata(dwarf_attr(root, DW_AT_GNU_dwo_id, &attribute), &id) != 0)
        dwarf_cu_info(root->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    return id;
}

static void adapt_context(struct unit *unit, const struct parts *parts,
                          struct address_context *context)
{
    uint64_t base;
    if (context->version >= 5) {
        context->lists = parts->sections[PART_RANGES].bytes;
        context->list_index_base = context->offset_size == 8 ? 20 : 12; /* past the header */
    } else if (die_offset_attribute(&unit->die, DW_AT_GNU_ranges_base, context->info, &base)) {
        context->lists = cursor_from(context->lists, base);
    }
    context->info = parts->sections[PART_INFO].bytes;
}

/* False unless the sections hold the unit with the skeleton's id. */
static bool attach(struct unit *unit, const struct parts *parts, struct address_context *context)
{
    struct split_unit *split = mem_zalloc(1, sizeof *split);
    split->view = elf_view_create(unit->file->image, parts->sections, PART_COUNT);
    if (split->view)
        split->dwarf = dwarf_begin_elf(elf_view_handle(split->view), DWARF_C_READ, NULL);
    Dwarf_Die root;
    for (Dwarf_CU *handle = NULL;
         dwarf_get_units(split->dwarf, handle, &handle, NULL, NULL, &root, NULL) == 0;) {
        if (root.addr && dwarf_tag(&root) == DW_TAG_compile_unit &&
            split_id(&root) == split_id(&unit->die)) {
            unit->split = split;
            unit->tree = root;
            adapt_context(unit, parts, context);
            return true;
        }
    }
    split_unit_destroy(split);
    return false;
}

static bool attach_from_file(struct unit *unit, const char *path, bool is_package,
                             struct address_context *context)
{
    struct debug_info *info = unit->owner;
    bool exhausted = false;
    for (unsigned attempt = 0; !exhausted; attempt++) {
        struct image *image = info->host.open(info->host.context, path, NULL, attempt, &exhausted);
        if (!image)
            continue;
        struct parts parts = whole_sections(image);
        if ((!is_package || select_from_package(image, split_id(&unit->die), &parts)) &&
            attach(unit, &parts, context)) {
            *(is_package ? &info->package : &unit->split->image) = image;
            return true;
        }
        image_destroy(image);
    }
    return false;
}

static bool attach_from_package(struct unit *unit, struct address_context *context)
{
    struct debug_info *info = unit->owner;
    if (!info->package)
        return attach_from_file(unit, info->host.package_path, true, context);
    struct parts parts = whole_sections(info->package);
    return select_from_package(info->package, split_id(&unit->die), &parts) &&
           attach(unit, &parts, context);
}

void unit_open_split(struct unit *unit, struct address_context *context)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_dwo_name, &attribute));
    if (!name)
        name = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_GNU_dwo_name, &attribute));
    if (!name)
        return;
    CLEANUP_FREE char *path = name[0] == '/' || !unit->directory
                                  ? mem_strdup(name)
                                  : mem_format("%s/%s", unit->directory, name);
    if (attach_from_package(unit, context) || attach_from_file(unit, path, false, context) ||
        unit->owner->split_unit_missed)
        return;
    unit->owner->split_unit_missed = true;
    debug_info_add_problem(unit->owner,
                           "no matching %s or .dwp file, so inlined functions are not shown", path);
}

void split_unit_destroy(struct split_unit *split)
{
    if (!split)
        return;
    dwarf_end(split->dwarf);
    elf_view_destroy(split->view);
    image_destroy(split->image);
    free(split);
}
