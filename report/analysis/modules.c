#include "report/analysis/modules.h"

/* The last stack that credited a module, plus one. */
struct credit {
    uint32_t total, unnamed;
};

struct module_cost *module_costs(const struct profile *profile)
{
    struct module_cost *costs = mem_zalloc(profile->modules.count + 1, sizeof *costs);
    for (uint32_t i = 0; i < profile->modules.count; i++)
        costs[i].module = i;
    CLEANUP_FREE uint64_t *counts = mem_zalloc(profile->stacks.count + 1, sizeof *counts);
    ARRAY_FOR_EACH(bucket, &profile->buckets)
        counts[bucket->activity.stack] += bucket->count;

    CLEANUP_FREE struct credit *credits = mem_zalloc(profile->modules.count + 1, sizeof *credits);
    for (uint32_t stack = 0; stack < profile->stacks.count; stack++) {
        for (uint32_t depth = 0; depth < profile->stacks.items[stack].frame_count; depth++) {
            const struct profile_function *function =
                profile_function_of(profile, profile_stack_frame(profile, stack, depth));
            struct module_cost *cost = &costs[function->module];
            struct credit *credit = &credits[function->module];
            cost->used = true;
            cost->self += depth == 0 ? counts[stack] : 0;
            cost->total += credit->total == stack + 1 ? 0 : counts[stack];
            credit->total = stack + 1;
            if (!function->named && credit->unnamed != stack + 1) {
                cost->unnamed += counts[stack];
                credit->unnamed = stack + 1;
            }
        }
    }
    return costs;
}
