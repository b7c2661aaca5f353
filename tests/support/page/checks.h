/* The HTML page and the SVG flame graph, used as a person would. Each check makes its own pages,
 * and starts and ends with a window of 1400 by 1000. */
#pragma once

#include "tests/support/browser.h"

#define REPORT "psample-report --no-debuginfod "

enum { FLAME_ROW = 20, LABEL_WIDTH = 172, LANE_HEIGHT = 16 };

#define assert_shows(selector, expected) \
    assert_string_equal(browser_text(browser, selector), expected)
#define assert_gives(script, expected) \
    assert_string_equal(browser_evaluate(browser, "%s", script), expected)
#define TOOLTIP "#tooltip:not([hidden])"

/* places.c */
/* Loads page.html, of the self-recording fixture, with this after its name. */
void load_shop(struct browser *browser, const char *address);
char *tooltip_at(struct browser *browser, struct point point);
struct point on_flame(struct browser *browser, double across, int depth);
/* A fraction of the way through the shown range. */
struct point on_timeline(struct browser *browser, double part, double down);
/* 0 for an element that is not displayed. */
int width_of(struct browser *browser, const char *selector);

/* controls.c */
void check_controls(struct browser *browser);
void check_thread_search(struct browser *browser);
void check_axes(struct browser *browser);
void check_small_windows(struct browser *browser);
void check_hostile_names(struct browser *browser);
void check_crowd(struct browser *browser);
/* navigation.c */
void check_keyboard(struct browser *browser);
void check_address(struct browser *browser);
void check_flame_svg(struct browser *browser);
/* calls.c */
void check_trace(struct browser *browser);
void check_failed_calls(struct browser *browser);
void check_calls_by_state(struct browser *browser);
/* findings.c */
void check_wait_graph(struct browser *browser);
void check_task_verdict(struct browser *browser);
void check_short_script(struct browser *browser);
void check_changes(struct browser *browser);
void check_locks_and_stalls(struct browser *browser);
void check_folded_input(struct browser *browser);
