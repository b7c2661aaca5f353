/* How functions differ between two profiles. They match by name. */
#pragma once

#include "report/model/profile.h"

/* Seconds say what got slower only if both sides cover the same thing. Otherwise shares do. */
enum comparison_basis {
    COMPARE_WHOLE_RUNS,  /* seconds: on both sides, the program was recorded until it ended */
    COMPARE_SAME_LENGTH, /* seconds: both are about equally long */
    COMPARE_UNLIKE,      /* shares: neither of those */
    COMPARE_UNTIMED,     /* shares: a side does not say how long a sample stands for */
};

struct comparison_side {
    int64_t length; /* of its recordings, added up; 0 when unknown */
    double seconds; /* of its samples, in all threads. A function's are its share of these */
};

struct comparison {
    enum comparison_basis basis;
    struct comparison_side base, now;
};

struct comparison comparison_of(const struct profile *profile, const struct profile *base);

static inline bool comparison_is_by_seconds(const struct comparison *comparison)
{
    return comparison->basis == COMPARE_WHOLE_RUNS || comparison->basis == COMPARE_SAME_LENGTH;
}

struct function_change {
    const char *name;
    double base_self, self, base_total, total; /* shares of each profile's samples, from 0 to 1 */
    /* In seconds or as a share, as the comparison is. Exactly 0 when within sampling noise. */
    double self_change, total_change;
    double self_looks, total_looks; /* its independent samples, on both sides together */
    bool base_idle, idle;           /* it is where threads wait throughout, while others work */
};

/* The greatest self_change first, but idle functions after the others that changed.
 * Release with ARRAY_DEINIT. */
typedef ARRAY(struct function_change) function_changes;

/* as_called is as in function_costs_as_called. */
void function_changes_find(function_changes *changes, const struct profile *profile,
                           const struct profile *base, bool as_called);
/* For qsort: the same by total_change. */
int function_change_compare_total(const void *left, const void *right);

/* Its time only follows the length of the run, and so explains nothing. */
static inline bool function_change_is_idle(const struct function_change *change)
{
    return change->base_idle && change->idle;
}
