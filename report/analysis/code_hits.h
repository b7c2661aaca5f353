/* Samples by instruction, gathered into the stretches of code that hold them. */
#pragma once

#include "report/analysis/line_hits.h"

#include <regex.h>

struct instruction_hit {
    uint64_t address, hits;
    uint32_t location;
};

/* A function that was not inlined, or one part of it if the compiler split it. */
struct code_hits {
    uint32_t module, function;
    uint64_t start, end;                        /* both 0 when unknown */
    uint64_t hits;                              /* samples with any of its instructions */
    ARRAY(struct instruction_hit) instructions; /* by address */
};

struct code_list {
    struct code_hits *items; /* hottest first */
    size_t count, capacity;
};

/* With `focus`, the code of the functions that match it, even if it has no hits of its own. */
void code_list_init(struct code_list *list, const struct profile *profile,
                    const struct hit_options *options, const regex_t *focus);
void code_list_deinit(struct code_list *list);
