#include "tests/support/packages.h"

char *make_here(const char *arguments)
{
    char *build = run_ok("realpath --relative-base=\"$SOURCE\" %s | tr -d '\\n'", build_path("."));
    return run_ok(OWN_MAKE " -C \"$SOURCE\" BUILD=%s OUT=\"$PWD\" %s", build, arguments);
}

void check_static_recorder(const char *compiler, const char *library, const char *verdict)
{
    if (run_shell("unshare --mount true").status != 0)
        test_skip("mounting /proc in a chroot needs root");
    make_here("static");
    run_ok("mkdir -p root/bin root/proc && cp static/psample /bin/busybox '%s' '%s' root/bin",
           fixture_build("../corpus/hung_locks.c", compiler), fixture_build("bank.c", compiler));
    const char *inside = "unshare --mount sh -c 'mount -t proc proc root/proc && exec \"$@\"' sh "
                         "chroot root /bin/busybox env PATH=/bin";

    struct child *hung = start_hung("%s hung_locks inversion", inside);
    run_ok("%s psample --dump -p %d", inside, hung->pid);
    child_kill(hung);
    json_object *report =
        report_parse(run_ok("psample-report --sysroot root --format hang --json root/psample.smp"));
    assert_verdict(report, verdict);
    json_object *waiter = report_thread(report, "audit");
    assert_string_equal(report_text(waiter, "waits_for.kind"), "mutex");
    assert_matches(report_text(waiter, "frames"), test_format("%s.*hung_locks.c", library));

    struct child *busy = child_start("%s bank busy", inside);
    child_expect(busy, "ready");
    run_ok("%s psample -s 10 -o busy.smp -p %d", inside, busy->pid);
    child_kill(busy);
    assert_matches(run_ok("psample-report --sysroot root --format folded root/busy.smp"),
                   "main;close_month;add_interest");
}
