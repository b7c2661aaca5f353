/* The stacks of 10,000 goroutines, 20 frames deep, beside Delve; and of ten times as many. */
#include "tests/support/bench.h"
#include "tests/support/go.h"

enum { REPEATS = 5 };

/* BENCH_GOROUTINES is for a quick check that the benchmark works. */
static size_t crowd_size(void)
{
    const char *given = getenv("BENCH_GOROUTINES");
    return given ? strtoul(given, NULL, 10) : 10000;
}

/* Delve needs the debug information, which psample does not read. */
static struct child *start_crowd(size_t count)
{
    return start_hung("%s crowd %zu", go_build_cases(""), count);
}

static struct run dump(const struct child *target, size_t count)
{
    struct run run = bench_median(REPEATS, "psample --dump -p %d", target->pid);
    assert_lacks(run.out, "Not seen in process");
    char *plain = run_ok("psample --dump -p %d | tr -d ,", target->pid);
    assert_matches(plain, test_format("^%zu goroutines waiting:", count));
    assert_int_equal(count_occurrences(run.out, "main.descend at goroutines.go:"), 20);
    return run;
}

static void a_crowd_of_goroutines(UNUSED void **state)
{
    size_t count = crowd_size();
    struct child *target = start_crowd(count);
    struct run ours = dump(target, count);
    struct run json = bench_median(REPEATS, "psample --dump --json -p %d", target->pid);
    write_text("commands", "goroutines -t\nquit\n");
    struct run delve = bench_median(3,
                                    "echo n | HOME=$PWD dlv attach %d --check-go-version=false "
                                    "--allow-non-terminal-interactive --init commands",
                                    target->pid);
    assert_int_equal(count_occurrences(json.out, "\"main.descend\""), 20 * count);
    assert_true(count_occurrences(delve.out, " in main.descend") >= 8 * count);
    child_kill(target);
    struct run larger = dump(start_crowd(10 * count), 10 * count);

    bench_figure(test_format("psample --dump, %zu goroutines", count), seconds(ours.elapsed), "s");
    bench_figure("psample --dump --json", seconds(json.elapsed), "s");
    bench_figure("Delve, goroutines -t", seconds(delve.elapsed), "s");
    bench_at_least("--dump against Delve", seconds(delve.elapsed) / seconds(ours.elapsed), 20,
                   "x faster");
    bench_figure("psample --dump, ten times as many", seconds(larger.elapsed), "s");
    bench_at_most("the cost of ten times as many", seconds(larger.elapsed) / seconds(ours.elapsed),
                  10, "x");
}

int main(void)
{
    const struct CMUnitTest tests[] = {HANG_TEST(a_crowd_of_goroutines)};
    return RUN_TESTS(tests);
}
