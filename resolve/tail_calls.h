/* A function that ends by jumping to another leaves no frame. The call that led to it, and the tail
 * calls that the DWARF lists, can show that it must have been there. */
#pragma once

#include "resolve/resolver.h"

enum { TAIL_CHAIN_LIMIT = 16 };

struct code_place {
    struct resolved_module *module;
    uint64_t address;
};

struct tail_call_query {
    struct code_place call;   /* the call instruction in a frame */
    struct code_place callee; /* anywhere in the function of the next frame in */
    /* The one module of the process that exports a function of this name, or NULL. */
    struct resolved_module *(*find_exporter)(void *context, const char *name);
    void *context;
};

/* Gives the jumps that were surely taken between the two, outermost first, and returns their count.
 * It stops where there is more than one way on. */
size_t find_tail_calls(const struct tail_call_query *query,
                       struct code_place chain[TAIL_CHAIN_LIMIT]);

/* A quick test for most calls. False for a call whose target is not fixed. Sets *target to 0 for a
 * call through the GOT. */
bool module_fixed_call(struct resolved_module *module, uint64_t address, uint64_t *target);
/* It needs only the binary, and no debug file. */
bool module_exports(struct resolved_module *module, const char *name);
