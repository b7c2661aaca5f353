/* Walks through one function's instructions. */
#pragma once

#include "sampler/engine/trace/function/catalog.h"

enum { SWEEP_HISTORY = 6 };

struct sweep {
    struct code_file *file;
    uint64_t start, end, next;
    const uint8_t *code; /* at start */
    struct instruction recent[SWEEP_HISTORY];
    size_t recent_count;
};

/* False if the file has no code there. */
bool sweep_begin(struct sweep *sweep, struct code_file *file, uint64_t start, uint64_t end);
/* The same for the function around an address, from its symbol or its unwind rules. */
bool sweep_begin_around(struct sweep *sweep, struct code_file *file, uint64_t address);
/* NULL at the end. */
const struct instruction *sweep_next(struct sweep *sweep);

/* Each is about the instruction that was returned last. */
bool sweep_can_probe(const struct sweep *sweep);
/* For an indirect jump: whether it stays in the function. */
bool sweep_is_switch(const struct sweep *sweep);
/* NULL if it cannot be probed. Valid until the next site is added. */
struct probe_site *sweep_add_site(const struct sweep *sweep, unsigned role);

static inline bool sweep_covers(const struct sweep *sweep, uint64_t address)
{
    return address >= sweep->start && address < sweep->end;
}
