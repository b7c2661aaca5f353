/* Pictures and exports of a million samples from 1,000 threads, and the page in a browser. */
#include "base/array.h"
#include "tests/support/bench.h"
#include "tests/support/browser.h"
#include "tests/support/scripted.h"

#include <sys/stat.h>

/* Until the page has been painted again. */
static void time_in_page(struct browser *browser, const char *what, int64_t start, double goal)
{
    browser_evaluate(browser,
                     "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))");
    bench_at_most(what, seconds(clock_monotonic() - start), goal, "s");
}

static void a_million_samples(UNUSED void **state)
{
    scripted_crowd("crowd.smp", 1000, 1000, 1);
    const char *formats[] = {"folded", "flamegraph", "pprof", "callgrind", "speedscope", "html"};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct run run =
            bench_median(1, "psample-report --no-debuginfod --format %s -o crowd.%s crowd.smp",
                         formats[i], formats[i]);
        struct stat output;
        require(stat(test_format("crowd.%s", formats[i]), &output) == 0);
        bench_figure(test_format("%s: time", formats[i]), seconds(run.elapsed), "s");
        bench_figure(test_format("%s: size", formats[i]), (double)output.st_size / 1e6, "MB");
    }

    write_text("blank.html", "");
    struct browser *browser = browser_open("blank.html");
    int64_t start = clock_monotonic();
    browser_load(browser, "crowd.html");
    time_in_page(browser, "page: open", start, 3);
    assert_string_equal(browser_text(browser, "#total"), "1,000,000");
    start = clock_monotonic();
    browser_drag(browser, browser_point(browser, "#threads", 0.3, 10),
                 browser_point(browser, "#threads", 0.9, 10));
    time_in_page(browser, "page: select a range", start, 0.5);
    assert_string_not_equal(browser_text(browser, "#total"), "1,000,000");
    start = clock_monotonic();
    browser_click(browser, "#invert");
    time_in_page(browser, "page: invert", start, 0.5);
    start = clock_monotonic();
    browser_type(browser, "#search", "step_1");
    time_in_page(browser, "page: search", start, 0.5);
    browser_close(browser);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(a_million_samples)};
    return RUN_TESTS(tests);
}
