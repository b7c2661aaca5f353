/* Whether the rounds keep coming. A sample holds only until the latest round, so time in which
 * psample was suspended or throttled is no evidence that a thread stayed put. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct pace {
    int64_t interval;
    int64_t begun[3]; /* the latest round first, in Unix time; 0 for none */
};

/* Returns the length of the break in the rounds that this one ends, or 0. */
int64_t pace_add_round(struct pace *pace, int64_t time);

/* Whether the latest complete round is a recent one. */
bool pace_is_current(const struct pace *pace, int64_t now);
