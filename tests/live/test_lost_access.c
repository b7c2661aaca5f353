/* A target that an ordinary user could read at first, and then no longer. */
#include "tests/support/target.h"
#include "tests/support/unwinding.h"

#include <signal.h>
#include <unistd.h>

struct change {
    const char *arguments, *options, *cause;
};

static void the_cause_is_named(void **state)
{
    const struct change *change = *state;
    const char *user = geteuid() ? "" : AS_NOBODY;
    if (strstr(change->arguments, "user")) {
        test_needs_root();
        user = AS_NOBODY " --inh-caps +setuid --ambient-caps +setuid";
    }
    run_ok("cp %s target && cp \"$(command -v psample)\" . && chmod -R a+rwX .",
           fixture_build("turns_private.c", "gcc -O2"));
    struct child *target = child_start("%s ./target %s", user, change->arguments);
    child_expect(target, "ready");
    struct child *sampler =
        child_start("%s ./psample -q -p %d %s -o run.smp", user, target->pid, change->options);
    WAIT_UNTIL(run_shell("grep -q ^E: run.smp").status == 0);
    child_send(target, "x");
    child_expect(target, "changed");
    WAIT_UNTIL(run_shell("grep -q '^E:.*denied' run.smp").status == 0);
    kill(sampler->pid, SIGINT);
    struct run run = child_wait(sampler);
    assert_int_equal(run.status, 0);
    assert_int_equal(count_occurrences(run.err, change->cause), 1);
    assert_matches(read_text(test_format("/proc/%d/status", target->pid)),
                   "^State:.[RS] .*(\n.*)*\nTracerPid:.0$");

    assert_contains(folded_stacks("run.smp"), "[no stack: denied]");
    char *summary = run_ok("psample-report run.smp | tr -s ' \\n' ' '");
    assert_contains(summary, change->cause);
    assert_contains(summary, "Record as root");
}

#define CHANGE(name, ...) TEST_CASE(name, the_cause_is_named, (&(struct change){__VA_ARGS__}))

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHANGE("a sleeper stops being dumpable", "dumpable sleep", "", "no longer dumpable"),
        CHANGE("a spinner stops being dumpable", "dumpable spin", "", "no longer dumpable"),
        CHANGE("a sleeper changes its user", "user sleep", "", "another user (uid 65533)"),
        CHANGE("beside --syscalls", "dumpable spin", "--syscalls", "no longer dumpable"),
    };
    return RUN_TESTS(tests);
}
