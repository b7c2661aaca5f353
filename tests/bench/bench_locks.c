/* What it costs to record locks, and how near the answer comes to the program's own figures. */
#include "tests/support/bench.h"
#include "tests/support/target.h"

#include <stdlib.h>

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

/* psample has no way to leave locks out, so perf says how much of its time they take. The kernel's
 * part counts for the function that made the call. */
static void share_of_cost(void **state)
{
    struct child *target = child_start(
        "%s %s 60000", fixture_build("contended.c", "gcc -O2 -g -pthread"), (char *)*state);
    child_expect(target, "ready");
    run_ok("perf record -N -q -e cpu-clock -F 5000 --call-graph dwarf -o perf.data -- "
           "psample -q --no-store -d %dms -o run.smp -p %d",
           length_ms(), target->pid);
    child_kill(target);
    const char *folded = run_ok(
        "perf script -i perf.data --no-inline | psample-report --format folded - | tee all.folded");
    const char *ours = run_ok("grep -E 'contention_|lock_copies_|thread_clock_rearm' all.folded");
    bench_at_most(test_format("locks' share of psample's CPU time, holder %s", (char *)*state),
                  100.0 * (double)folded_count(ours, "") / (double)folded_count(folded, ""), 10,
                  "%");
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
        TEST_CASE("cost, a holder that computes", share_of_cost, "computes"),
        TEST_CASE("cost, a holder that sleeps", share_of_cost, "sleeps"),
        TEST_CASE("accuracy, a holder that computes", accuracy, "computes"),
        TEST_CASE("accuracy, a holder that sleeps", accuracy, "sleeps"),
    };
    return RUN_TESTS(tests);
}
