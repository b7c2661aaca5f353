/* The addresses that a DIE covers. */
#include "resolve/dwarf/internal.h"

struct cursor read_unit_contents(struct cursor *section, uint8_t *offset_size)
{
    uint64_t length = cursor_unsigned(section, 4);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    return cursor_take(section, length == UINT32_MAX ? cursor_unsigned(section, 8) : length);
}

/* The number as it is stored, before any table is consulted. */
static uint64_t stored_value(const struct address_context *unit, const Dwarf_Attribute *attribute)
{
    struct cursor value = cursor_from(unit->info, (uint64_t)(attribute->valp - unit->info.next));
    Dwarf_Attribute copy = *attribute;
    Dwarf_Word constant = 0;
    switch (attribute->form) {
    case DW_FORM_addr:
        return cursor_unsigned(&value, unit->address_size);
    case DW_FORM_sec_offset:
        return cursor_unsigned(&value, unit->offset_size);
    case DW_FORM_addrx1 ... DW_FORM_addrx4:
        return cursor_unsigned(&value, attribute->form - DW_FORM_addrx1 + 1);
    case DW_FORM_data4:
        return cursor_unsigned(&value, 4);
    case DW_FORM_data8:
        return cursor_unsigned(&value, 8);
    case DW_FORM_addrx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_rnglistx:
        return cursor_uleb(&value);
    default:
        return dwarf_formudata(&copy, &constant) == 0 ? constant : 0;
    }
}

static bool is_address_index(unsigned form)
{
    return form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
           (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

static uint64_t indexed_address(const struct address_context *unit, uint64_t index)
{
    struct cursor entry = cursor_from(unit->addresses, index * unit->address_size);
    return cursor_unsigned(&entry, unit->address_size);
}

static uint64_t address_value(const struct address_context *unit, const Dwarf_Attribute *attribute)
{
    uint64_t value = stored_value(unit, attribute);
    return is_address_index(attribute->form) ? indexed_address(unit, value) : value;
}

bool die_offset_attribute(Dwarf_Die *die, unsigned name, struct cursor info, uint64_t *value)
{
    struct address_context unit = {.info = info};
    Dwarf_Attribute attribute;
    if (!dwarf_attr(die, name, &attribute) ||
        dwarf_cu_info(die->cu, NULL, NULL, NULL, NULL, NULL, &unit.address_size, &unit.offset_size))
        return false;
    *value = stored_value(&unit, &attribute);
    return true;
}

bool die_address_attribute(const struct address_context *unit, Dwarf_Die *die, unsigned name,
                           uint64_t *address)
{
    Dwarf_Attribute attribute;
    if (!dwarf_attr(die, name, &attribute))
        return false;
    *address = address_value(unit, &attribute);
    return true;
}

struct address_context address_context_of(struct debug_info *info, const struct dwarf_file *file,
                                          Dwarf_Die *root)
{
    struct address_context unit = {.info = file->info, .entries_left = &info->list_entries_left};
    dwarf_cu_info(root->cu, &unit.version, NULL, NULL, NULL, NULL, &unit.address_size,
                  &unit.offset_size);
    uint64_t base;
    if (die_offset_attribute(root, DW_AT_addr_base, file->info, &base) ||
        die_offset_attribute(root, DW_AT_GNU_addr_base, file->info, &base))
        unit.addresses = cursor_from(image_section_bytes(file->image, ".debug_addr"), base);
    unit.lists =
        image_section_bytes(file->image, unit.version >= 5 ? ".debug_rnglists" : ".debug_ranges");
    die_offset_attribute(root, DW_AT_rnglists_base, file->info, &unit.list_index_base);
    die_address_attribute(&unit, root, DW_AT_low_pc, &unit.base);
    return unit;
}

struct code_attributes code_attributes_of(Dwarf_Die *die)
{
    struct code_attributes code = {0};
    if (!dwarf_attr(die, DW_AT_low_pc, &code.low))
        code.low.valp = NULL;
    if (!dwarf_attr(die, DW_AT_high_pc, &code.high))
        code.high.valp = NULL;
    if (!dwarf_attr(die, DW_AT_ranges, &code.ranges))
        code.ranges.valp = NULL;
    return code;
}

static bool walk_old_list(const struct address_context *unit, struct cursor list,
                          range_visitor *visit, void *context)
{
    uint64_t base = unit->base, selects_base = unit->address_size == 4 ? UINT32_MAX : UINT64_MAX;
    for (; *unit->entries_left; --*unit->entries_left) {
        uint64_t start = cursor_unsigned(&list, unit->address_size);
        uint64_t end = cursor_unsigned(&list, unit->address_size);
        if (!start && !end)
            return !list.failed;
        if (start == selects_base)
            base = end;
        else
            visit(context, base + start, base + end);
    }
    return false;
}

static uint64_t read_list_address(const struct address_context *unit, struct cursor *list,
                                  bool indexed)
{
    return indexed ? indexed_address(unit, cursor_uleb(list))
                   : cursor_unsigned(list, unit->address_size);
}

static bool walk_list(const struct address_context *unit, struct cursor list, range_visitor *visit,
                      void *context)
{
    for (uint64_t base = unit->base, start, end; *unit->entries_left; --*unit->entries_left) {
        uint8_t kind = cursor_byte(&list);
        switch (kind) {
        case DW_RLE_base_addressx:
        case DW_RLE_base_address:
            base = read_list_address(unit, &list, kind == DW_RLE_base_addressx);
            continue;
        case DW_RLE_startx_endx:
        case DW_RLE_start_end:
            start = read_list_address(unit, &list, kind == DW_RLE_startx_endx);
            end = read_list_address(unit, &list, kind == DW_RLE_startx_endx);
            break;
        case DW_RLE_startx_length:
        case DW_RLE_start_length:
            start = read_list_address(unit, &list, kind == DW_RLE_startx_length);
            end = start + cursor_uleb(&list);
            break;
        case DW_RLE_offset_pair:
            start = base + cursor_uleb(&list);
            end = base + cursor_uleb(&list);
            break;
        default:
            return kind == DW_RLE_end_of_list && !list.failed;
        }
        visit(context, start, end);
    }
    return false;
}

bool for_each_code_range(const struct address_context *unit, const struct code_attributes *code,
                         range_visitor *visit, void *context)
{
    if (code->ranges.valp) {
        uint64_t offset = stored_value(unit, &code->ranges);
        if (code->ranges.form == DW_FORM_rnglistx) {
            struct cursor entry =
                cursor_from(unit->lists, unit->list_index_base + offset * unit->offset_size);
            offset = unit->list_index_base + cursor_unsigned(&entry, unit->offset_size);
        }
        struct cursor list = cursor_from(unit->lists, offset);
        return (unit->version >= 5 ? walk_list : walk_old_list)(unit, list, visit, context);
    }
    if (code->low.valp && code->high.valp) {
        uint64_t start = address_value(unit, &code->low), end = address_value(unit, &code->high);
        bool is_size = code->high.form != DW_FORM_addr && !is_address_index(code->high.form);
        visit(context, start, is_size ? start + end : end);
    }
    return true;
}
