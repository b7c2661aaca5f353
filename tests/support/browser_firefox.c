/* Firefox, by its Marionette protocol on a loopback port of its own choice. */
#include "base/file.h"
#include "tests/support/browser_driver.h"

#include <arpa/inet.h>
#include <math.h>
#include <sys/socket.h>
#include <sys/stat.h>

struct firefox {
    struct child *child;
    FILE *replies; /* each is its length, a colon and [1, id, error, result] */
    int last_id;
};

static char *receive(struct firefox *browser)
{
    size_t size = 0;
    for (int digit; (digit = getc(browser->replies)) != ':';
         size = size * 10 + (size_t)(digit - '0')) {
        if (digit == EOF)
            test_fail("the browser does not answer");
    }
    char *message = test_own(mem_zalloc(size + 1, 1));
    require(fread(message, 1, size, browser->replies) == size);
    return message;
}

static char *call(struct firefox *browser, const char *method, const char *parameters)
{
    char *command = test_format("[0,%d,\"%s\",{%s}]", ++browser->last_id, method, parameters);
    char *framed = test_format("%zu:%s", strlen(command), command);
    require(file_write_all(fileno(browser->replies), framed, strlen(framed)));
    char *reply = receive(browser);
    if (*message_field(reply, "/2"))
        test_fail("from the browser: %s\nfor %s", reply, command);
    return reply;
}

static long read_port(void)
{
    const char *path = "firefox/MarionetteActivePort";
    return access(path, R_OK) == 0 ? strtol(read_text(path), NULL, 10) : 0;
}

static void *start(void)
{
    require(mkdir("firefox", 0700) == 0);
    write_text("firefox/user.js", "user_pref('marionette.port', 0);\n"
                                  "user_pref('network.dns.disabled', true);\n"
                                  "user_pref('network.proxy.type', 0);\n"
                                  "user_pref('network.trr.mode', 5);\n"
                                  "user_pref('general.smoothScroll', false);\n"
                                  "user_pref('dom.ipc.processPrelaunch.enabled', false);\n");
    struct firefox *browser = test_own(mem_zalloc(1, sizeof *browser));
    browser->child = child_start(
        "env HOME=\"$PWD\" TMPDIR=\"$PWD\" MOZ_REMOTE_ALLOW_SYSTEM_ACCESS=1 "
        "\"${FIREFOX:-firefox-esr}\" --headless --no-remote --marionette --profile firefox "
        "</dev/null >&2");
    WAIT_UNTIL(read_port());
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)read_port()),
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const struct timeval patience = {.tv_sec = TEST_TIMEOUT_SECONDS};
    int link = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(link >= 0 && connect(link, (const struct sockaddr *)&address, sizeof address) == 0);
    require(setsockopt(link, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0);
    require((browser->replies = fdopen(link, "r")));
    receive(browser);
    call(browser, "WebDriver:NewSession", "");
    call(browser, "WebDriver:Navigate", "\"url\":\"about:blank\"");
    return browser;
}

static void close_browser(void *link)
{
    struct firefox *browser = link;
    call(browser, "Marionette:Quit", "\"flags\":[\"eForceQuit\"]");
    fclose(browser->replies);
    assert_lacks(child_wait(browser->child).err, "JavaScript error: file:");
}

static void navigate(void *link, const char *url)
{
    call(link, "WebDriver:Navigate", test_format("\"url\":%s", message_quote(url)));
}

static void reload(void *link)
{
    call(link, "WebDriver:Refresh", "");
}

static char *execute(void *link, const char *body)
{
    char *parameters = test_format("\"script\":%s,\"args\":[]", message_quote(body));
    return message_field(call(link, "WebDriver:ExecuteScript", parameters), "/3/value");
}

static char *evaluate(void *link, const char *script)
{
    return execute(link, test_format("return eval(%s)", message_quote(script)));
}

static void perform(void *link, const char *device, const char *actions)
{
    call(link, "WebDriver:PerformActions",
         test_format("\"actions\":[{\"type\":\"%s\",\"id\":\"%s\",\"actions\":[%s]}]", device,
                     device, actions));
}

static void mouse(void *link, enum mouse_action action, struct point point)
{
    char *move = test_format("{\"type\":\"pointerMove\",\"x\":%ld,\"y\":%ld}", lround(point.x),
                             lround(point.y));
    if (action == MOUSE_MOVE)
        perform(link, "pointer", move);
    else if (action == MOUSE_PRESS)
        perform(link, "pointer", test_format("%s,{\"type\":\"pointerDown\",\"button\":0}", move));
    else
        perform(link, "pointer", "{\"type\":\"pointerUp\",\"button\":0}");
}

/* `meanwhile` is "" or actions with a comma after them. */
static char *keystroke(const char *character, const char *meanwhile)
{
    char *value = message_quote(character);
    return test_format("{\"type\":\"keyDown\",\"value\":%s},%s{\"type\":\"keyUp\",\"value\":%s}",
                       value, meanwhile, value);
}

static void press(void *link, const struct browser_key *key)
{
    char *actions = keystroke(key->webdriver, "");
    if (key->shift || key->control)
        actions = keystroke(key->shift ? "\ue008" : "\ue009", test_format("%s,", actions));
    perform(link, "key", actions);
}

static void type(void *link, const char *text)
{
    const char *actions = "{\"type\":\"pause\"}";
    for (; *text; text++)
        actions = test_format("%s,%s", actions, keystroke(test_format("%c", *text), ""));
    perform(link, "key", actions);
}

static void set_scheme(void *link, const char *scheme)
{
    call(link, "Marionette:SetContext", "\"value\":\"chrome\"");
    execute(link,
            test_format(
                "Services.prefs.setIntPref('layout.css.prefers-color-scheme.content-override', %d)",
                strcmp(scheme, "light") == 0));
    call(link, "Marionette:SetContext", "\"value\":\"content\"");
}

/* The size that can be set is that of the window with its toolbars. */
static void resize(void *link, int width, int height)
{
    call(link, "WebDriver:SetWindowRect",
         evaluate(link, test_format("`\"width\":${%d + outerWidth - innerWidth},"
                                    "\"height\":${%d + outerHeight - innerHeight}`",
                                    width, height)));
}

const struct browser_driver firefox_driver = {
    start, close_browser, navigate, reload, evaluate, mouse, press, type, set_scheme, resize,
};
