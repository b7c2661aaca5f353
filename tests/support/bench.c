#include "tests/support/bench.h"

#include "base/array.h"
#include "tests/support/children.h"

static int by_elapsed(const void *a, const void *b)
{
    return COMPARE(((const struct run *)a)->elapsed, ((const struct run *)b)->elapsed);
}

struct run bench_median(int repeats, const char *format, ...)
{
    char *command = TEST_FORMAT_ARGUMENTS(format);
    struct run *runs = test_own(mem_zalloc((size_t)repeats, sizeof *runs));
    for (int i = 0; i < repeats; i++) {
        runs[i] = run_shell("%s", command);
        if (runs[i].status != 0)
            test_fail("exit status %d from: %s\n%s", runs[i].status, command, runs[i].err);
    }
    qsort(runs, (size_t)repeats, sizeof *runs, by_elapsed);
    return runs[repeats / 2];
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
