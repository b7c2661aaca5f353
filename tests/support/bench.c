#include "tests/support/bench.h"

#include "base/array.h"
#include "tests/support/children.h"

static int by_elapsed(const void *a, const void *b)
{
    return COMPARE(((const struct run *)a)->elapsed, ((const struct run *)b)->elapsed);
}

void bench_in_turn(int repeats, size_t count, const char *const *commands, struct run *medians)
{
    size_t rounds = (size_t)repeats;
    struct run *runs = test_own(mem_zalloc(rounds * count, sizeof *runs));
    for (size_t round = 0; round < rounds; round++) {
        for (size_t i = 0; i < count; i++) {
            struct run run = runs[i * rounds + round] = run_shell("%s", commands[i]);
            if (run.status != 0)
                test_fail("exit status %d from: %s\n%s", run.status, commands[i], run.err);
        }
    }
    for (size_t i = 0; i < count; i++) {
        qsort(runs + i * rounds, rounds, sizeof *runs, by_elapsed);
        medians[i] = runs[i * rounds + rounds / 2];
    }
}

struct run bench_median(int repeats, const char *format, ...)
{
    const char *command = TEST_FORMAT_ARGUMENTS(format);
    struct run median;
    bench_in_turn(repeats, 1, &command, &median);
    return median;
}

void bench_figure(const char *what, double value, const char *unit)
{
    print_message("  %-58s %12.3f %s\n", what, value, unit);
}

void bench_at_most(const char *what, double value, double goal, const char *unit)
{
    bench_figure(
        what, value,
        test_format("%s (goal: at most %g) %s", unit, goal, value <= goal ? "met" : "MISSED"));
}

void bench_at_least(const char *what, double value, double goal, const char *unit)
{
    bench_figure(
        what, value,
        test_format("%s (goal: at least %g) %s", unit, goal, value >= goal ? "met" : "MISSED"));
}
