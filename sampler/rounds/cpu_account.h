/* How much of a running thread's samples was time on a CPU, and how much a wait for one.
 *
 * /proc calls both "running". A visit to the thread's CPU tells them apart. Otherwise the samples
 * are divided so that they add up to the scheduler's own totals for the thread. */
#pragma once

#include "sampler/target/snapshot.h"

enum cpu_evidence { CPU_UNSEEN, CPU_SEEN_ON, CPU_SEEN_WAITING };

struct cpu_account {
    struct run_mark seen;
    int64_t changed_at, read_at;    /* monotonic */
    int64_t unsampled;              /* CPU time that no sample stands for yet; may be negative */
    double recent_run, recent_wait; /* nanoseconds */
    double fraction;                /* of a sample on a CPU, carried over to the next */
};

/* What is being counted. */
struct cpu_claim {
    enum cpu_evidence evidence;
    uint32_t count;       /* intervals in all */
    uint32_t round_count; /* those that the evidence stands for */
    int64_t interval;
    bool is_traced;     /* it also counts as running while a tracer holds it */
    bool ticks_may_end; /* a CPU may go without ticks, and so without charging its thread */
};

void cpu_account_init(struct cpu_account *account, const struct run_mark *mark, int64_t now,
                      int64_t interval, uint64_t seed);
/* Returns what the marks have grown by since the last call. */
struct run_mark cpu_account_update(struct cpu_account *account, const struct run_mark *mark,
                                   int64_t now);
bool cpu_account_mostly_waits(const struct cpu_account *account);
/* Returns how many of the intervals the thread spent waiting. */
uint32_t cpu_account_divide(struct cpu_account *account, const struct cpu_claim *claim);
