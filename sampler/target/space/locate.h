/* Finds the very file that is behind a mapping. */
#pragma once

#include "sampler/target/space/module.h"

/* The process that made a mapping. */
struct mapper {
    enum machine machine;
    struct target *process;  /* NULL if it was gone too soon */
    struct target *ancestor; /* likely to have the same root; may be NULL */
};

/* A new reference, and its load bias. NULL for what is not ELF, and where no file can be shown to
 * be the mapped one. `build_id` may be empty. */
struct module *locate_module(struct module_cache *cache, const struct mapper *mapper,
                             const struct mapping *mapping, struct bytes build_id, uint64_t *bias);
