/* The threads of one recording as a trace sees them: a thread is the same across exec, and an id
 * that is used again after an exit is another. A zeroed one is empty. */
#pragma once

#include "report/model/profile.h"

struct lifetime {
    pid_t pid, tid, parent;          /* parent is 0 when unknown */
    const char *name, *process_name; /* the latest; "" when unknown */
    uint32_t host;
};

struct lifetimes {
    ARRAY(struct lifetime) all; /* in order of first use */
    struct interner tids;
    ARRAY(uint32_t) current; /* by tids; PROFILE_NONE after an exit */
};

/* Leaves it empty. */
void lifetimes_deinit(struct lifetimes *lifetimes);

/* The index of the lifetime that a thread of the profile is in now. */
uint32_t lifetimes_use(struct lifetimes *lifetimes, const struct profile *profile, uint32_t index);
/* Follows exits and new names. The thread is the record's, or PROFILE_NONE. */
void lifetimes_observe(struct lifetimes *lifetimes, const struct profile *profile,
                       const struct record *record, uint32_t thread);
