/* A headless browser, driven with real mouse and key events. An exception in the page fails the
 * test, and so does, in Chromium, a request for anything but the opened file. */
#pragma once

#include "tests/support/test.h"

struct browser;
struct browser_driver;
extern const struct browser_driver chromium_driver, firefox_driver;

struct point {
    double x, y;
};

/* With an empty window of 1400 by 1000. */
struct browser *browser_start(const struct browser_driver *driver);
/* Starts Chromium, and loads the file. */
struct browser *browser_open(const char *file);
/* A file of the test's folder, perhaps with "#...", as a new document. Waits until it has loaded.
 */
void browser_load(struct browser *browser, const char *file);
void browser_reload(struct browser *browser);
/* Waits until the address has changed. */
void browser_go_back(struct browser *browser);
void browser_close(struct browser *browser);

/* The value of a JavaScript expression, as text. */
PRINTF_LIKE(2) char *browser_evaluate(struct browser *browser, const char *format, ...);
/* The text of each element that the selector finds, a line for each, with | between cells. */
char *browser_text(struct browser *browser, const char *selector);

/* A fraction of the way across the first such element, and some pixels below its top. The element
 * is scrolled into view. */
struct point browser_point(struct browser *browser, const char *selector, double across,
                           double down);
void browser_move(struct browser *browser, struct point point);
void browser_drag(struct browser *browser, struct point from, struct point to);
void browser_click_at(struct browser *browser, struct point point);
void browser_click(struct browser *browser, const char *selector);
/* Replaces the text of an input. */
void browser_type(struct browser *browser, const char *selector, const char *text);
/* Keys in turn, such as "Tab Shift+ArrowRight Control+c -". */
void browser_press(struct browser *browser, const char *keys);
/* "light" or "dark". */
void browser_set_scheme(struct browser *browser, const char *scheme);
/* Waits until the page has answered to the new size. */
void browser_resize(struct browser *browser, int width, int height);
