/* Rules from .eh_frame and .debug_frame, by libdw. */
#pragma once

#include "resolve/image/image.h"
#include "sampler/arch/rule.h"

/* A zeroed one opens each table when it is first needed. */
struct dwarf_rules {
    Dwarf_CFI *eh_frame, *debug_frame;
    Dwarf *dwarf;
    struct image *debug_file; /* only if .debug_frame is there */
    bool opened_eh_frame, opened_debug_frame;
};

void dwarf_rules_deinit(struct dwarf_rules *rules);

/* The rule's expressions last as long as `rules`. */
bool dwarf_rules_from_eh_frame(struct dwarf_rules *rules, struct image *image, uint64_t address,
                               struct rule *rule);
bool dwarf_rules_from_debug_frame(struct dwarf_rules *rules, struct image *image, uint64_t address,
                                  struct rule *rule);

/* Where the function starts, for an address that has a rule. */
bool dwarf_rules_function_start(struct dwarf_rules *rules, struct image *image, uint64_t address,
                                uint64_t *start);
