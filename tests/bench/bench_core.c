/* The stacks of 1,000 threads from a core, beside eu-stack, and the cost of a core's size. */
#include "tests/support/bench.h"
#include "tests/support/cores.h"

#include <signal.h>

enum { THREADS = 1000, REPEATS = 5, PEER_REPEATS = 3 };

/* Each run has an empty store. */
#define COLD "export HOME=$(mktemp -dp \"$PWD\"); unset XDG_CACHE_HOME DEBUGINFOD_URLS;"

static void a_thousand_threads(void **state)
{
    char *program = fixture_build("waits.c", "gcc -O2 -g");
    char *core =
        core_at_end(start_hung("%s %s %d", program, (const char *)*state, THREADS), SIGABRT);
    struct run ours = bench_median(REPEATS, COLD "psample --dump --core %s", core);
    struct run json = bench_median(REPEATS, COLD "psample --dump --json --core %s", core);
    struct run elfutils =
        bench_median(PEER_REPEATS, COLD "eu-stack -i -s --core %s -e %s", core, program);

    assert_matches(ours.out,
                   "^1000 threads waiting: (.*\n)+ +doze at .*parts.h:[0-9]+ \\(inlined\\)");
    assert_int_equal(count_occurrences(json.out, "\"doze\""), THREADS);
    assert_int_equal(count_occurrences(elfutils.out, " doze\n"), THREADS);

    bench_figure("psample --dump --core, 1,000 threads", seconds(ours.elapsed), "s");
    bench_figure("psample --dump --json --core", seconds(json.elapsed), "s");
    bench_figure("eu-stack -i -s --core", seconds(elfutils.elapsed), "s");
    bench_at_least("--dump --core against eu-stack",
                   seconds(elfutils.elapsed) / seconds(ours.elapsed), 10, "x faster");
}

static void a_sparse_core(UNUSED void **state)
{
    char *core =
        core_at_end(start_hung("%s mutex-normal", fixture_build("waits.c", "gcc -O2 -g")), SIGABRT);
    core_add_hole(core, UINT64_C(50) << 30);
    struct run run = bench_median(REPEATS, COLD "psample --dump --core %s", core);
    assert_matches(run.out, "^Deadlock: 2 threads");
    bench_at_most("a sparse core of 50 GB", seconds(run.elapsed), 1, "s");
    bench_at_most("its peak memory", (double)run.peak_memory / 1e6, 100, "MB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_CASE("1,000 threads, 20 frames deep", a_thousand_threads, "sleepers-deep"),
        TEST_CASE("1,000 threads, 5 frames deep", a_thousand_threads, "sleepers"),
        TEST(a_sparse_core)};
    return RUN_TESTS(tests);
}
