/* The steps of the hang analysis, shared among its files only. */
#pragma once

#include "base/clock.h"
#include "report/analysis/hang.h"

/* A wait counts as stuck once it has lasted this long, or for most of a shorter look. */
#define STUCK_AFTER (900 * NS_PER_MS)

/* How far a wait ties a thread's fate to that of its holder. */
enum bond {
    BOND_NONE,
    BOND_PASSIVE, /* it may only be waiting for work: blocked if the holder is hung */
    BOND_JOIN,    /* it shares the verdict of the thread that it joins */
    BOND_WEAK,    /* blocked, unless the holder is at work, and is a target or has not taken long */
    BOND_STRONG,  /* blocked */
};

/* By thread. */
struct tie {
    enum bond bond;
    bool is_target;
    bool proven; /* the recorder proved that it can never go on */
};

/* Links threads to their holders, and settles their verdicts, roots and cycles. */
void hang_follow_chains(struct hang *hang, const struct profile *profile, struct tie *ties);
