/* One pass over a unit's DIEs, which indexes its functions and their inlined copies. */
#include "resolve/dwarf/die_walk.h"
#include "resolve/dwarf/internal.h"

enum { NO_SCOPE = 0 };
enum { ATTRIBUTE_GNU_DISCRIMINATOR = 0x2136 };

struct scope_reader {
    struct unit *unit;
    struct code_attributes code;
    struct scope scope; /* being read */
    bool has_code;
};

static uint32_t small_number(Dwarf_Attribute *attribute)
{
    Dwarf_Word value;
    return dwarf_formudata(attribute, &value) == 0 && value <= UINT32_MAX ? (uint32_t)value : 0;
}

static int take_attribute(Dwarf_Attribute *attribute, void *context)
{
    struct scope_reader *reader = context;
    switch (attribute->code) {
    case DW_AT_low_pc:
        reader->code.low = *attribute;
        break;
    case DW_AT_high_pc:
        reader->code.high = *attribute;
        break;
    case DW_AT_ranges:
        reader->code.ranges = *attribute;
        break;
    case DW_AT_call_file:
        reader->scope.call_file = small_number(attribute);
        break;
    case DW_AT_call_line:
        reader->scope.call_line = small_number(attribute);
        break;
    case DW_AT_call_column:
        reader->scope.call_column = small_number(attribute);
        break;
    case ATTRIBUTE_GNU_DISCRIMINATOR:
        reader->scope.call_discriminator = small_number(attribute);
        break;
    }
    return DWARF_CB_OK;
}

static void add_range(void *context, uint64_t start, uint64_t end)
{
    struct scope_reader *reader = context;
    if (start >= end || (!reader->scope.caller && !debug_info_is_code(reader->unit->owner, start)))
        return;
    if (!reader->has_code)
        reader->scope.entry = start;
    reader->has_code = true;
    range_index_add(&reader->unit->scope_ranges, start, end, (uint32_t)reader->unit->scopes.count);
}

/* Returns 1 + the index of the new scope, or NO_SCOPE for a function with no code. */
static uint32_t add_scope(struct scope_reader *reader, Dwarf_Die *die, uint32_t caller)
{
    struct unit *unit = reader->unit;
    reader->scope = (struct scope){.die = die->addr, .caller = caller, .call_file = UINT32_MAX};
    reader->scope.depth = caller ? unit->scopes.items[caller - 1].depth + 1 : 0;
    reader->code = (struct code_attributes){0};
    reader->has_code = false;
    dwarf_getattrs(die, take_attribute, reader, 0);
    if (!for_each_code_range(&reader->unit->addresses, &reader->code, add_range, reader))
        debug_info_bad_range_list(unit->owner);
    if (!reader->has_code && !caller)
        return NO_SCOPE;
    ARRAY_PUSH(&unit->scopes, reader->scope);
    return (uint32_t)unit->scopes.count;
}

/* gcc puts the code of a local class, such as a lambda, inside that class; rustc does so with any
 * method. */
static bool may_hold_code(int tag, bool is_c)
{
    switch (tag) {
    case DW_TAG_subprogram:
    case DW_TAG_inlined_subroutine:
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
    case DW_TAG_namespace:
    case DW_TAG_module:
        return true;
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_interface_type:
    case DW_TAG_enumeration_type:
        return !is_c;
    default:
        return false;
    }
}

static bool walk_tree(struct scope_reader *reader, Dwarf_Die *root)
{
    bool is_c = language_is_c(dwarf_srclang(root));
    CLEANUP_ARRAY ARRAY(uint32_t) around = {0}; /* the scope at each level of the tree */
    CLEANUP(die_walk_deinit) struct die_walk walk;
    struct walked_die walked;
    die_walk_init(&walk, reader->unit->addresses.info, root);
    if (die_walk_next(&walk, &walked) && walked.shape.has_children)
        ARRAY_PUSH(&around, NO_SCOPE);
    while (around.count && die_walk_next(&walk, &walked)) {
        int tag = walked.shape.tag;
        uint32_t scope = around.items[around.count - 1];
        if (tag == DW_TAG_subprogram)
            scope =
                walked.shape.has_addresses ? add_scope(reader, &walked.die, NO_SCOPE) : NO_SCOPE;
        else if (tag == DW_TAG_inlined_subroutine && scope)
            scope = add_scope(reader, &walked.die, scope);
        if (tag == DW_TAG_subprogram && !scope)
            ARRAY_PUSH(&reader->unit->codeless, walked.die.addr);
        if (!tag)
            around.count--;
        else if (walked.shape.has_children && may_hold_code(tag, is_c))
            ARRAY_PUSH(&around, scope);
        else if (walked.shape.has_children)
            die_walk_skip_children(&walk, &walked);
    }
    return !walk.rest.failed;
}

static void unit_read_scopes(struct unit *unit)
{
    struct scope_reader reader = {.unit = unit};
    unit->addresses = address_context_of(unit->owner, unit->file, &unit->die);
    unit->scopes_read = true;
    unit->tree = unit->die;
    unit_open_split(unit, &unit->addresses);
    if (unit->split)
        unit->owner->list_entries_left += unit->addresses.info.left;
    if (!walk_tree(&reader, &unit->tree))
        debug_info_damaged(unit->owner, "a unit");
    ARRAY_TRIM(&unit->scopes);
    ARRAY_TRIM(&unit->codeless);
    ARRAY_TRIM(&unit->scope_ranges.ranges);
    range_index_sort(&unit->scope_ranges);
}

struct scope *unit_find_scope(struct unit *unit, uint64_t address)
{
    if (!unit->scopes_read)
        unit_read_scopes(unit);
    struct scope *deepest = NULL;
    uint64_t start = 0;
    for (const struct indexed_range *range = range_index_seek(&unit->scope_ranges, address); range;
         range = range_index_next(&unit->scope_ranges, range, address)) {
        struct scope *scope = &unit->scopes.items[range->value];
        /* Among aliases, addr2line names the last. */
        if (!deepest || scope->depth > deepest->depth ||
            (scope->depth == deepest->depth && range->start == start)) {
            deepest = scope;
            start = range->start;
        }
    }
    return deepest;
}
