/* How the shares of functions differ between two profiles. Functions match by name. */
#pragma once

#include "report/model/profile.h"

/* Shares of each profile's samples, from 0 to 1. */
struct function_change {
    const char *name;
    double base_self, self, base_total, total;
};

/* The greatest change of self share first. Release with ARRAY_DEINIT. */
typedef ARRAY(struct function_change) function_changes;

/* as_called is as in function_costs_as_called. */
void function_changes_find(function_changes *changes, const struct profile *profile,
                           const struct profile *base, bool as_called);
/* For qsort: the greatest change of total share first. */
int function_change_compare_total(const void *left, const void *right);
