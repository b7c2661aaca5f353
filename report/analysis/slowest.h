/* The few longest syscalls or function calls. A zeroed one is empty. */
#pragma once

#include "report/analysis/lifetimes.h"

enum { SLOWEST_COUNT = 10 };

struct slow_call {
    int64_t time, duration;
    uint32_t recording, stack;
    struct lifetime thread;
    const char *name, *arguments, *result; /* the last two are NULL for a function */
    const char *mark;                      /* a constant such as "unfinished", or NULL */
};

struct slowest {
    struct slow_call calls[SLOWEST_COUNT]; /* longest first; of equal ones, the earliest */
    size_t count;
};

void slowest_deinit(struct slowest *slowest);
/* Copies the name, arguments and result of a call that it keeps. */
void slowest_offer(struct slowest *slowest, const struct slow_call *call);
