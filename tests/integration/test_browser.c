/* The HTML page and the SVG flame graph, used as a person would. */
#include "tests/support/browser.h"
#include "tests/support/scripted.h"

#include <math.h>

#define REPORT "psample-report --no-debuginfod "

enum { FLAME_ROW = 20, LABEL_WIDTH = 172, LANE_HEIGHT = 16 };

#define assert_shows(selector, expected) \
    assert_string_equal(browser_text(browser, selector), expected)

static char *tooltip_at(struct browser *browser, struct point point)
{
    browser_move(browser, point);
    return browser_text(browser, "#tooltip:not([hidden])");
}

static struct point on_flame(struct browser *browser, double across, int depth)
{
    return browser_point(browser, "#flame", across, (depth + 0.5) * FLAME_ROW);
}

/* A fraction of the way through the shown range. */
static struct point on_timeline(struct browser *browser, double part, double down)
{
    struct point left = browser_point(browser, "#threads", 0, down);
    double right = browser_point(browser, "#threads", 1, down).x;
    return (struct point){round(left.x + LABEL_WIDTH + (right - left.x - LABEL_WIDTH) * part),
                          left.y};
}

static void use_flame_graph(struct browser *browser)
{
    /* all, _start, two frames of libc, main, and then the heaviest on the left. */
    assert_contains(tooltip_at(browser, on_flame(browser, 0.1, 5)),
                    "crunch|60 samples · 60.0% of all");
    assert_contains(tooltip_at(browser, on_flame(browser, 0.65, 5)), "elsewhere|15 samples");
    browser_click_at(browser, on_flame(browser, 0.1, 5));
    assert_contains(tooltip_at(browser, on_flame(browser, 0.65, 6)), "mix|40 samples");
    assert_shows("#inspected", "crunch");
    assert_shows("#callers tr", "100.0%|main");
    assert_shows("#callees tr", "66.7%|mix");
    assert_matches(browser_text(browser, "#source .line"), "^20\\|[0-9]+\\| +SAMPLE\\(20, 11\\);");
    assert_matches(browser_text(browser, "#source .line"), "^40\\|[0-9]+\\| +mix\\(\\);");
    browser_click(browser, "#callees tr");
    assert_shows("#inspected", "mix");

    browser_click(browser, "#invert");
    assert_contains(tooltip_at(browser, on_flame(browser, 0.1, 1)), "mix|40 samples");
    assert_contains(tooltip_at(browser, on_flame(browser, 0.1, 2)), "crunch|40 samples");
    browser_type(browser, "#search", "^(mix|desc)");
    assert_shows("#matched", "50.0% matched");
    assert_shows("#functions td.name", "mix\ndescend");
    browser_press(browser, "Escape");
}

static void use_filters(struct browser *browser)
{
    browser_click(browser, "#state-blocked");
    assert_shows("#total", "7");
    assert_shows("#functions tbody tr:first-child td.name", "no_lines");
    browser_click(browser, "#state-running");
    assert_shows("#total", "93");
    browser_click(browser, "#state-all");

    assert_contains(tooltip_at(browser, on_timeline(browser, 0.5, 10)), "running|crunch|main");
    assert_contains(tooltip_at(browser, on_timeline(browser, 0.96, 30)),
                    "blocked in read|no_lines");
    browser_click_at(browser, browser_point(browser, "#threads", 0.02, 30));
    assert_shows("#chips button", "reader 12");
    assert_shows("#total", "7");
    browser_click(browser, "#chips button");

    browser_drag(browser, on_timeline(browser, 0.295, 10), on_timeline(browser, 0.495, 10));
    assert_shows("#total", "20");
    assert_contains(browser_text(browser, "#functions tr"),
                    "50.0%|100.0%|20|100.0%|crunch|self_recording");
    assert_contains(tooltip_at(browser, on_flame(browser, 0.1, 1)), "|10 samples");
    assert_matches(browser_text(browser, "#source .line"), "^10\\|[0-9]+\\| +SAMPLE\\(40, 11\\);");
    browser_press(browser, "Escape");
    assert_shows("#total", "100");
}

