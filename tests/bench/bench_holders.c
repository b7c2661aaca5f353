/* What inferring a holder costs among 1,000 Rust threads, and what it costs where none is needed.
 */
#include "tests/support/bench.h"
#include "tests/support/hang_report.h"

enum { REPEATS = 3, WAITERS = 500 };

static struct run dump(const char *mode)
{
    const char *program =
        fixture_build("../corpus/ownerless.rs", "rustc --edition 2021 -O -C strip=symbols");
    return bench_median(REPEATS, "psample --dump --json -p %d",
                        start_hung("%s %s", program, mode)->pid);
}

static void half_wait_for_one_mutex(UNUSED void **state)
{
    struct run run = dump("throng");
    json_object *report = report_parse(run.out);
    assert_waits(report, "waiter", "mutex", "holder");
    assert_int_equal(json_object_get_int(report_value(
                         json_object_array_get_idx(report_value(report, "roots"), 0), "behind")),
                     WAITERS);
    bench_at_most("--dump, 500 of 1,000 threads behind a Rust mutex", seconds(run.elapsed), 2, "s");
    bench_figure("its processor time", seconds(run.cpu), "s");
}

static void none_waits(UNUSED void **state)
{
    struct run run = dump("idle-throng");
    assert_verdict(report_parse(run.out), "idle");
    bench_figure("--dump, 1,000 idle Rust threads", seconds(run.elapsed), "s");
    bench_figure("its processor time", seconds(run.cpu), "s");
}

int main(void)
{
    const struct CMUnitTest tests[] = {HANG_TEST(half_wait_for_one_mutex), HANG_TEST(none_waits)};
    return RUN_TESTS(tests);
}
