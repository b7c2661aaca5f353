#include "sampler/record/pace.h"

#include "format/wait_rules.h"

#include <sys/param.h>

/* The shorter of the last two, since either may hold a break. */
static int64_t usual_spacing(const struct pace *pace)
{
    const int64_t *begun = pace->begun;
    return MAX(pace->interval, begun[2] ? MIN(begun[0] - begun[1], begun[1] - begun[2]) : 0);
}

int64_t pace_add_round(struct pace *pace, int64_t time)
{
    int64_t gap = pace->begun[0] ? time - pace->begun[0] : 0;
    *pace = (struct pace){pace->interval, {time, pace->begun[0], pace->begun[1]}};
    return rounds_broke_off(gap, usual_spacing(pace)) ? gap : 0;
}

bool pace_is_current(const struct pace *pace, int64_t now)
{
    int64_t complete = pace->begun[1] ?: pace->begun[0];
    return !complete || !rounds_broke_off(now - complete, usual_spacing(pace));
}
