#include "base/array.h"
#include "base/text.h"
#include "tests/support/browser_driver.h"

#include <ctype.h>
#include <json-c/json.h>

struct browser {
    const struct browser_driver *driver;
    void *link;
    unsigned loads;
};

char *message_field(const char *message, const char *pointer)
{
    json_object *root = json_tokener_parse(message), *found = NULL;
    char *text = test_format("%s", json_pointer_get(root, pointer, &found) == 0 && found
                                       ? json_object_get_string(found)
                                       : "");
    json_object_put(root);
    return text;
}

char *message_quote(const char *text)
{
    json_object *string = json_object_new_string(text);
    char *quoted = test_format("%s", json_object_to_json_string(string));
    json_object_put(string);
    return quoted;
}

struct browser *browser_start(const struct browser_driver *driver)
{
    struct browser *browser = test_own(mem_zalloc(1, sizeof *browser));
    *browser = (struct browser){.driver = driver, .link = driver->start()};
    browser_set_scheme(browser, "light");
    browser_resize(browser, 1400, 1000);
    return browser;
}

struct browser *browser_open(const char *file)
{
    struct browser *browser = browser_start(&chromium_driver);
    browser_load(browser, file);
    return browser;
}

void browser_load(struct browser *browser, const char *file)
{
    char *folder = test_own(realpath(".", NULL));
    require(folder);
    /* Without a new query, a second address of one file would keep the document. */
    int length = (int)strcspn(file, "#");
    browser->driver->navigate(browser->link, test_format("file://%s/%.*s?%u%s", folder, length,
                                                         file, ++browser->loads, file + length));
}

void browser_reload(struct browser *browser)
{
    browser->driver->reload(browser->link);
}

void browser_go_back(struct browser *browser)
{
    browser_evaluate(browser,
                     "new Promise((done) => { addEventListener('popstate', () => done(''));"
                     " history.back() })");
}

void browser_close(struct browser *browser)
{
    browser->driver->close(browser->link);
}

char *browser_evaluate(struct browser *browser, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *script = test_own(mem_vformat(format, arguments));
    va_end(arguments);
    return browser->driver->evaluate(browser->link, script);
}

char *browser_text(struct browser *browser, const char *selector)
{
    return browser_evaluate(
        browser,
        "[...document.querySelectorAll(%s)].map((found) => found.matches('tr, .line, #tooltip')"
        " ? [...found.children].map((cell) => cell.textContent).join('|') : "
        "found.textContent).join('\\n')",
        message_quote(selector));
}

struct point browser_point(struct browser *browser, const char *selector, double across,
                           double down)
{
    char *place = browser_evaluate(
        browser,
        "{ const found = document.querySelector(%s); found.scrollIntoView({block: 'nearest'});"
        " const box = found.getBoundingClientRect(); `${box.x + box.width * %f} ${box.y + %f}` }",
        message_quote(selector), across, down);
    struct point point = {.x = strtod(place, &place)};
    point.y = strtod(place, NULL);
    return point;
}

void browser_move(struct browser *browser, struct point point)
{
    browser->driver->mouse(browser->link, MOUSE_MOVE, point);
}

void browser_drag(struct browser *browser, struct point from, struct point to)
{
    browser->driver->mouse(browser->link, MOUSE_PRESS, from);
    browser->driver->mouse(browser->link, MOUSE_MOVE, to);
    browser->driver->mouse(browser->link, MOUSE_RELEASE, to);
}

void browser_click_at(struct browser *browser, struct point point)
{
    browser->driver->mouse(browser->link, MOUSE_PRESS, point);
    browser->driver->mouse(browser->link, MOUSE_RELEASE, point);
}

void browser_click(struct browser *browser, const char *selector)
{
    browser_click_at(browser, browser_point(browser, selector, 0.5, 8));
}

void browser_type(struct browser *browser, const char *selector, const char *text)
{
    browser_evaluate(browser,
                     "{ const input = document.querySelector(%s); input.focus(); input.select() }",
                     message_quote(selector));
    browser->driver->type(browser->link, text);
}

static struct browser_key parse_key(const char *text)
{
    static const struct {
        const char *name;
        int code;
        const char *webdriver;
    } named[] = {
        {"Tab", 9, "\ue004"},        {"Enter", 13, "\ue006"},   {"Escape", 27, "\ue00c"},
        {"PageDown", 34, "\ue00f"},  {"End", 35, "\ue010"},     {"Home", 36, "\ue011"},
        {"ArrowLeft", 37, "\ue012"}, {"ArrowUp", 38, "\ue013"}, {"ArrowRight", 39, "\ue014"},
        {"ArrowDown", 40, "\ue015"},
    };
    bool shift = text_starts_with(text, "Shift+"), control = text_starts_with(text, "Control+");
    const char *name = shift || control ? strchr(text, '+') + 1 : text;
    for (size_t i = 0; i < COUNT_OF(named); i++) {
        if (strcmp(name, named[i].name) == 0)
            return (struct browser_key){name, named[i].code, named[i].webdriver, shift, control};
    }
    require(strlen(name) == 1);
    int code = isalpha((unsigned char)*name) ? toupper((unsigned char)*name) : 0;
    return (struct browser_key){name, code, name, shift, control};
}

void browser_press(struct browser *browser, const char *keys)
{
    for (char *rest = test_format("%s", keys); rest;) {
        const struct browser_key key = parse_key(strsep(&rest, " "));
        browser->driver->press(browser->link, &key);
    }
}

void browser_set_scheme(struct browser *browser, const char *scheme)
{
    browser->driver->set_scheme(browser->link, scheme);
}

void browser_resize(struct browser *browser, int width, int height)
{
    browser->driver->resize(browser->link, width, height);
    WAIT_UNTIL(strcmp(browser_evaluate(browser, "`${innerWidth} ${innerHeight}`"),
                      test_format("%d %d", width, height)) == 0);
    browser_evaluate(browser, "new Promise((done) => requestAnimationFrame(() => done('')))");
}
