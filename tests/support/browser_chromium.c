/* Chromium, by the DevTools protocol over its debugging pipe. */
#include "base/file.h"
#include "base/text.h"
#include "tests/support/browser_driver.h"

#include <poll.h>

struct chromium {
    struct child *child;
    const char *session;
    const char *loaded; /* the id of the last navigation to finish */
    int last_id;
    bool is_pressed;
    char pending[1 << 20]; /* messages end with a NUL */
    size_t pending_size;
};

static char *receive(struct chromium *browser)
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

static char *next_message(struct chromium *browser)
{
    char *message = receive(browser), *method = message_field(message, "/method");
    bool strays = strcmp(method, "Network.requestWillBeSent") == 0 &&
                  strcmp(message_field(message, "/params/type"), "Document") != 0 &&
                  !text_starts_with(message_field(message, "/params/request/url"), "data:");
    if (strays || strcmp(method, "Runtime.exceptionThrown") == 0 ||
        *message_field(message, "/error") || *message_field(message, "/result/exceptionDetails"))
        test_fail("from the browser: %s", message);
    if (strcmp(method, "Page.lifecycleEvent") == 0 &&
        strcmp(message_field(message, "/params/name"), "load") == 0)
        browser->loaded = message_field(message, "/params/loaderId");
    return message;
}

static void send_command(struct chromium *browser, const char *method, const char *parameters)
{
    char *command =
        test_format("{\"id\":%d,%s\"method\":\"%s\",\"params\":{%s}}", ++browser->last_id,
                    browser->session ? test_format("\"sessionId\":\"%s\",", browser->session) : "",
                    method, parameters);
    require(file_write_all(browser->child->in, command, strlen(command) + 1));
}

static char *call(struct chromium *browser, const char *method, const char *parameters)
{
    send_command(browser, method, parameters);
    for (;;) {
        char *message = next_message(browser);
        if (strcmp(message_field(message, "/id"), test_format("%d", browser->last_id)) == 0)
            return message;
    }
}

static void *start(void)
{
    struct chromium *browser = test_own(mem_zalloc(1, sizeof *browser));
    browser->child = child_start(
        "env HOME=\"$PWD\" TMPDIR=\"$PWD\" \"${CHROMIUM:-chromium}\" --headless --disable-gpu "
        "--disable-quic --no-first-run"
        " --disable-background-networking --disable-component-update --disable-sync "
        "--disable-extensions"
        " --no-proxy-server --host-resolver-rules='MAP * ~NOTFOUND' %s --user-data-dir=browser"
        " --remote-debugging-pipe about:blank 3<&0 4>&1 </dev/null >&2",
        geteuid() == 0 ? "--no-sandbox" : "");
    char *target = message_field(call(browser, "Target.createTarget", "\"url\":\"about:blank\""),
                                 "/result/targetId");
    browser->session =
        message_field(call(browser, "Target.attachToTarget",
                           test_format("\"targetId\":\"%s\",\"flatten\":true", target)),
                      "/result/sessionId");
    call(browser, "Page.enable", "");
    call(browser, "Page.setLifecycleEventsEnabled", "\"enabled\":true");
    call(browser, "Runtime.enable", "");
    call(browser, "Network.enable", "");
    call(browser, "Emulation.setFocusEmulationEnabled", "\"enabled\":true");
    return browser;
}

static void close_browser(void *link)
{
    struct chromium *browser = link;
    browser->session = NULL;
    send_command(browser, "Browser.close", "");
    child_wait(browser->child);
}

static void navigate(void *link, const char *url)
{
    struct chromium *browser = link;
    char *navigation =
        message_field(call(browser, "Page.navigate", test_format("\"url\":%s", message_quote(url))),
                      "/result/loaderId");
    while (!browser->loaded || strcmp(browser->loaded, navigation) != 0)
        next_message(browser);
}

static void reload(void *link)
{
    struct chromium *browser = link;
    browser->loaded = NULL;
    call(browser, "Page.reload", "");
    while (!browser->loaded)
        next_message(browser);
}

static char *evaluate(void *link, const char *script)
{
    return message_field(
        call(link, "Runtime.evaluate",
             test_format("\"expression\":%s,\"returnByValue\":true,\"awaitPromise\":true",
                         message_quote(script))),
        "/result/result/value");
}

static void mouse(void *link, enum mouse_action action, struct point point)
{
    static const char *const types[] = {"mouseMoved", "mousePressed", "mouseReleased"};
    struct chromium *browser = link;
    browser->is_pressed |= action == MOUSE_PRESS;
    call(browser, "Input.dispatchMouseEvent",
         test_format("\"type\":\"%s\",\"x\":%f,\"y\":%f,\"button\":\"%s\",\"clickCount\":1",
                     types[action], point.x, point.y, browser->is_pressed ? "left" : "none"));
    browser->is_pressed &= action != MOUSE_RELEASE;
}

static void press(void *link, const struct browser_key *key)
{
    enum { CONTROL = 2, SHIFT = 8 };
    const char *text = strcmp(key->name, "Enter") == 0 ? "\r" : key->name;
    char *common = test_format("\"key\":%s,\"windowsVirtualKeyCode\":%d,\"modifiers\":%d",
                               message_quote(key->name), key->code,
                               key->control * CONTROL + key->shift * SHIFT);
    call(link, "Input.dispatchKeyEvent",
         test_format("\"type\":\"keyDown\",%s,\"text\":%s", common,
                     message_quote(text[1] || key->control ? "" : text)));
    call(link, "Input.dispatchKeyEvent", test_format("\"type\":\"keyUp\",%s", common));
}

static void type(void *link, const char *text)
{
    call(link, "Input.insertText", test_format("\"text\":%s", message_quote(text)));
}

static void set_scheme(void *link, const char *scheme)
{
    call(
        link, "Emulation.setEmulatedMedia",
        test_format("\"features\":[{\"name\":\"prefers-color-scheme\",\"value\":\"%s\"}]", scheme));
}

static void resize(void *link, int width, int height)
{
    call(link, "Emulation.setDeviceMetricsOverride",
         test_format("\"width\":%d,\"height\":%d,\"deviceScaleFactor\":1,\"mobile\":false", width,
                     height));
}

const struct browser_driver chromium_driver = {
    start, close_browser, navigate, reload, evaluate, mouse, press, type, set_scheme, resize,
};
