/* Samples by module. */
#pragma once

#include "report/model/profile.h"

struct module_cost {
    uint32_t module;
    uint64_t self, total; /* samples whose innermost frame, or any frame, is in it */
    uint64_t unnamed;     /* samples with a frame in it that has no name */
    bool used;            /* some stack has a frame in it, counted or not */
};

/* One for each of the profile's modules, by index. The caller frees it. */
struct module_cost *module_costs(const struct profile *profile);