static void the_page_answers_to_its_controls(UNUSED void **state)
{
    scripted_self_recording("");
    run_ok(REPORT "-o page.html self.smp");
    struct browser *browser = browser_open("page.html");
    assert_shows("#title", "shop (pid 11)");
    assert_shows("#total, #running", "100\n93.0%");
    assert_shows("#inspected", "mix");
    assert_contains(browser_text(browser, "#functions tr"), "10.0%|10.0%|10|10.0%|descend|");
    use_flame_graph(browser);
    use_filters(browser);

    browser_click(browser, "#functions th.name");
    browser_click(browser, "#functions th.name");
    assert_shows("#functions tbody tr:first-child td.name", "odd_bytes");

    const char *flame_red =
        "document.querySelector('#flame').getContext('2d').getImageData(300, 2, 1, 1).data[0]";
    assert_true(atoi(browser_evaluate(browser, "%s", flame_red)) > 200);
    browser_set_scheme(browser, "dark");
    WAIT_UNTIL(atoi(browser_evaluate(browser, "%s", flame_red)) < 60);
    assert_string_equal(browser_evaluate(browser, "getComputedStyle(document.body).color"),
                        "rgb(233, 236, 242)");
    browser_close(browser);
}

static void write_trace(void)
{
    const int64_t start = SCRIPTED_START, tenth = NS_PER_SECOND / 10;
    struct scripted script = scripted_begin("trace.smp", "app", NULL);
    scripted_thread(&script, SCRIPTED_PID, "app");
    scripted_write(&script,
                   (struct record){RECORD_SYSCALL, .syscall = {.time = start + 4 * tenth,
                                                               .duration = 2 * tenth,
                                                               .pid = SCRIPTED_PID,
                                                               .tid = SCRIPTED_PID,
                                                               .name = "openat",
                                                               .arguments = "\"</script>\"",
                                                               .result = "-1 ENOENT",
                                                               .error = "ENOENT"}});
    scripted_write(
        &script,
        (struct record){RECORD_CALL, .call = {start + 2 * tenth, 5 * tenth, 5 * tenth, SCRIPTED_PID,
                                              SCRIPTED_PID, "load", 1, CALL_UNWOUND}});
    scripted_write(&script, (struct record){RECORD_SYSCALL, .syscall = {.time = start + 8 * tenth,
                                                                        .duration = tenth,
                                                                        .pid = SCRIPTED_PID,
                                                                        .tid = SCRIPTED_PID,
                                                                        .name = "write",
                                                                        .arguments = "1",
                                                                        .result = "5"}});
    scripted_write(&script,
                   (struct record){RECORD_CALL, .call = {start, 10 * tenth, 5 * tenth, SCRIPTED_PID,
                                                         SCRIPTED_PID, "serve", 0, CALL_RETURNED}});
    script.time = start + NS_PER_SECOND - SCRIPTED_INTERVAL;
    scripted_end(&script);
}

static void check_trace(struct browser *browser)
{
    write_trace();
    run_ok(REPORT "-o trace.html trace.smp");
    browser_load(browser, "trace.html");
    assert_contains(tooltip_at(browser, on_timeline(browser, 0.5, 10)), "serve|took 1.00 s");
    assert_contains(tooltip_at(browser, on_timeline(browser, 0.5, 10 + LANE_HEIGHT)),
                    "load [unwound]|took 500 ms");
    assert_contains(tooltip_at(browser, on_timeline(browser, 0.5, 10 + 2 * LANE_HEIGHT)),
                    "openat(\"</script>\") = -1 ENOENT|");
    assert_contains(tooltip_at(browser, on_timeline(browser, 0.85, 10 + LANE_HEIGHT)),
                    "write(1) = 5|");
    assert_shows("#spans tbody tr:nth-child(3)", "200 ms|200 ms|1|1|openat|syscall");
    browser_click(browser, "#spans tbody tr:nth-child(3)");
    assert_shows("#chips button", "350 ms to 650 ms\napp 100");
}

/* Threads 101 and 102 wait for each other, and the rest for 101. */
static void write_deadlock(void)
{
    static const pid_t cycle[] = {101, 102};
    struct scripted script = scripted_begin("deadlock.smp", "bank", NULL);
    scripted_function(&script, 1, "post", "bank.c", 41);
    scripted_function(&script, 2, "queue", "bank.c", 7);
    scripted_round(&script);
    for (pid_t tid = 101; tid <= 150; tid++) {
        scripted_thread(&script, tid, tid == 102 ? hostile_names[2] : "teller");
        scripted_sample(&script, tid, 'S', STACK(tid <= 102 ? 1 : 2));
        scripted_write(&script,
                       (struct record){RECORD_WAIT, .wait = {.time = script.time,
                                                             .since = script.time,
                                                             .pid = SCRIPTED_PID,
                                                             .tid = tid,
                                                             .kind = WAIT_MUTEX,
                                                             .address = tid == 101 ? 0xb0 : 0xa0,
                                                             .holders = {&cycle[tid == 101], 1}}});
    }
    scripted_write(&script,
                   (struct record){RECORD_DEADLOCK, .deadlock = {script.time, {cycle, 2}}});
    scripted_end(&script);
}

