#include "report/analysis/changes.h"

#include "report/analysis/functions.h"

#include <math.h>

static void add_shares(function_changes *changes, struct interner *names,
                       const struct profile *profile, bool is_base, bool as_called)
{
    CLEANUP_FREE struct function_cost *costs =
        as_called ? function_costs_as_called(profile) : function_costs(profile);
    for (size_t i = 0; i < profile->functions.count; i++) {
        if (!costs[i].total)
            continue;
        const char *name = profile->functions.items[i].name;
        bool added;
        uint32_t id = intern(names, name, strlen(name), &added);
        if (added)
            ARRAY_PUSH(changes, (struct function_change){.name = name});
        struct function_change *change = &changes->items[id];
        *(is_base ? &change->base_self : &change->self) +=
            (double)costs[i].self / (double)profile->count;
        /* Two functions of one name can be in one stack, so their totals do not add up. */
        double *total = is_base ? &change->base_total : &change->total;
        double own_total = (double)costs[i].total / (double)profile->count;
        double self = is_base ? change->base_self : change->self;
        *total = own_total > *total ? own_total : *total;
        *total = self > *total ? self : *total;
    }
}

static int compare_self(const void *left_pointer, const void *right_pointer)
{
    const struct function_change *left = left_pointer, *right = right_pointer;
    int order = COMPARE(fabs(right->self - right->base_self), fabs(left->self - left->base_self));
    return order ? order : strcmp(left->name, right->name);
}

int function_change_compare_total(const void *left_pointer, const void *right_pointer)
{
    const struct function_change *left = left_pointer, *right = right_pointer;
    int order =
        COMPARE(fabs(right->total - right->base_total), fabs(left->total - left->base_total));
    return order ? order : compare_self(left, right);
}

void function_changes_find(function_changes *changes, const struct profile *profile,
                           const struct profile *base, bool as_called)
{
    CLEANUP(interner_deinit) struct interner names = {0};
    add_shares(changes, &names, profile, false, as_called);
    add_shares(changes, &names, base, true, as_called);
    ARRAY_SORT(changes, compare_self);
}
