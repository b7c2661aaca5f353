#include "format/pace.h"

#include "base/clock.h"

#include <sys/param.h>

#define SHORTEST_BREAK (250 * NS_PER_MS)

bool gap_is_break(int64_t gap, int64_t spacing)
{
    return gap > SHORTEST_BREAK && (gap - SHORTEST_BREAK) / 3 > spacing;
}

/* The shorter of the last two, since either may hold a break. */
static int64_t usual_spacing(const struct pace *pace)
{
    const int64_t *begun = pace->begun;
    return MAX(pace->interval, begun[2] ? MIN(begun[0] - begun[1], begun[1] - begun[2]) : 0);
}

struct pace_break pace_add_round(struct pace *pace, int64_t time)
{
    int64_t gap = pace->begun[0] ? time - pace->begun[0] : 0;
    *pace = (struct pace){pace->interval, {time, pace->begun[0], pace->begun[1]}};
    return (struct pace_break){time, gap_is_break(gap, usual_spacing(pace)) ? gap : 0};
}

bool pace_is_current(const struct pace *pace, int64_t now)
{
    int64_t complete = pace->begun[1] ?: pace->begun[0];
    return !complete || !gap_is_break(now - complete, usual_spacing(pace));
}

int64_t break_since(struct pace_break pause, int64_t time)
{
    return time && time < pause.end ? MIN(pause.length, pause.end - time) : 0;
}
