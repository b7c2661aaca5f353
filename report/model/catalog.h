/* Interns a profile's functions, locations and stacks. */
#pragma once

#include "report/model/profile.h"

/* Start with: struct frame_catalog catalog = {.profile = profile}; */
struct frame_catalog {
    struct profile *profile;
    struct interner module_keys, function_keys, location_keys, stack_keys;
};

/* A frame before it is interned. */
struct named_frame {
    const char *function; /* NULL to name it by its module and function_address */
    uint64_t function_address;
    bool unnamed; /* `function` is itself such a name */
    bool library;
    const char *file, *declaration_file;
    uint32_t line, declaration_line;
};

void catalog_release(struct frame_catalog *catalog);

/* The module with this build-id or, without one, with this path, size and time. */
uint32_t catalog_module(struct frame_catalog *catalog, enum module_kind kind, const char *path,
                        const char *build_id, uint64_t size, int64_t time);
uint32_t catalog_function(struct frame_catalog *catalog, uint32_t module,
                          const struct named_frame *frame);

/* `variant` tells apart different code at one address, as a JIT compiler makes. */
uint32_t catalog_find_location(const struct frame_catalog *catalog, uint32_t module,
                               uint64_t address, uint64_t variant);
/* The frames, innermost first, are used only if the location is new. */
uint32_t catalog_location(struct frame_catalog *catalog, uint32_t module, uint64_t address,
                          uint64_t variant, const struct named_frame *frames, size_t frame_count);
/* A location that is no code and has only this name. */
uint32_t catalog_marker(struct frame_catalog *catalog, const char *name);

typedef ARRAY(struct stack_entry) stack_entries;

/* Adds to the entries the marker of a stack that is not whole. */
uint32_t catalog_stack(struct frame_catalog *catalog, stack_entries *entries, enum stack_end end);
