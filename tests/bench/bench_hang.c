/* The stacks of 1,000 threads with lines and inlined frames, beside eu-stack and gdb. */
#include "tests/support/bench.h"
#include "tests/support/hang_report.h"

enum { THREADS = 1000, REPEATS = 5, PEER_REPEATS = 3 };

static struct child *start_sleepers(const char *mode)
{
    return start_hung("%s %s %d", fixture_build("waits.c", "gcc -O2 -g"), mode, THREADS);
}

struct depth {
    const char *mode;
    double goal;
};

static void a_thousand_threads(void **state)
{
    const struct depth *depth = *state;
    pid_t pid = start_sleepers(depth->mode)->pid;
    /* psample goes first, since the others leave sleepers in restart_syscall. Each of its runs has
     * an empty store. */
    const char *cold =
        "export HOME=$(mktemp -dp \"$PWD\"); unset XDG_CACHE_HOME PSAMPLE_STORE DEBUGINFOD_URLS;";
    struct run ours = bench_median(REPEATS, "%s psample --dump -p %d", cold, pid);
    struct run json = bench_median(REPEATS, "%s psample --dump --json -p %d", cold, pid);
    struct run elfutils = bench_median(PEER_REPEATS, "%s eu-stack -i -s -p %d", cold, pid);
    struct run gdb = bench_median(1, "%s gdb -q -batch -p %d -ex 'thread apply all bt'", cold, pid);

    assert_matches(ours.out, "^1000 threads idle: (.*\n)+ +doze at .*parts.h:[0-9]+ \\(inlined\\)");
    assert_int_equal(count_occurrences(json.out, "\"doze\""), THREADS);
    assert_int_equal(count_occurrences(elfutils.out, " doze\n"), THREADS);
    assert_int_equal(count_occurrences(gdb.out, " doze ("), THREADS);

    bench_figure("psample --dump, 1,000 threads", seconds(ours.elapsed), "s");
    bench_figure("psample --dump --json", seconds(json.elapsed), "s");
    bench_figure("eu-stack -i -s", seconds(elfutils.elapsed), "s");
    bench_figure("gdb, thread apply all bt", seconds(gdb.elapsed), "s");
    bench_at_least("--dump against eu-stack -i -s",
                   seconds(elfutils.elapsed) / seconds(ours.elapsed), depth->goal, "x faster");
    bench_figure("--dump against gdb", seconds(gdb.elapsed) / seconds(ours.elapsed), "x faster");
}

static void watching_for_a_hang(UNUSED void **state)
{
    struct run run =
        bench_median(1, "psample --until-hang 30 -d 10 -p %d", start_sleepers("sleepers")->pid);
    bench_at_most("--until-hang on 1,000 sleeping threads",
                  100 * seconds(run.cpu) / seconds(run.elapsed), 3, "% of a core");
}

int main(void)
{
    static const struct depth deep = {"sleepers-deep", 50}, shallow = {"sleepers", 15};
    const struct CMUnitTest tests[] = {
        TEST_CASE("1,000 threads, 20 frames deep", a_thousand_threads, &deep),
        TEST_CASE("1,000 threads, 5 frames deep", a_thousand_threads, &shallow),
        TEST(watching_for_a_hang)};
    return RUN_TESTS(tests);
}