static void check_wait_graph(struct browser *browser)
{
    write_deadlock();
    run_ok(REPORT "-o deadlock.html deadlock.smp");
    browser_load(browser, "deadlock.html");
    assert_shows(".alarming #verdict-name", "deadlock");
    assert_shows("#inspected", "post");
    assert_shows(".wait-edge.cycle text", "mutex 0xb0\nmutex 0xa0");
    assert_shows(".wait-node.waiter text", "teller and 47 more\nqueue at bank.c:7");
    browser_click(browser, ".wait-node.waiter");
    assert_shows("#chips button", "48 threads");
    assert_shows("#total, #inspected", "48\nqueue");
}

static void check_hostile_names(struct browser *browser)
{
    size_t count = scripted_hostile();
    run_ok(REPORT "-o hostile.html hostile.smp && " REPORT "-o hostile.svg hostile.smp");
    browser_load(browser, "hostile.html");
    for (size_t i = 0; i < count; i++) {
        browser_click(browser, test_format("#functions tbody tr:nth-child(%zu)", i + 1));
        assert_shows("#inspected", browser_text(browser, "#functions .picked .name"));
    }
    for (size_t i = 0; i < 5; i++)
        assert_contains(browser_text(browser, "#functions .name"), hostile_names[i]);
    assert_string_equal(browser_evaluate(browser, "`${window.broken} ${document.images.length}`"),
                        "undefined 0");

    browser_load(browser, "hostile.svg");
    assert_shows("parsererror", "");
    for (size_t i = 0; i < 5; i++)
        assert_contains(browser_text(browser, "#frames title"), hostile_names[i]);
    assert_string_equal(browser_evaluate(browser, "`${window.broken}`"), "undefined");
}

static void check_flame_svg(struct browser *browser)
{
    scripted_self_recording("");
    run_ok(REPORT "-o flame.svg self.smp");
    browser_load(browser, "flame.svg");
    const char *crunch = "[data-place='0 60 5'] rect";
    browser_move(browser, browser_point(browser, crunch, 0.5, 8));
    assert_shows("#details", "crunch  60 samples, 60.0%; 100.0% running");
    browser_type(browser, "#search", "crunch|mix|descend");
    assert_shows("#matched", "70.0% matched");
    browser_click(browser, crunch);
    assert_string_equal(
        browser_evaluate(browser, "document.querySelector(\"%s\").getAttribute('width')", crunch),
        "1375");
    assert_shows("#frames g:not(.hidden):not(.outer) text", "crunch\nmix");
    browser_press(browser, "Escape");
    assert_shows("#frames .hidden, #frames .found", "");
}

/* They share one browser, which is slow to start. */
static void traces_waits_hostile_names_and_the_svg(UNUSED void **state)
{
    write_text("blank.html", "");
    struct browser *browser = browser_open("blank.html");
    check_trace(browser);
    check_wait_graph(browser);
    check_hostile_names(browser);
    check_flame_svg(browser);
    browser_close(browser);
}

static void a_million_samples_of_a_thousand_threads(UNUSED void **state)
{
    scripted_crowd("crowd.smp", 1000, 1000, 1);
    run_ok(REPORT "-o crowd.html crowd.smp && " REPORT "-o crowd.svg crowd.smp");
    struct browser *browser = browser_open("crowd.html");
    assert_shows("#thread-count, #total", "1,000\n1,000,000");
    browser_type(browser, "#thread-search", "worker-99\\d");
    assert_shows("#thread-count, #total", "10\n10,000");
    browser_press(browser, "Escape");
    browser_evaluate(browser, "document.querySelector('#threads-box').scrollTop = 1e6");
    browser_click_at(browser, browser_point(browser, "#threads-box", 0.02, 230));
    assert_shows("#thread-count, #total", "1\n1,000");
    assert_true(atoi(browser_evaluate(browser, "document.querySelectorAll('*').length")) < 3000);
    browser_load(browser, "crowd.svg");
    browser_type(browser, "#search", "step");
    assert_shows("#matched", "100.0% matched");
    browser_close(browser);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_page_answers_to_its_controls),
        TEST(traces_waits_hostile_names_and_the_svg),
        TEST(a_million_samples_of_a_thousand_threads),
    };
    return RUN_TESTS(tests);
}
