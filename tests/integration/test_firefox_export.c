/* --format firefox, opened by the Firefox Profiler's own code. */
#include "tests/support/scripted.h"

#define PROFILER \
    "PROFILER_CLI_SESSION_DIR=. node \"$SOURCE/build/firefox-profiler/profiler-cli.js\" "

/* It loads in a daemon, which the command gives up on after half a second. */
static void load(const char *path)
{
    test_defer(PROFILER "stop --all >/dev/null 2>&1");
    run_shell(PROFILER "load --session test %s", path);
    WAIT_UNTIL(run_shell(PROFILER "thread select t-0 --session test").status == 0);
}

static void the_profiler_counts_as_we_do(UNUSED void **state)
{
    scripted_self_recording("");
    run_ok("psample-report --no-debuginfod -o out.firefox.json self.smp");
    load("out.firefox.json");
    const char *info = run_ok(PROFILER "profile info --session test");
    assert_contains(info, "busy [tid 11]");
    assert_contains(info, "reader [tid 12]");
    const char *busy = run_ok(PROFILER "thread samples --session test");
    assert_matches(busy, "self_recording!crunch - total: 60 ");
    assert_matches(busy, "self_recording!mix - self: 40 ");
    run_ok(PROFILER "thread select t-1 --session test");
    assert_matches(run_ok(PROFILER "thread samples --include-idle --session test"),
                   "Blocked .* 7 ");
}

static void the_profiler_takes_hostile_names(UNUSED void **state)
{
    scripted_hostile();
    run_ok("psample-report --no-debuginfod -o out.firefox.json hostile.smp");
    load("out.firefox.json");
    assert_contains(run_ok(PROFILER "thread functions --limit 100 --session test"),
                    hostile_names[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(the_profiler_counts_as_we_do),
                                       TEST(the_profiler_takes_hostile_names)};
    return RUN_TESTS(tests);
}
