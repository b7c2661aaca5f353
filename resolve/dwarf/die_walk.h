/* Steps through a unit's DIEs in the order of the file. Most are types, which are only passed over,
 * and libdw would take a lock and decode the abbreviation anew for each. */
#pragma once

#include "base/array.h"
#include "resolve/image/cursor.h"

#include <elfutils/libdw.h>

/* What all DIEs with one abbreviation have in common. */
struct die_shape {
    int tag; /* 0 until it is known */
    bool has_children;
    bool has_addresses; /* DW_AT_low_pc or DW_AT_ranges */
    uint32_t first_step;
};

struct walked_die {
    Dwarf_Die die;
    struct die_shape shape; /* its tag is 0 for the null entry that ends a list of children */
    uint64_t sibling;       /* an offset in the unit; 0 if the DIE does not say */
};

struct die_walk {
    Dwarf_CU *handle;
    struct cursor unit, rest; /* `rest` has failed once there was damage */
    Dwarf_Half version;
    uint8_t address_size, offset_size;
    ARRAY(struct die_shape) shapes; /* by abbreviation code */
    ARRAY(struct die_step) steps;
};

/* Starts at the root. `section` holds its unit. */
void die_walk_init(struct die_walk *walk, struct cursor section, Dwarf_Die *root);
void die_walk_deinit(struct die_walk *walk);
/* False at the end of the unit, and at damage. */
bool die_walk_next(struct die_walk *walk, struct walked_die *walked);
/* Passes over the children of the DIE that was just read. */
void die_walk_skip_children(struct die_walk *walk, const struct walked_die *parent);
