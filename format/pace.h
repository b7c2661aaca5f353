/* Whether the rounds keep coming. A count that has not changed holds across a break in them, as
 * when psample was suspended or throttled. Finding a thread at one place again and again does not,
 * so such a wait, and the look that it is measured against, leave breaks out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct pace {
    int64_t interval;
    int64_t begun[3]; /* the latest round first, in Unix time; 0 for none */
};

struct pace_break {
    int64_t end, length;
};

/* Whether so long a gap is a break in what should come with that spacing. */
bool gap_is_break(int64_t gap, int64_t spacing);

/* Returns the break that this round ends, with a length of 0 for none. */
struct pace_break pace_add_round(struct pace *pace, int64_t time);

/* Whether the latest complete round is a recent one. */
bool pace_is_current(const struct pace *pace, int64_t now);

/* The part of the break that came after a time; none after 0, which stands for no time. */
int64_t break_since(struct pace_break pause, int64_t time);
