/* Saves into the build-id store the binaries that a report would not find by their path. */
#pragma once

#include "sampler/target/space/module.h"

/* Does nothing while `path`, as we see it, is the module's file. Returns whether the matter is
 * settled, so that there is no need to ask again. `process` may be NULL. */
bool preserve_module(struct module_cache *cache, struct module *module, const char *path,
                     const struct target *process);
