/* Samples by function. */
#pragma once

#include "report/model/profile.h"

struct function_cost {
    uint32_t function;
    uint64_t self, total; /* a recursive function counts once in a sample */
    uint64_t self_running, total_running;
    const char *syscall; /* that of one of its own blocked samples, or NULL */
};

/* One for each of the profile's functions, by index. The caller frees it. */
struct function_cost *function_costs(const struct profile *profile);
/* For qsort: the highest first. */
int function_cost_compare_self(const void *left, const void *right);
int function_cost_compare_total(const void *left, const void *right);
