/* What is incomplete in a profile, and how to mend it. */
#pragma once

#include "report/model/profile.h"

struct shortfall {
    const char *topic;
    uint64_t count;
    char *text;         /* a sentence; not yet safe for a terminal */
    const char *advice; /* may be NULL */
    bool misleads;      /* a reader of any view should be told */
};

typedef ARRAY(struct shortfall) shortfall_list;

/* Appends them, the most telling first. */
void shortfalls_find(shortfall_list *shortfalls, const struct profile *profile);
void shortfalls_deinit(shortfall_list *shortfalls);
