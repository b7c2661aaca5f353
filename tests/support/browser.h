/* Headless Chromium, driven over its debugging pipe with real mouse and key events. An exception in
 * the page, or a request for anything but the opened file, fails the test. */
#pragma once

#include "tests/support/test.h"

struct browser;

struct point {
    double x, y;
};

/* Opens a file of the test's folder in a window of 1400 by 1000, and waits until it has loaded. */
struct browser *browser_open(const char *file);
void browser_load(struct browser *browser, const char *file);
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
void browser_press(struct browser *browser, const char *key);
/* "light" or "dark". */
void browser_set_scheme(struct browser *browser, const char *scheme);
