/* Benchmarks are cmocka programs too. They fail on a wrong result, and only report a slow one. */
#pragma once

#include "tests/support/test.h"

/* The run with the median elapsed time. The command must exit with 0. */
PRINTF_LIKE(2) struct run bench_median(int repeats, const char *format, ...);
/* The same for several commands, which take turns, so that a change in the machine's speed meets
 * them all. */
void bench_in_turn(int repeats, size_t count, const char *const *commands, struct run *medians);

void bench_figure(const char *what, double value, const char *unit);
void bench_at_most(const char *what, double value, double goal, const char *unit);
void bench_at_least(const char *what, double value, double goal, const char *unit);

static inline double seconds(int64_t nanoseconds)
{
    return (double)nanoseconds / (double)NS_PER_SECOND;
}
