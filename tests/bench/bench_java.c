/* A dump of 200 Java threads beside jstack, and the cost and accuracy of a profile at 1 kHz. */
#include "tests/support/bench.h"
#include "tests/support/java.h"

enum { THREADS = 200, REPEATS = 7, ROUNDS = 3000, PAIRS = 5 };

static const struct java java = {"", ""};

static void two_hundred_threads(UNUSED void **state)
{
    pid_t pid = java_start_hangs(java, "many,sleep")->pid;
    const char *const commands[] = {test_format("psample --dump -p %d", pid),
                                    test_format("jstack %d", pid)};
    struct run runs[2];
    bench_in_turn(REPEATS, 2, commands, runs);
    assert_matches(runs[0].out, "Hangs.leaf at Hangs.java:[0-9]+");
    require(java_assert_like_jstack(report_dump(pid), runs[1].out) > THREADS);
    assert_contains(run_shell("psample --dump -v -p %d", pid).err, "no pause");

    bench_figure("psample --dump, 200 Java threads", seconds(runs[0].elapsed), "s");
    bench_figure("jstack", seconds(runs[1].elapsed), "s");
    bench_at_least("--dump against jstack", seconds(runs[1].elapsed) / seconds(runs[0].elapsed), 2,
                   "x faster");
}

static void a_busy_job(UNUSED void **state)
{
    struct child *job = java_start_work(java, "shares");
    int64_t alone = INT64_MAX, sampled = INT64_MAX;
    double gap = 0;
    java_measure_shares(job, ROUNDS, 0);
    for (int i = 0; i < PAIRS; i++) {
        struct java_shares without = java_measure_shares(job, ROUNDS, 0);
        struct java_shares with = java_measure_shares(job, ROUNDS, 1000);
        alone = without.elapsed < alone ? without.elapsed : alone;
        sampled = with.elapsed < sampled ? with.elapsed : sampled;
        gap = java_largest_gap(&with) > gap ? java_largest_gap(&with) : gap;
    }
    bench_at_most("a Java job at 1 kHz", 100 * (seconds(sampled) / seconds(alone) - 1), 5,
                  "% slower");
    bench_at_most("its shares against its own clock, at worst", gap, 3, "points");
}

int main(void)
{
    const struct CMUnitTest tests[] = {HANG_TEST(two_hundred_threads), HANG_TEST(a_busy_job)};
    return RUN_TESTS(tests);
}
