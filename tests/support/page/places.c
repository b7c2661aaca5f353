#include "tests/support/page/checks.h"
#include "tests/support/scripted.h"

#include <math.h>

void load_shop(struct browser *browser, const char *address)
{
    if (access("page.html", F_OK) != 0) {
        scripted_self_recording("");
        run_ok(REPORT "-o page.html self.smp");
    }
    browser_load(browser, test_format("page.html%s", address));
}

char *tooltip_at(struct browser *browser, struct point point)
{
    browser_move(browser, point);
    return browser_text(browser, TOOLTIP);
}

struct point on_flame(struct browser *browser, double across, int depth)
{
    return browser_point(browser, "#flame", across, (depth + 0.5) * FLAME_ROW);
}

struct point on_timeline(struct browser *browser, double part, double down)
{
    struct point left = browser_point(browser, "#threads", 0, down);
    double right = browser_point(browser, "#threads", 1, down).x;
    return (struct point){round(left.x + LABEL_WIDTH + (right - left.x - LABEL_WIDTH) * part),
                          left.y};
}

int width_of(struct browser *browser, const char *selector)
{
    return atoi(browser_evaluate(browser, "document.querySelector('%s').offsetWidth", selector));
}
