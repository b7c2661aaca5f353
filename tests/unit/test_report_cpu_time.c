/* Time on a CPU and time waiting for one, and what the report says of how it was sampled. */
#include "tests/support/target.h"

#include "base/array.h"

#define HEADER "#: header version=1 t=100 event=wall interval=0.01 "
#define THREAD                                                                                     \
    "#: process t=100 pid=7 machine=x86_64 name=job\nT: 7\n#: thread t=100 pid=7 tid=7 name=job\n" \
    "#: code_name pid=7 start=1000 size=10 name=work\n#: code_name pid=7 start=2000 size=10 "      \
    "name=nap\n"                                                                                   \
    "M: 1000-3000 r-xp 00000000 00:00 0\n"

/* work: 3 on a CPU and 1 waiting. nap: 1 on a CPU, 5 waiting in the rounds that hold it, 2 blocked.
 */
static void write_mixed_recording(void)
{
    write_text("run.smp", HEADER "engine=ptrace tells_waiting=1\n" THREAD
                                 "#: round t=100 n=4\nE: t=100;p=7;s=R;n=4;w=1\t1000\n"
                                 "#: round t=100.04\nE: t=100.04;p=7;s=R;h=1\t2000\n"
                                 "#: round t=100.05 n=5\n"
                                 "#: round t=100.1 n=2\nE: t=100.1;p=7;s=S;sc=35;n=2\t2000\n");
}

static void each_state_selects_its_part(void **state UNUSED)
{
    write_mixed_recording();
    const char *const cases[][2] = {{"running", "nap 6\nwork 4\n"},
                                    {"cpu", "nap 1\nwork 3\n"},
                                    {"runnable", "nap 5\nwork 1\n"},
                                    {"blocked", "nap 2\n"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(
            run_ok("psample-report --format folded --state %s run.smp | sort", cases[i][0]),
            cases[i][1]);
}

static void of_cpu_leaves_out_waiting(void **state UNUSED)
{
    write_mixed_recording();
    char *summary = run_ok("psample-report run.smp");
    assert_contains(summary, "83.3% running, 16.7% blocked");
    assert_contains(summary, "40.0% were on a CPU and 60.0% waiting for one");
    assert_matches(summary, " 33.3% +33.3% +75.0%  work");
    assert_contains(summary, "at 33.3 Hz in place of 100");
    char *json = run_ok("psample-report --json run.smp | tr -d ' '");
    assert_contains(json, "\"samples\":12,\"running\":10,\"blocked\":2,\"on_cpu\":4");
    assert_contains(json, "\"self_running\":4,\"total_running\":4,\"self_on_cpu\":3");
}

static void more_waiting_than_counted_is_refused(void **state UNUSED)
{
    write_text("run.smp", HEADER "\n" THREAD "E: t=100;p=7;s=R;w=2\t1000\n");
    struct run run = run_shell("psample-report run.smp");
    assert_int_equal(run.status, 1);
    assert_matches(run.err, "run.smp:8: .*waits for more");
}

static void write_repeated(const char *header, const char *attributes_and_stack)
{
    char *text = test_format(HEADER "%s\n" THREAD, header);
    for (int i = 0; i < 20; i++)
        text = test_format("%s#: round t=100.%02d\nE: t=100.%02d;p=7;s=R%s\n", text, i, i,
                           attributes_and_stack);
    write_text("run.smp", text);
}

static void an_earlier_version_at_syscall_exits_is_called_biased(void **state UNUSED)
{
    write_repeated("engine=ptrace", ";sc=110\t2000");
    assert_contains(run_ok("psample-report run.smp"), "may be biased: 100% of the running");
    assert_contains(run_shell("psample-report --format folded run.smp").err, "may be biased");
    write_repeated("engine=ptrace", "\t2000");
    assert_lacks(run_ok("psample-report run.smp"), "biased");
    write_repeated("engine=ptrace tells_waiting=1", ";sc=110\t2000");
    assert_lacks(run_ok("psample-report run.smp"), "biased");
}

static void advice_fits_the_engine(void **state UNUSED)
{
    write_repeated("engine=perf", ";end=copy-cut\t2000 *");
    assert_contains(run_ok("psample-report --json run.smp"), "--engine ptrace");
    write_repeated("engine=ptrace", ";end=copy-cut\t2000 *");
    assert_lacks(run_ok("psample-report --json run.smp"), "--engine");
    write_repeated("engine=ptrace", ";end=not-stopped\t*");
    assert_contains(run_ok("psample-report --json run.smp"), "Allow perf events");
    write_repeated("engine=perf+ptrace", ";end=not-stopped\t*");
    assert_lacks(run_ok("psample-report --json run.smp"), "perf events");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_state_selects_its_part),
        TEST(of_cpu_leaves_out_waiting),
        TEST(more_waiting_than_counted_is_refused),
        TEST(an_earlier_version_at_syscall_exits_is_called_biased),
        TEST(advice_fits_the_engine),
    };
    return RUN_TESTS(tests);
}
