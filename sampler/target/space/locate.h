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

/* What follows is for a target's open_module. */
struct module_search {
    struct module_cache *cache;
    const struct target *process, *ancestor;
    const struct mapping *mapping;
    struct bytes build_id;
    uint64_t bias;
    bool found_other_format;   /* the mapped file is at hand, but is not ELF */
    bool met_remote, met_hung; /* file systems on the ways that were tried */
};

/* Whatever image is at that place. */
struct module *locate_open(struct module_search *search, struct file_place place);
/* Tries the mapping's path under each root that may have it. */
struct module *locate_by_path(struct module_search *search);

/* Each takes a reference, or NULL, and either sets the bias and returns it, or releases it. They
 * are for the mapped file, one that was so a moment ago, and one that has yet to be shown to be it.
 */
struct module *locate_with_bias(struct module_search *search, struct module *module);
struct module *locate_if_still_mapped(struct module_search *search, struct module *module);
struct module *locate_if_mapped(struct module_search *search, struct module *module);
