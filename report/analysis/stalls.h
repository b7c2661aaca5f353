/* The moments when a thread stayed in one call, or one wait, far longer than is usual for that
 * function and thread. Needs the profile's timeline. */
#pragma once

#include "report/analysis/locks.h"

struct stall {
    int64_t start, end;
    /* What it did for most of that time, with its thread; and the call that it stayed in. */
    struct profile_activity activity;
    uint32_t function;
    /* -ln of the chance that samples stay so long there by accident. The ranking goes by it. */
    double surprise;
    int64_t usual; /* the median stay there; 0 if that is long too, so the place itself is rare */
    bool waits_for_cpu;
    bool may_be_idle; /* it is where the thread waits most, which may be for work */

    /* The rest is for a blocked activity. */
    enum wait_kind kind;
    uint32_t lock;             /* in profile.locks, or PROFILE_NONE */
    const char *object, *type; /* may be NULL */
    lock_parties holders;      /* of a lock. Their amounts are parts of this stall */
};

struct stalls {
    ARRAY(struct stall) list; /* the worst first, and those that may be idle last */
    struct interner names;
};

void stalls_init(struct stalls *stalls, const struct profile *profile);
void stalls_deinit(struct stalls *stalls);
/* False for an input that has no times, such as folded stacks. */
bool stalls_can_be_seen(const struct profile *profile);
