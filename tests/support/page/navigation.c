/* The keyboard, and the view in the address. */
#include "tests/support/page/checks.h"
#include "tests/support/scripted.h"

#define FOCUSED "(document.activeElement.id || document.activeElement.textContent)"

static void tab_to(struct browser *browser, const char *selector)
{
    for (int presses = 0;
         strcmp(browser_evaluate(browser, "document.activeElement.matches('%s')", selector),
                "true") != 0;
         presses++) {
        if (presses == 40)
            test_fail("Tab does not reach %s", selector);
        browser_press(browser, "Tab");
    }
}

static void key_timeline(struct browser *browser)
{
    tab_to(browser, "#threads");
    browser_press(browser, "ArrowDown End ArrowLeft ArrowLeft");
    assert_contains(browser_text(browser, TOOLTIP), "blocked in read|no_lines");
    browser_press(browser, "Enter");
    assert_shows("#chips button", "reader 12");
    browser_press(browser, "Enter Home ArrowRight Shift+ArrowRight Shift+ArrowRight Enter");
    assert_shows("#chips button", "20.0 ms to 60.0 ms");
    browser_press(browser, "Home =");
    assert_shows("#chips button", "20.0 ms to 40.0 ms");
    browser_press(browser, "- - - - - -");
    assert_shows("#chips button", "");
}

static void key_flame_graph(struct browser *browser)
{
    tab_to(browser, "#flame");
    browser_press(browser, "ArrowDown ArrowDown ArrowDown ArrowDown ArrowDown ArrowRight");
    assert_contains(browser_text(browser, TOOLTIP), "elsewhere|15 samples");
    browser_press(browser, "ArrowLeft Enter ArrowDown");
    assert_shows("#inspected", "crunch");
    assert_contains(browser_text(browser, TOOLTIP), "mix|40 samples");
    assert_true(width_of(browser, "#unzoom") > 0);
    browser_press(browser, "Escape");
    assert_int_equal(width_of(browser, "#unzoom"), 0);
}

static void key_tables(struct browser *browser)
{
    tab_to(browser, "#functions th.name");
    assert_shows(TOOLTIP, "");
    browser_press(browser, "Enter");
    assert_shows("#functions [aria-sort=ascending]", "Function");
    assert_gives(FOCUSED, "Function");
    tab_to(browser, "#functions tbody tr");
    browser_press(browser, "Tab Enter");
    assert_gives("document.activeElement.matches('tr.picked:nth-child(2)')", "true");
    tab_to(browser, "#callers tr");
    browser_press(browser, "Escape");
    assert_int_equal(width_of(browser, "#inspector"), 0);
    assert_gives(FOCUSED, "toggle-inspector");
}

static void leave_other_keys_alone(struct browser *browser)
{
    static const char *const selectors[] = {"#functions th", "#functions tbody tr", "#chips button",
                                            "#threads", "#flame"};
    load_shop(browser, "#threads=0");
    browser_evaluate(browser,
                     "addEventListener('keydown', (event) => { if (event.defaultPrevented)"
                     " document.title = `cancelled ${event.key}` }); document.title = 'none'");
    for (size_t i = 0; i < sizeof selectors / sizeof *selectors; i++) {
        browser_evaluate(browser, "document.querySelector('%s').focus()", selectors[i]);
        browser_press(browser, "Control+c PageDown Tab");
        assert_gives("document.title", "none");
        assert_gives(
            test_format("document.activeElement === document.querySelector('%s')", selectors[i]),
            "false");
    }
    browser_resize(browser, 1400, 500);
    load_shop(browser, "");
    browser_click(browser, "#functions th");
    browser_evaluate(browser, "scrollTo(0, 0)");
    browser_press(browser, "PageDown");
    WAIT_UNTIL(atoi(browser_evaluate(browser, "scrollY")) > 0);
    browser_resize(browser, 1400, 1000);
}

void check_keyboard(struct browser *browser)
{
    load_shop(browser, "");
    key_timeline(browser);
    key_flame_graph(browser);
    key_tables(browser);
    leave_other_keys_alone(browser);
}

/* All that a reader would notice to be lost. */
static char *describe_view(struct browser *browser)
{
    char *text = browser_text(
        browser, "#chips button, #total, #matched, [aria-pressed=true], [aria-sort], #inspected");
    char *boxes = browser_evaluate(
        browser, "[...document.querySelectorAll('input')].map((box) => box.value).join()");
    browser_move(browser, on_flame(browser, 0.5, 0));
    return test_format("%s\n%s\n%s", text, boxes, tooltip_at(browser, on_flame(browser, 0.95, 1)));
}

void check_address(struct browser *browser)
{
    load_shop(browser, "");
    char *opening = describe_view(browser);
    assert_gives("location.hash", "");
    browser_drag(browser, on_timeline(browser, 0.295, 10), on_timeline(browser, 0.695, 10));
    browser_type(browser, "#thread-search", "11");
    browser_click(browser, "#state-running");
    browser_click(browser, "#functions th.name");
    browser_click(browser, "#invert");
    browser_click_at(browser, on_flame(browser, 0.1, 1));
    char *unsearched = describe_view(browser);
    browser_type(browser, "#search", "mi|#&");
    char *chosen = describe_view(browser);
    assert_string_not_equal(chosen, unsearched);

    browser_reload(browser);
    assert_string_equal(describe_view(browser), chosen);
    char *address = browser_evaluate(browser, "location.hash");
    browser_go_back(browser);
    assert_string_equal(describe_view(browser), unsearched);
    for (int steps = 0; *browser_evaluate(browser, "location.hash"); steps++) {
        assert_true(steps < 6);
        browser_go_back(browser);
    }
    assert_string_equal(describe_view(browser), opening);
    load_shop(browser, address);
    assert_string_equal(describe_view(browser), chosen);

    load_shop(browser, "#range=9,NaN&threads=77-99999999999&zoom=-,4000&function=999&state=x&%");
    assert_string_equal(describe_view(browser), opening);
}

void check_flame_svg(struct browser *browser)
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

    browser_click(browser, crunch);
    browser_reload(browser);
    assert_shows("#frames g:not(.hidden):not(.outer) text", "crunch\nmix");
    browser_click(browser, "#reset");
    assert_shows("#frames .hidden", "");

    browser_load(browser, "flame.svg");
    browser_press(browser, "Tab Tab ArrowUp ArrowUp ArrowUp ArrowUp ArrowUp ArrowRight");
    assert_contains(browser_text(browser, "#details"), "elsewhere  15 samples");
    browser_press(browser, "ArrowLeft Enter");
    assert_shows("#frames g:not(.hidden):not(.outer) text", "crunch\nmix");
}
