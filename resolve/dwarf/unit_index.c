/* Which unit covers which addresses. clang writes no .debug_aranges, so that table may list all of
 * the units, some or none. */
#include "resolve/dwarf/internal.h"

static void add_to_last_unit(void *context, uint64_t start, uint64_t end)
{
    struct debug_info *info = context;
    if (debug_info_is_code(info, start))
        range_index_add(&info->unit_ranges, start, end, (uint32_t)info->listed_units.count - 1);
}

void unit_index_read_table(struct debug_info *info)
{
    struct cursor table = image_section_bytes(info->main.image, ".debug_aranges");
    while (table.left) {
        uint8_t offset_size;
        const uint8_t *start = table.next;
        struct cursor set = read_unit_contents(&table, &offset_size);
        uint64_t version = cursor_unsigned(&set, 2), offset = cursor_unsigned(&set, offset_size);
        size_t size = cursor_byte(&set), segment_size = cursor_byte(&set);
        if (set.failed || version != 2 || segment_size || (size != 4 && size != 8))
            continue;
        cursor_take(&set, (size_t)(start - set.next) & (2 * size - 1));
        ARRAY_PUSH(&info->listed_units, (struct listed_unit){.offset = offset});
        while (set.left) {
            uint64_t address = cursor_unsigned(&set, size);
            add_to_last_unit(info, address, address + cursor_unsigned(&set, size));
        }
    }
    range_index_sort(&info->unit_ranges);
}

void unit_index_complete(struct debug_info *info)
{
    CLEANUP(interner_deinit) struct interner listed = {0};
    ARRAY_FOR_EACH(range, &info->unit_ranges.ranges)
        intern(&listed, &info->listed_units.items[range->value].offset, sizeof(uint64_t), NULL);
    Dwarf_Die root;
    int status;
    for (Dwarf_CU *unit = NULL;
         (status = dwarf_get_units(info->main.dwarf, unit, &unit, NULL, NULL, &root, NULL)) == 0;) {
        if (!root.addr)
            continue;
        int tag = dwarf_tag(&root);
        uint64_t offset = dwarf_dieoffset(&root) - dwarf_cuoffset(&root);
        if (tag == DW_TAG_invalid)
            debug_info_damaged(info, "a unit");
        if ((tag != DW_TAG_compile_unit && tag != DW_TAG_skeleton_unit) ||
            intern_find(&listed, &offset, sizeof offset) != INTERN_NONE)
            continue;
        ARRAY_PUSH(&info->listed_units, (struct listed_unit){.offset = offset});
        struct address_context context = address_context_of(info, &info->main, &root);
        struct code_attributes code = code_attributes_of(&root);
        if (!for_each_code_range(&context, &code, add_to_last_unit, info))
            debug_info_bad_range_list(info);
    }
    if (status < 0)
        debug_info_damaged(info, "a unit");
    range_index_sort(&info->unit_ranges);
    info->all_units_indexed = true;
}
