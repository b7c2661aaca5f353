/* Traced syscalls and calls. */
#include "tests/support/page/checks.h"
#include "tests/support/scripted.h"

static void write_trace(void)
{
    const int64_t start = SCRIPTED_START, tenth = NS_PER_SECOND / 10;
    struct scripted script = scripted_begin("trace.smp", "app", NULL);
    scripted_thread(&script, SCRIPTED_PID, "app");
    scripted_write(&script,
                   (struct record){RECORD_SYSCALL, .syscall = {.time = start + 4 * tenth,
                                                               .duration = 2 * tenth,
                                                               .pid = SCRIPTED_PID,
                                                               .tid = SCRIPTED_PID,
                                                               .name = "openat",
                                                               .arguments = "\"</script>\"",
                                                               .result = "-1 ENOENT",
                                                               .error = "ENOENT"}});
    scripted_write(
        &script,
        (struct record){RECORD_CALL, .call = {start + 2 * tenth, 5 * tenth, 5 * tenth, SCRIPTED_PID,
                                              SCRIPTED_PID, "load", 1, CALL_UNWOUND}});
    scripted_write(&script, (struct record){RECORD_SYSCALL, .syscall = {.time = start + 8 * tenth,
                                                                        .duration = tenth,
                                                                        .pid = SCRIPTED_PID,
                                                                        .tid = SCRIPTED_PID,
                                                                        .name = "write",
                                                                        .arguments = "1",
                                                                        .result = "5"}});
    scripted_write(&script,
                   (struct record){RECORD_CALL, .call = {start, 10 * tenth, 5 * tenth, SCRIPTED_PID,
                                                         SCRIPTED_PID, "serve", 0, CALL_RETURNED}});
    script.time = start + NS_PER_SECOND - SCRIPTED_INTERVAL;
    scripted_end(&script);
}

void check_trace(struct browser *browser)
{
    write_trace();
    run_ok(REPORT "-o trace.html trace.smp");
    browser_load(browser, "trace.html");
    assert_contains(tooltip_at(browser, on_timeline(browser, 0.5, 10)), "serve|took 1.00 s");
    assert_contains(tooltip_at(browser, on_timeline(browser, 0.5, 10 + LANE_HEIGHT)),
                    "load [unwound]|took 500 ms");
    assert_contains(tooltip_at(browser, on_timeline(browser, 0.5, 10 + 2 * LANE_HEIGHT)),
                    "openat(\"</script>\") = -1 ENOENT|");
    assert_contains(tooltip_at(browser, on_timeline(browser, 0.85, 10 + LANE_HEIGHT)),
                    "write(1) = 5|");
    assert_shows("#spans tbody tr:nth-child(3)", "200 ms|200 ms|1|1|openat|syscall");
    browser_click(browser, "#spans tbody tr:nth-child(3)");
    assert_shows("#chips button", "350 ms to 650 ms\napp 100");
    assert_contains(browser_text(browser, "#spans tr"), "300 ms|300 ms|1||serve|function");
    assert_lacks(browser_text(browser, "#spans tr"), "write");
}

