/* The perf engine beside perf record --call-graph dwarf, both at 1 kHz on a stack of 44 frames. */
#include "base/array.h"
#include "tests/support/bench.h"
#include "tests/support/perf.h"
#include "tests/support/soak.h"
#include "tests/support/target.h"

enum { REPEATS = 9 };

enum { ALONE, PERF, ROUNDS, EVENT, WAY_COUNT };

static const char *const recorders[WAY_COUNT] = {
    [ALONE] = "",
    [PERF] = "perf record -q -N -e cpu-clock -F 1000 --call-graph dwarf -o perf.data",
    [ROUNDS] = "psample -q --engine perf -F 1000 -o rounds.smp",
    [EVENT] = "psample -q -e cpu-clock -F 1000 -o event.smp",
};

static int compare_doubles(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

static double size_of(const char *path)
{
    return strtod(run_ok("wc -c <%s", path), NULL);
}

/* The target spins on the clock and adds up the gaps, which is far steadier than timing work. */
static void measure_slowdowns(double percent[WAY_COUNT])
{
    const char *target = fixture_build("workloads.c", "gcc -O2 -g");
    double lost[WAY_COUNT][REPEATS];
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        for (int way = 0; way < WAY_COUNT; way++) {
            const char *out = run_ok("%s %s gaps 2000", recorders[way], target);
            lost[way][repeat] = strtod(strstr(out, "lost ") + strlen("lost "), NULL) / 2e7;
        }
    }
    for (int way = 0; way < WAY_COUNT; way++) {
        qsort(lost[way], REPEATS, sizeof(double), compare_doubles);
        percent[way] = lost[way][REPEATS / 2];
    }
}

static void beside_perf_record(void **state UNUSED)
{
    test_needs_perf();
    double percent[WAY_COUNT];
    measure_slowdowns(percent);
    bench_figure("time lost by the target, alone", percent[ALONE], "%");
    bench_figure("time lost under perf record", percent[PERF], "%");
    bench_at_most("time lost under --engine perf", percent[ROUNDS], percent[PERF], "%");
    bench_at_most("time lost under -e cpu-clock", percent[EVENT], percent[PERF], "%");

    bench_at_most("size, --engine perf / perf", size_of("rounds.smp") / size_of("perf.data"), 0.125,
                  "x");
    bench_at_most("size, -e cpu-clock / perf", size_of("event.smp") / size_of("perf.data"), 0.125,
                  "x");

    struct run theirs = bench_median(1, "perf script --inline -i perf.data");
    struct run ours = bench_median(3, "psample-report --format folded rounds.smp");
    assert_contains(theirs.out, "(inlined)");
    assert_true(folded_count(ours.out, "sum_gaps;now_ns") * 2 > folded_count(ours.out, ""));
    bench_figure("perf script --inline", seconds(theirs.elapsed), "s");
    bench_at_most("folded with inlined frames / perf script --inline",
                  seconds(ours.elapsed) / seconds(theirs.elapsed), 1.0 / 3, "x");
}

static void memory_over_a_soak(void **state UNUSED)
{
    struct soak soak = soak_run("-F 500", 24);
    bench_figure("memory after 600 threads, processes and libraries", (double)soak.early.memory,
                 "KiB");
    bench_at_most("memory after 1,800", (double)soak.late.memory, (double)soak.early.memory * 1.1,
                  "KiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(beside_perf_record), TEST(memory_over_a_soak)};
    return RUN_TESTS(tests);
}
