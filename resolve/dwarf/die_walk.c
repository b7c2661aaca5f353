#include "resolve/dwarf/die_walk.h"

#include "resolve/dwarf/internal.h"

/* Compilers count their abbreviations from 1. A higher code is read anew for each DIE. */
enum { KEPT_CODE_LIMIT = 1 << 16 };
/* libdw finds each attribute of an abbreviation by reading all before it. */
enum { ATTRIBUTE_LIMIT = 64 };
enum { VARIABLE_SIZE = -1 };

/* A run of values of fixed sizes, and then one that has to be read. */
struct die_step {
    uint32_t fixed_size;
    unsigned form; /* 0 after the last run */
    bool is_sibling;
};

void die_walk_init(struct die_walk *walk, struct cursor section, Dwarf_Die *root)
{
    *walk = (struct die_walk){.handle = root->cu};
    dwarf_cu_info(root->cu, &walk->version, NULL, NULL, NULL, NULL, &walk->address_size, NULL);
    struct cursor start = cursor_from(section, dwarf_dieoffset(root) - dwarf_cuoffset(root));
    struct cursor after = start;
    read_unit_contents(&after, &walk->offset_size);
    walk->unit = cursor_take(&start, after.failed ? UINT64_MAX : start.left - after.left);
    walk->rest = cursor_from(walk->unit, dwarf_cuoffset(root));
}

void die_walk_deinit(struct die_walk *walk)
{
    ARRAY_DEINIT(&walk->shapes);
    ARRAY_DEINIT(&walk->steps);
}

static int size_of_form(const struct die_walk *walk, uint64_t form)
{
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_flag:
    case DW_FORM_data1:
    case DW_FORM_ref1:
    case DW_FORM_addrx1:
    case DW_FORM_strx1:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_addrx2:
    case DW_FORM_strx2:
        return 2;
    case DW_FORM_addrx3:
    case DW_FORM_strx3:
        return 3;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_addrx4:
    case DW_FORM_strx4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sup8:
    case DW_FORM_ref_sig8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_addr:
        return walk->address_size;
    case DW_FORM_ref_addr:
        return walk->version == 2 ? walk->address_size : walk->offset_size;
    case DW_FORM_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_line_strp:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return walk->offset_size;
    default:
        return VARIABLE_SIZE;
    }
}

static void skip_value(struct die_walk *walk, uint64_t form)
{
    struct cursor *rest = &walk->rest;
    if (form == DW_FORM_indirect)
        form = cursor_uleb(rest);
    switch (form) {
    case DW_FORM_string:
        cursor_string(rest);
        break;
    case DW_FORM_block:
    case DW_FORM_exprloc:
        cursor_take(rest, cursor_uleb(rest));
        break;
    case DW_FORM_block1:
    case DW_FORM_block2:
    case DW_FORM_block4:
        cursor_take(rest, cursor_unsigned(rest, form == DW_FORM_block1   ? 1
                                                : form == DW_FORM_block2 ? 2
                                                                         : 4));
        break;
    case DW_FORM_sdata:
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_addrx:
    case DW_FORM_strx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        while (cursor_byte(rest) & 0x80) /* a constant may have more than 64 bits */
            continue;
        break;
    default: /* an unknown form fails, by its size */
        cursor_take(rest, (uint64_t)size_of_form(walk, form));
    }
}

/* Its tag is 0 if the abbreviation cannot be read. */
static struct die_shape read_shape(struct die_walk *walk, Dwarf_Die die)
{
    struct die_shape shape = {dwarf_tag(&die), .first_step = (uint32_t)walk->steps.count};
    if (shape.tag == DW_TAG_invalid)
        return shape;
    shape.has_children = dwarf_haschildren(&die) > 0;
    struct die_step step = {0};
    unsigned name, form;
    for (size_t i = 0; dwarf_getabbrevattr(die.abbrev, i, &name, &form, NULL) == 0; i++) {
        if (!form || i == ATTRIBUTE_LIMIT)
            return (struct die_shape){0};
        shape.has_addresses |= name == DW_AT_low_pc || name == DW_AT_ranges;
        step.is_sibling =
            name == DW_AT_sibling && form >= DW_FORM_ref1 && form <= DW_FORM_ref_udata;
        if (!step.is_sibling && size_of_form(walk, form) != VARIABLE_SIZE) {
            step.fixed_size += (uint32_t)size_of_form(walk, form);
            continue;
        }
        step.form = form;
        ARRAY_PUSH(&walk->steps, step);
        step = (struct die_step){0};
    }
    ARRAY_PUSH(&walk->steps, step);
    return shape;
}

bool die_walk_next(struct die_walk *walk, struct walked_die *walked)
{
    struct cursor *rest = &walk->rest;
    if (!rest->left)
        return false;
    *walked = (struct walked_die){.die = {.addr = (void *)rest->next, .cu = walk->handle}};
    uint64_t code = cursor_uleb(rest);
    if (!code)
        return !rest->failed;
    size_t slot = code < KEPT_CODE_LIMIT ? code : 0;
    ARRAY_EXTEND_TO(&walk->shapes, slot + 1);
    if (!slot || !walk->shapes.items[slot].tag)
        walk->shapes.items[slot] = read_shape(walk, walked->die);
    walked->shape = walk->shapes.items[slot];
    if (!walked->shape.tag) {
        cursor_fail(rest);
        return false;
    }
    for (const struct die_step *step = &walk->steps.items[walked->shape.first_step];; step++) {
        cursor_take(rest, step->fixed_size);
        if (!step->form)
            break;
        if (!step->is_sibling)
            skip_value(walk, step->form);
        else if (step->form == DW_FORM_ref_udata)
            walked->sibling = cursor_uleb(rest);
        else
            walked->sibling = cursor_unsigned(rest, (size_t)size_of_form(walk, step->form));
    }
    if (!slot)
        walk->steps.count = walked->shape.first_step;
    return !rest->failed;
}

/* False if the DIE does not say where its children end. */
static bool jump_to_sibling(struct die_walk *walk, const struct walked_die *walked)
{
    size_t position = walk->unit.left - walk->rest.left;
    if (walked->sibling) /* one that leads back is too far */
        cursor_take(&walk->rest, walked->sibling - position);
    return walked->sibling;
}

void die_walk_skip_children(struct die_walk *walk, const struct walked_die *parent)
{
    struct walked_die child;
    for (size_t depth = parent->shape.has_children && !jump_to_sibling(walk, parent);
         depth && die_walk_next(walk, &child);) {
        if (!child.shape.tag)
            depth--;
        else if (child.shape.has_children && !jump_to_sibling(walk, &child))
            depth++;
    }
}
