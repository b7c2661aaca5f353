#include "tests/support/browser.h"

#include "base/file.h"
#include "base/text.h"

#include <json-c/json.h>
#include <poll.h>

struct browser {
    struct child *child;
    const char *session;
    const char *loaded; /* the id of the last navigation to finish */
    int last_id;
    char pending[1 << 20]; /* messages end with a NUL */
    size_t pending_size;
};

static char *receive(struct browser *browser)
{
    while (!memchr(browser->pending, '\0', browser->pending_size)) {
        struct pollfd watched = {.fd = browser->child->out, .events = POLLIN};
        if (poll(&watched, 1, TEST_TIMEOUT_SECONDS * 1000) == 0)
            test_fail("the browser does not answer");
        ssize_t size = read(watched.fd, browser->pending + browser->pending_size,
                            sizeof browser->pending - browser->pending_size);
        if (size <= 0)
            test_fail("the browser ended: %s", child_wait(browser->child).err);
        browser->pending_size += (size_t)size;
    }
    char *message = test_format("%s", browser->pending);
    browser->pending_size -= strlen(message) + 1;
    memmove(browser->pending, browser->pending + strlen(message) + 1, browser->pending_size);
    return message;
}

/* By a JSON pointer; "" when there is none. */
static char *field(const char *message, const char *pointer)
{
    json_object *root = json_tokener_parse(message), *found = NULL;
    char *text = test_format("%s", json_pointer_get(root, pointer, &found) == 0 && found
                                       ? json_object_get_string(found)
                                       : "");
    json_object_put(root);
    return text;
}

static char *quote(const char *text)
{
    json_object *string = json_object_new_string(text);
    char *quoted = test_format("%s", json_object_to_json_string(string));
    json_object_put(string);
    return quoted;
}

static char *next_message(struct browser *browser)
{
    char *message = receive(browser), *method = field(message, "/method");
    bool strays = strcmp(method, "Network.requestWillBeSent") == 0 &&
                  strcmp(field(message, "/params/type"), "Document") != 0 &&
                  !text_starts_with(field(message, "/params/request/url"), "data:");
    if (strays || strcmp(method, "Runtime.exceptionThrown") == 0 || *field(message, "/error") ||
        *field(message, "/result/exceptionDetails"))
        test_fail("from the browser: %s", message);
    if (strcmp(method, "Page.lifecycleEvent") == 0 &&
        strcmp(field(message, "/params/name"), "load") == 0)
        browser->loaded = field(message, "/params/loaderId");
    return message;
}

static void send_command(struct browser *browser, const char *method, const char *parameters)
{
    char *command =
        test_format("{\"id\":%d,%s\"method\":\"%s\",\"params\":{%s}}", ++browser->last_id,
                    browser->session ? test_format("\"sessionId\":\"%s\",", browser->session) : "",
                    method, parameters);
    require(file_write_all(browser->child->in, command, strlen(command) + 1));
}

static char *call(struct browser *browser, const char *method, const char *parameters)
{
    send_command(browser, method, parameters);
    for (;;) {
        char *message = next_message(browser);
        if (strcmp(field(message, "/id"), test_format("%d", browser->last_id)) == 0)
            return message;
    }
}

struct browser *browser_open(const char *file)
{
    struct browser *browser = test_own(mem_zalloc(1, sizeof *browser));
    browser->child = child_start(
        "env HOME=\"$PWD\" TMPDIR=\"$PWD\" \"${CHROMIUM:-chromium}\" --headless --disable-gpu "
        "--disable-quic --no-first-run"
        " --disable-background-networking --disable-component-update --disable-sync "
        "--disable-extensions"
        " --no-proxy-server --host-resolver-rules='MAP * ~NOTFOUND' %s --user-data-dir=browser"
        " --remote-debugging-pipe about:blank 3<&0 4>&1 </dev/null >&2",
        geteuid() == 0 ? "--no-sandbox" : "");
    char *target =
        field(call(browser, "Target.createTarget", "\"url\":\"about:blank\""), "/result/targetId");
    browser->session = field(call(browser, "Target.attachToTarget",
                                  test_format("\"targetId\":\"%s\",\"flatten\":true", target)),
                             "/result/sessionId");
    call(browser, "Emulation.setDeviceMetricsOverride",
         "\"width\":1400,\"height\":1000,\"deviceScaleFactor\":1,\"mobile\":false");
    call(browser, "Page.enable", "");
    call(browser, "Page.setLifecycleEventsEnabled", "\"enabled\":true");
    call(browser, "Runtime.enable", "");
    call(browser, "Network.enable", "");
    browser_set_scheme(browser, "light");
    browser_load(browser, file);
    return browser;
}

