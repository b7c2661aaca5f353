/* The HTML page and the SVG flame graph in each browser, which starts once because that is slow. */
#include "tests/support/page/checks.h"

static void the_page_works(void **state)
{
    struct browser *browser = browser_start(*state);
    check_controls(browser);
    check_thread_search(browser);
    check_axes(browser);
    check_small_windows(browser);
    check_keyboard(browser);
    check_address(browser);
    check_trace(browser);
    check_failed_calls(browser);
    check_calls_by_state(browser);
    check_wait_graph(browser);
    check_task_verdict(browser);
    check_short_script(browser);
    check_changes(browser);
    check_locks_and_stalls(browser);
    check_folded_input(browser);
    check_hostile_names(browser);
    check_flame_svg(browser);
    if (*state == &chromium_driver)
        check_crowd(browser);
    browser_close(browser);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_CASE("chromium", the_page_works, &chromium_driver),
        TEST_CASE("firefox", the_page_works, &firefox_driver),
    };
    return RUN_TESTS(tests);
}
