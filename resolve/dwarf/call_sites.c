/* The tail calls that a function's DIE lists. */
#include "resolve/dwarf/internal.h"

enum { NESTING_LIMIT = 64 };

static bool has_flag(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    bool is_set;
    return dwarf_formflag(dwarf_attr(die, name, &attribute), &is_set) == 0 && is_set;
}

/* gcc gives the address after the jump, and clang that of the jump. */
static bool add_site(const struct unit *unit, Dwarf_Die *die, struct tail_call_sites *sites)
{
    struct tail_call_site site = {0};
    if (!has_flag(die, DW_AT_call_tail_call) && !has_flag(die, DW_AT_GNU_tail_call))
        return true;
    site.is_end = !die_address_attribute(&unit->addresses, die, DW_AT_call_pc, &site.address);
    if (site.is_end &&
        !die_address_attribute(&unit->addresses, die, DW_AT_call_return_pc, &site.address) &&
        !die_address_attribute(&unit->addresses, die, DW_AT_low_pc, &site.address))
        return false;
    ARRAY_PUSH(sites, site);
    return true;
}

static bool add_sites_below(const struct unit *unit, Dwarf_Die *function,
                            struct tail_call_sites *sites)
{
    Dwarf_Die path[NESTING_LIMIT];
    int status = dwarf_child(function, path);
    for (size_t depth = status == 0; depth && status >= 0;) {
        Dwarf_Die *die = &path[depth - 1];
        int tag = dwarf_tag(die);
        if ((tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) && !add_site(unit, die, sites))
            return false;
        bool is_block = tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine;
        if (is_block && depth == NESTING_LIMIT)
            return false;
        if (is_block && dwarf_child(die, &path[depth]) == 0) {
            depth++;
            continue;
        }
        while (depth && (status = dwarf_siblingof(&path[depth - 1], &path[depth - 1])) > 0)
            depth--;
    }
    return status >= 0;
}

bool debug_info_tail_calls(struct debug_info *info, uint64_t entry, struct tail_call_sites *sites)
{
    struct debug_frames found = debug_info_find(info, entry);
    const struct scope *scope =
        found.unit && found.entry == entry ? unit_find_scope(found.unit, entry) : NULL;
    if (!scope)
        return false;
    while (scope->caller)
        scope = &found.unit->scopes.items[scope->caller - 1];
    Dwarf_Die function = {.addr = scope->die, .cu = found.unit->tree.cu};
    bool lists_all = has_flag(&function, DW_AT_call_all_calls) ||
                     has_flag(&function, DW_AT_call_all_tail_calls) ||
                     has_flag(&function, DW_AT_GNU_all_call_sites) ||
                     has_flag(&function, DW_AT_GNU_all_tail_call_sites);
    return lists_all && add_sites_below(found.unit, &function, sites);
}
