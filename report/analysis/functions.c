#include "report/analysis/functions.h"

struct stack_cost {
    uint64_t count, running;
};

struct function_cost *function_costs(const struct profile *profile)
{
    struct function_cost *costs = mem_zalloc(profile->functions.count + 1, sizeof *costs);
    for (uint32_t i = 0; i < profile->functions.count; i++)
        costs[i].function = i;
    CLEANUP_FREE struct stack_cost *stacks = mem_zalloc(profile->stacks.count + 1, sizeof *stacks);
    ARRAY_FOR_EACH(bucket, &profile->buckets) {
        const struct profile_activity *activity = &bucket->activity;
        uint64_t running = activity_is_running(activity) ? bucket->count : 0;
        stacks[activity->stack].count += bucket->count;
        stacks[activity->stack].running += running;
        struct function_cost *leaf =
            &costs[profile_stack_frame(profile, activity->stack, 0)->function];
        leaf->self += bucket->count;
        leaf->self_running += running;
        if (!running && !leaf->syscall)
            leaf->syscall = activity->syscall;
    }
    /* By function: the last stack that credited it, plus one. */
    CLEANUP_FREE uint32_t *credited = mem_zalloc(profile->functions.count + 1, sizeof *credited);
    for (uint32_t stack = 0; stack < profile->stacks.count; stack++) {
        for (uint32_t depth = 0; depth < profile->stacks.items[stack].frame_count; depth++) {
            uint32_t function = profile_stack_frame(profile, stack, depth)->function;
            if (credited[function] == stack + 1)
                continue;
            credited[function] = stack + 1;
            costs[function].total += stacks[stack].count;
            costs[function].total_running += stacks[stack].running;
        }
    }
    return costs;
}

int function_cost_compare_self(const void *left_pointer, const void *right_pointer)
{
    const struct function_cost *left = left_pointer, *right = right_pointer;
    return left->self != right->self ? COMPARE(right->self, left->self)
                                     : COMPARE(left->function, right->function);
}

int function_cost_compare_total(const void *left_pointer, const void *right_pointer)
{
    const struct function_cost *left = left_pointer, *right = right_pointer;
    return left->total != right->total ? COMPARE(right->total, left->total)
                                       : function_cost_compare_self(left, right);
}
