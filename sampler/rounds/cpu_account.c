#include "sampler/rounds/cpu_account.h"

#include "base/clock.h"
#include "base/random.h"

#include <sys/param.h>

#define RECENT (200 * NS_PER_MS)
/* Keeps the wait for its first CPU from saying much about a young thread. */
#define ASSUMED_RUN NS_PER_MS
/* The scheduler charges a thread that is on a CPU at least this often. */
#define LONGEST_TICK (12 * NS_PER_MS)
enum { MOST_ROUNDS_CARRIED = 16 };

static void add_recent(struct cpu_account *account, const struct run_mark *times)
{
    account->recent_run += (double)times->run_time;
    account->recent_wait += (double)times->wait_time;
    double excess = (account->recent_run + account->recent_wait) / RECENT;
    if (excess > 1) {
        account->recent_run /= excess;
        account->recent_wait /= excess;
    }
}

/* The random start keeps the rounding of many threads from adding up. */
void cpu_account_init(struct cpu_account *account, const struct run_mark *mark, int64_t now,
                      int64_t interval, uint64_t seed)
{
    int64_t phase = (int64_t)random_below(&seed, (uint64_t)interval);
    *account = (struct cpu_account){.seen = *mark,
                                    .changed_at = now,
                                    .read_at = now,
                                    .unsampled = phase,
                                    .fraction = (double)phase / (double)interval};
    add_recent(account, mark);
}

struct run_mark cpu_account_update(struct cpu_account *account, const struct run_mark *mark,
                                   int64_t now)
{
    const struct run_mark *seen = &account->seen;
    struct run_mark added = {0};
    if (mark->run_time >= seen->run_time && mark->wait_time >= seen->wait_time)
        added = (struct run_mark){.run_time = mark->run_time - seen->run_time,
                                  .wait_time = mark->wait_time - seen->wait_time,
                                  .run_count = mark->run_count - seen->run_count};
    /* What stands in for schedstat can stay the same for a thread that has a CPU. */
    if (mark->run_time != seen->run_time || mark->run_count != seen->run_count ||
        mark->source != RUN_MARK_SCHEDSTAT)
        account->changed_at = now;
    account->read_at = now;
    account->seen = *mark;
    account->unsampled += (int64_t)added.run_time;
    add_recent(account, &added);
    return added;
}

static double share_on_cpu(const struct cpu_account *account)
{
    double run = account->recent_run + ASSUMED_RUN;
    return run / (run + account->recent_wait);
}

bool cpu_account_mostly_waits(const struct cpu_account *account)
{
    return share_on_cpu(account) < 0.5;
}

/* Looks find a thread running more or less often than it is, by chance. So it gets the CPU time
 * that it is owed, or its usual share if that is more. */
static uint32_t estimate_on_cpu(struct cpu_account *account, const struct cpu_claim *claim)
{
    uint32_t owed = (uint32_t)MIN(MAX(account->unsampled / claim->interval, 0), claim->count);
    bool is_starved =
        !claim->ticks_may_end && account->read_at - account->changed_at > LONGEST_TICK;
    if (claim->is_traced || is_starved)
        return owed;
    account->fraction += MAX(claim->count * share_on_cpu(account) - owed, 0);
    uint32_t more = MIN((uint32_t)account->fraction, claim->count - owed);
    account->fraction -= more;
    return owed + more;
}

uint32_t cpu_account_divide(struct cpu_account *account, const struct cpu_claim *claim)
{
    uint32_t on_cpu = 0;
    if (claim->evidence == CPU_UNSEEN)
        on_cpu = estimate_on_cpu(account, claim);
    else if (claim->evidence == CPU_SEEN_ON)
        on_cpu = MIN(claim->count, claim->round_count);
    int64_t limit = MOST_ROUNDS_CARRIED * MAX(claim->round_count * claim->interval, LONGEST_TICK);
    account->unsampled = MAX(MIN(account->unsampled - on_cpu * claim->interval, limit), -limit);
    /* A visit has dealt out all of a long round. Were those that waited paid for it later, the one
     * that had the CPU could not make up for that in time. */
    if (claim->evidence != CPU_UNSEEN && claim->round_count > 1 &&
        claim->round_count * claim->interval > LONGEST_TICK)
        account->unsampled = (int64_t)(account->fraction * (double)claim->interval);
    return claim->count - on_cpu;
}