void check_failed_calls(struct browser *browser)
{
    char *path = test_format("/etc/%0400d/app.conf", 0);
    write_text(
        "strace.log",
        test_format("7 1700000000.000000 openat(AT_FDCWD, \"/lib/a.so\", O_RDONLY) = 3 <0.200000>\n"
                    "7 1700000000.300000 openat(AT_FDCWD, \"%s\", O_RDONLY) = -1 ENOENT (No such "
                    "file or directory) <0.000010>\n"
                    "7 1700000000.400000 read(3, 0x1, 9) = -1 EFAULT (Bad address) <0.000020>\n"
                    "7 1700000000.500000 close(3) = 0 <0.000030>\n",
                    path));
    run_ok(REPORT "-o strace.html strace.log");
    browser_load(browser, "strace.html");
    char *failure = test_format(
        "openat(AT_FDCWD, \"%s\", O_RDONLY) = -1 ENOENT (No such file or directory)", path);
    assert_shows("#calls-count", "4 calls");
    browser_click(browser, "#spans tbody td:nth-child(4)");
    assert_shows("#calls td.prose", failure);
    browser_reload(browser);
    assert_shows("#calls td.prose", failure);
    browser_click(browser, "#call-name");
    assert_shows("#calls-count", "2 calls");
    browser_click(browser, "#failed-only");

    browser_type(browser, "#search", "app.conf");
    assert_shows("#calls td.prose", failure);
    browser_type(browser, "#search", "efault");
    assert_shows("#matched-calls, #spans td.name", "1 call\nread");
    browser_drag(browser, browser_point(browser, "#calls td.prose", 0.002, 10),
                 browser_point(browser, "#calls td.prose", 0.9, 10));
    assert_contains(browser_evaluate(browser, "`${getSelection()}`"),
                    "read(3, 0x1, 9) = -1 EFAULT (Bad address)");
    browser_evaluate(browser,
                     "document.head.append(Object.assign(document.createElement('script'), {text:"
                     " 'navigator.clipboard.writeText = (text) => document.title = text'}))");
    browser_click(browser, "#copy-calls");
    assert_gives("document.title",
                 "0.400000 thread 7 read(3, 0x1, 9) = -1 EFAULT (Bad address) <0.000020>");
    browser_click(browser, "#calls td.link");
    assert_matches(browser_text(browser, "#chips button"), "^399.99.* ms to 400.02.* ms");
}

static void write_syscall(struct scripted *script, const char *name, int64_t start,
                          int64_t duration)
{
    scripted_write(script,
                   (struct record){RECORD_SYSCALL, .syscall = {.time = SCRIPTED_START + start,
                                                               .duration = duration,
                                                               .pid = SCRIPTED_PID,
                                                               .tid = SCRIPTED_PID,
                                                               .name = name,
                                                               .result = "0"}});
}

/* In serve for a second, of which the last 400 ms are blocked. One short wait is never sampled. */
void check_calls_by_state(struct browser *browser)
{
    struct scripted script = scripted_begin("states.smp", "app", NULL);
    scripted_function(&script, 1, "serve", "app.c", 1);
    scripted_thread(&script, SCRIPTED_PID, "app");
    for (int round = 0; round < 100; round++) {
        scripted_round(&script);
        scripted_sample(&script, SCRIPTED_PID, round < 60 ? 'R' : 'S', STACK(1));
    }
    write_syscall(&script, "getrandom", 100 * NS_PER_MS, 200 * NS_PER_MS);
    write_syscall(&script, "futex", 402 * NS_PER_MS, 5 * NS_PER_MS);
    write_syscall(&script, "futex", 500 * NS_PER_MS, 2 * NS_PER_US);
    write_syscall(&script, "futex", 600 * NS_PER_MS, 400 * NS_PER_MS);
    scripted_write(&script,
                   (struct record){RECORD_CALL, .call = {SCRIPTED_START, NS_PER_SECOND,
                                                         NS_PER_SECOND, SCRIPTED_PID, SCRIPTED_PID,
                                                         "serve", 0, CALL_RETURNED}});
    scripted_end(&script);
    run_ok(REPORT "-o states.html states.smp");
    browser_load(browser, "states.html");
    browser_click(browser, "#state-blocked");
    assert_shows("#spans tbody tr",
                 "405 ms|400 ms|2||futex|syscall\n400 ms|400 ms|1||serve|function");
    browser_click(browser, "#state-running");
    assert_shows("#spans tbody tr",
                 "600 ms|600 ms|1||serve|function\n200 ms|200 ms|1||getrandom|syscall\n"
                 "2.00 µs|2.00 µs|1||futex|syscall");
    browser_load(browser, "states.html#state=blocked&range=550000,700000");
    assert_shows("#spans tbody td:first-child", "100 ms\n100 ms");
}
