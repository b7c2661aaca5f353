/* What it costs to record locks, and how near the answer comes to the program's own figures. */
#include "tests/support/bench.h"

#include <stdlib.h>

enum { REPEATS = 5 };

static int length_ms(void)
{
    return getenv("BENCH_TINY") ? 300 : 5000;
}

static double figure_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    require(found);
    return strtod(found + strlen(key), NULL);
}

/* Eight threads that do nothing but queue are the worst case. */
static void added_cost(void **state)
{
    struct child *target = child_start(
        "%s %s 600000", fixture_build("contended.c", "gcc -O2 -g -pthread"), (char *)*state);
    child_expect(target, "ready");
    static const char *const programs[] = {"psample", "psample-without-locks"};
    int64_t cpu[2] = {0};
    for (int turn = 0; turn < 2 * (getenv("BENCH_TINY") ? 1 : REPEATS); turn++) {
        struct run run = run_shell("%s -q --no-store -d %dms -o run.smp -p %d", programs[turn % 2],
                                   length_ms(), target->pid);
        assert_int_equal(run.status, 0);
        assert_int_equal(strstr(read_text("run.smp"), "#: lock_wait") == NULL, turn % 2);
        cpu[turn % 2] += run.cpu;
    }
    bench_at_most(test_format("locks add to psample's CPU time, holder %s", (char *)*state),
                  100 * (seconds(cpu[0]) / seconds(cpu[1]) - 1), 10, "%");
}

static void accuracy(void **state)
{
    const char *truth =
        run_ok("psample -q --no-store -o run.smp -- %s %s %d",
               fixture_build("contended.c", "gcc -O2 -g -pthread"), (char *)*state, length_ms());
    const char *json = run_ok("psample-report --format locks --json run.smp");
    assert_contains(json, "\"object\": \"index_lock\"");
    double waited = figure_after(json, "\"wait_seconds\": ");
    double unseen = figure_after(json, "\"no_holder_seconds\": ") +
                    figure_after(json, "\"no_stack_seconds\": ");
    bench_figure(
        test_format("waiting found, of what the program measured, holder %s", (char *)*state),
        100 * waited / figure_after(truth, "waited "), "%");
    bench_figure("of that, with its holder's stack", 100 * (1 - unseen / waited), "%");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_CASE("cost, a holder that computes", added_cost, "computes"),
        TEST_CASE("cost, a holder that sleeps", added_cost, "sleeps"),
        TEST_CASE("accuracy, a holder that computes", accuracy, "computes"),
        TEST_CASE("accuracy, a holder that sleeps", accuracy, "sleeps"),
    };
    return RUN_TESTS(tests);
}