void browser_load(struct browser *browser, const char *file)
{
    char *path = test_own(realpath(file, NULL));
    require(path);
    char *url = test_format("\"url\":%s", quote(test_format("file://%s", path)));
    char *navigation = field(call(browser, "Page.navigate", url), "/result/loaderId");
    while (!browser->loaded || strcmp(browser->loaded, navigation) != 0)
        next_message(browser);
}

void browser_close(struct browser *browser)
{
    browser->session = NULL;
    send_command(browser, "Browser.close", "");
    child_wait(browser->child);
}

char *browser_evaluate(struct browser *browser, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *expression = test_own(mem_vformat(format, arguments));
    va_end(arguments);
    return field(call(browser, "Runtime.evaluate",
                      test_format("\"expression\":%s,\"returnByValue\":true,\"awaitPromise\":true",
                                  quote(expression))),
                 "/result/result/value");
}

char *browser_text(struct browser *browser, const char *selector)
{
    return browser_evaluate(
        browser,
        "[...document.querySelectorAll(%s)].map((found) => found.matches('tr, .line, #tooltip')"
        " ? [...found.children].map((cell) => cell.textContent).join('|') : "
        "found.textContent).join('\\n')",
        quote(selector));
}

struct point browser_point(struct browser *browser, const char *selector, double across,
                           double down)
{
    char *place = browser_evaluate(
        browser,
        "{ const found = document.querySelector(%s); found.scrollIntoView({block: 'nearest'});"
        " const box = found.getBoundingClientRect(); `${box.x + box.width * %f} ${box.y + %f}` }",
        quote(selector), across, down);
    struct point point = {.x = strtod(place, &place)};
    point.y = strtod(place, NULL);
    return point;
}

static void mouse(struct browser *browser, const char *type, struct point point, const char *button)
{
    call(browser, "Input.dispatchMouseEvent",
         test_format("\"type\":\"%s\",\"x\":%f,\"y\":%f,\"button\":\"%s\",\"clickCount\":1", type,
                     point.x, point.y, button));
}

void browser_move(struct browser *browser, struct point point)
{
    mouse(browser, "mouseMoved", point, "none");
}

void browser_drag(struct browser *browser, struct point from, struct point to)
{
    mouse(browser, "mousePressed", from, "left");
    mouse(browser, "mouseMoved", to, "left");
    mouse(browser, "mouseReleased", to, "left");
}

void browser_click_at(struct browser *browser, struct point point)
{
    mouse(browser, "mousePressed", point, "left");
    mouse(browser, "mouseReleased", point, "left");
}

void browser_click(struct browser *browser, const char *selector)
{
    browser_click_at(browser, browser_point(browser, selector, 0.5, 8));
}

void browser_type(struct browser *browser, const char *selector, const char *text)
{
    browser_evaluate(browser,
                     "{ const input = document.querySelector(%s); input.focus(); input.select() }",
                     quote(selector));
    call(browser, "Input.insertText", test_format("\"text\":%s", quote(text)));
}

void browser_press(struct browser *browser, const char *key)
{
    call(browser, "Input.dispatchKeyEvent",
         test_format("\"type\":\"keyDown\",\"key\":%s", quote(key)));
    call(browser, "Input.dispatchKeyEvent",
         test_format("\"type\":\"keyUp\",\"key\":%s", quote(key)));
}

void browser_set_scheme(struct browser *browser, const char *scheme)
{
    call(
        browser, "Emulation.setEmulatedMedia",
        test_format("\"features\":[{\"name\":\"prefers-color-scheme\",\"value\":\"%s\"}]", scheme));
}
