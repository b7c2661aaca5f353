#include "sampler/rounds/refusals.h"

#include "base/clock.h"

#define RETRIED_FOR (2 * NS_PER_SECOND)
enum { MOST_RETRIED = 16 };

void refusals_retry(struct targets *targets, int64_t now)
{
    size_t count = targets->unreadable.entries.count;
    if (count > targets->refusals_seen)
        targets->retry_until = now + RETRIED_FOR;
    targets->refusals_seen = count;
    if (now >= targets->retry_until)
        targets->refusals_settled = count;
    for (size_t i = count; i-- > targets->refusals_settled && count - i <= MOST_RETRIED;) {
        pid_t pid;
        struct target *handle = NULL;
        memcpy(&pid, targets->unreadable.entries.items[i].bytes, sizeof pid);
        if (!targets_process(targets, pid))
            error_destroy(live_target_open(pid, &handle));
        if (handle)
            targets_add_process(targets, handle, false);
    }
}
