/* Samples by function. */
#pragma once

#include "report/model/profile.h"

struct function_cost {
    uint32_t function;
    uint64_t self, total; /* a recursive function counts once in a sample */
    uint64_t self_running, total_running;
    uint64_t self_on_cpu, total_on_cpu;
    const char *syscall; /* that of one of its own blocked samples, or NULL */
};

/* One for each of the profile's functions, by index. The caller frees it. */
struct function_cost *function_costs(const struct profile *profile);
/* The same, with each blocked stack starting at blocking_call_depth. */
struct function_cost *function_costs_as_called(const struct profile *profile);
/* Of the library function that a blocked program called: pthread_cond_wait, not the futex helpers
 * inside it. 0 for a running sample, and for a stack that never leaves the library. */
uint32_t blocking_call_depth(const struct profile *profile,
                             const struct profile_activity *activity);
/* Such as _start and start_thread: every stack has some, so they tell nothing. */
bool function_is_startup_code(const char *name);
/* For qsort: the highest first. */
int function_cost_compare_self(const void *left, const void *right);
int function_cost_compare_total(const void *left, const void *right);
