/* The controls, with the mouse. */
#include "tests/support/page/checks.h"
#include "tests/support/scripted.h"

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

static void use_inverted_zoom(struct browser *browser)
{
    load_shop(browser, "");
    browser_click_at(browser, on_flame(browser, 0.1, 5));
    assert_shows(TOOLTIP, "");
    assert_contains(tooltip_at(browser, on_flame(browser, 0.1, 6)), "mix|");
    browser_evaluate(browser, "document.querySelector('#invert').focus()");
    browser_press(browser, "Enter");
    assert_shows(TOOLTIP, "");
    assert_contains(tooltip_at(browser, on_flame(browser, 0.5, 0)), "all under crunch|60 samples");
    assert_contains(tooltip_at(browser, on_flame(browser, 0.9, 1)), "crunch|20 samples");
    browser_click(browser, "#invert");
    assert_contains(tooltip_at(browser, on_flame(browser, 0.9, 5)), "crunch|60 samples");

    browser_click(browser, "#unzoom");
    browser_click(browser, "#invert");
    browser_click_at(browser, on_flame(browser, 0.1, 1));
    browser_click(browser, "#invert");
    assert_contains(tooltip_at(browser, on_flame(browser, 0.5, 0)),
                    "all that ends in mix|40 samples");
    browser_click(browser, "#unzoom");
    assert_contains(tooltip_at(browser, on_flame(browser, 0.6, 0)), "all|100 samples");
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

void check_controls(struct browser *browser)
{
    load_shop(browser, "");
    assert_shows("#title", "shop (pid 11)");
    assert_shows("#total, #running", "100\n93.0%");
    assert_shows("#inspected", "mix");
    assert_contains(browser_text(browser, "#functions tr"), "10.0%|10.0%|10|10.0%|descend|");
    use_flame_graph(browser);
    use_filters(browser);
    use_inverted_zoom(browser);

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
    browser_set_scheme(browser, "light");
}

void check_thread_search(struct browser *browser)
{
    static const char *const names[] = {"app", "app-worker", "logger"};
    struct scripted script = scripted_begin("app.smp", "app", NULL);
    scripted_function(&script, 1, "work", "app.c", 1);
    scripted_round(&script);
    for (int i = 0; i < 3; i++) {
        pid_t tid = i ? 10 * SCRIPTED_PID + i : SCRIPTED_PID;
        scripted_thread(&script, tid, names[i]);
        scripted_sample(&script, tid, 'R', STACK(1));
    }
    scripted_end(&script);
    run_ok(REPORT "-o app.html app.smp");
    browser_load(browser, "app.html");
    static const char *const cases[][2] = {
        {"app", "app 100"},  {"100", "app 100"},      {"app 100", "app 100"},
        {"ap", "2 threads"}, {"^log", "logger 1002"}, {"process 100", "3 threads"},
        {"nobody", ""},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        browser_type(browser, "#thread-search", cases[i][0]);
        assert_shows("#chips button", cases[i][1]);
    }
}

/* How far across the timeline the tick with this label is, in percent. */
static char *place_of_tick(struct browser *browser, const char *axis, const char *label)
{
    return browser_evaluate(
        browser,
        "Math.round(100 * ([...document.querySelectorAll('#%s .tick')].find((tick) =>"
        " tick.textContent === '%s').offsetLeft - %d) / "
        "(document.querySelector('#overview').clientWidth - %d))",
        axis, label, LABEL_WIDTH, LABEL_WIDTH);
}

void check_axes(struct browser *browser)
{
    load_shop(browser, "");
    assert_int_equal(width_of(browser, "#range-axis"), 0);
    assert_string_equal(place_of_tick(browser, "overview-axis", "400 ms"), "40");
    browser_drag(browser, on_timeline(browser, 0.3, 10), on_timeline(browser, 0.5, 10));
    assert_string_equal(place_of_tick(browser, "overview-axis", "400 ms"), "40");
    assert_in_range(atoi(place_of_tick(browser, "range-axis", "450 ms")), 74, 76);
}

void check_small_windows(struct browser *browser)
{
    load_shop(browser, "");
    int beside_inspector = width_of(browser, "#flame");
    browser_click(browser, "#close-inspector");
    assert_true(width_of(browser, "#flame") > beside_inspector + 380);
    assert_contains(tooltip_at(browser, on_flame(browser, 0.99, 0)), "all|");

    for (int width = 1024; width >= 520; width -= 504) {
        browser_resize(browser, width, 700);
        load_shop(browser, "");
        assert_true(width_of(browser, "#functions td.name") >= 220);
        assert_gives("document.documentElement.scrollWidth <= innerWidth", "true");
        assert_int_equal(width_of(browser, "#inspector"), 0);
        browser_click(browser, "#functions tbody tr");
        assert_true(width_of(browser, "#inspector") > 0);
        browser_click(browser, "#close-inspector");
        browser_click_at(browser, on_flame(browser, 0.1, 5));
        assert_int_equal(width_of(browser, "#inspector"), 0);
        browser_click(browser, "#toggle-inspector");
        assert_shows("#inspector:not([hidden]) #inspected", "crunch");
    }
    browser_resize(browser, 1400, 1000);
}

void check_hostile_names(struct browser *browser)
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

void check_crowd(struct browser *browser)
{
    scripted_crowd("crowd.smp", 1000, 1000, 1);
    run_ok(REPORT "-o crowd.html crowd.smp && " REPORT "-o crowd.svg crowd.smp");
    browser_load(browser, "crowd.html");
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
}
