/* The distribution's Python, which is stripped: its frames in every view, and in real servers. */
#include "tests/support/proc_view.h"
#include "tests/support/python.h"
#include "tests/support/shares.h"
#include "tests/support/target.h"

#include "base/array.h"

#include <sched.h>
#include <stdlib.h>

#define PYTHON "/usr/bin/python3"
#define JOB "fixtures/programs/python_job.py"
#define WEB "fixtures/programs/python_web.py"

static void frames_are_the_interpreters_own(UNUSED void **state)
{
    python_check_stacks(PYTHON);
}

/* One reading in three finds the healthy tasks just as the last one did. */
static void a_task_lock_that_changes_hands_is_no_hang(UNUSED void **state)
{
    const char *program = PYTHON " $SOURCE/fixtures/programs/python_task_lock.py";
    struct child *healthy = child_start("%s shares", program),
                 *hung = child_start("%s keeps", program);
    child_expect(healthy, "ready");
    child_expect(hung, "ready");
    struct child *alarm = child_start("psample --until-hang 1 -p %d -o hung.smp", hung->pid),
                 *quiet[3];
    for (size_t i = 0; i < COUNT_OF(quiet); i++)
        quiet[i] = child_start("psample --until-hang 1 -d 6 -p %d -o %zu.smp", healthy->pid, i);
    assert_matches(run_ok("psample --dump -p %d", hung->pid), "\\`Blocked: 2 tasks wait behind");
    assert_int_equal(child_wait(alarm).status, 3);
    assert_matches(run_ok("psample-report --format hang hung.smp"),
                   "\\`Blocked: 2 tasks wait behind");
    for (size_t i = 0; i < COUNT_OF(quiet); i++)
        assert_int_equal(child_wait(quiet[i]).status, 0);
}

/* The job changes its frames every 50 ns, so a read that is not of one instant shows. */
static void running_frames_are_of_one_instant(UNUSED void **state)
{
    const char *samplers[] = {"psample", test_format("%s psample", without_perf())};
    for (size_t i = 0; i < 2; i++) {
        struct python_profile profile = python_profile(PYTHON, "flicker 150000", samplers[i]);
        require(folded_count(profile.folded, "only_left") > 0);
        require(folded_count(profile.folded, "only_right") > 0);
    }
}

/* At a low priority on the job's own CPU, psample comes to the frames long after a tick. */
static void a_late_copy_is_never_joined_to_the_first_tick(UNUSED void **state)
{
    enum { RECORDINGS = 40 };
    const char *on_one_cpu = test_format("taskset -c %d", sched_getcpu());
    struct child *job = child_start(
        "%s " PYTHON " $SOURCE/fixtures/programs/python_job.py native 100000", on_one_cpu);
    child_expect(job, "ready");
    child_send(job, "\n");
    char *folded = run_ok("for i in $(seq %d); do %s nice -n 2 psample -F 200 -d 0.04 -p %d -o "
                          "run.smp && psample-report --format folded run.smp; done",
                          RECORDINGS, on_one_cpu, job->pid);
    require(folded_count(folded, ";run;") > 0);
    assert_int_equal(folded_count(folded, "left;deflate") + folded_count(folded, "left;zlib"), 0);
}

static void freed_code_keeps_its_own_name(UNUSED void **state)
{
    const char *samplers[] = {"psample", test_format("%s psample", without_perf())};
    for (size_t i = 0; i < 2; i++) {
        char *folded = python_profile(PYTHON, "made 600", samplers[i]).folded;
        require(folded_count(folded, "made_one") > 0 && folded_count(folded, "made_two") > 0);
    }
}

static void brief_waits_have_their_own_frames(UNUSED void **state)
{
    char *folded = python_profile(PYTHON, "naps 1500", "psample").folded;
    uint64_t in_nap = folded_count(folded, ";run;nap;clock_nanosleep");
    uint64_t in_doze = folded_count(folded, ";run;doze;clock_nanosleep");
    require(in_nap > 0 && in_doze > 0);
    assert_int_equal(folded_count(folded, ";clock_nanosleep"), in_nap + in_doze);
}

static void every_view_has_them(UNUSED void **state)
{
    assert_matches(python_profile(PYTHON, "native 600", "psample").folded, ";run;squeeze;deflate");
    static const char *const views[] = {"summary", "events",    "tree",       "top",   "flamegraph",
                                        "html",    "callgrind", "speedscope", "chrome"};
    for (size_t i = 0; i < sizeof views / sizeof *views; i++)
        assert_contains(run_ok("psample-report --format %s -o out last.smp && cat out", views[i]),
                        "squeeze");
    run_ok("psample-report --format pprof -o out last.smp && zcat -f out | grep -q python_job.py");
    assert_matches(run_ok("psample-report --format source last.smp"), "^[0-9]+ +total = only_left");

    char *native = run_ok("psample-report --native --format folded last.smp");
    assert_contains(native, "_PyEval_EvalFrameDefault");
    assert_lacks(native, "squeeze");
    run_ok("psample-report --format symbolize -o named.smp last.smp");
    assert_matches(run_ok("psample-report --format folded named.smp"), ";run;squeeze;deflate");
    /* As on a machine that has no Python. */
    run_ok("sed 's|/usr/bin/python|/nowhere/python|' last.smp >away.smp");
    assert_contains(run_ok("psample-report --format folded away.smp"), ";run;left;only_left");
}

static struct child *start_endless_job(const char *prefix)
{
    struct child *job = child_start("%s " PYTHON " $SOURCE/" JOB " calls 100000000", prefix);
    child_expect(job, "ready");
    child_send(job, "\n");
    return job;
}

static void each_segment_names_its_frames(UNUSED void **state)
{
    struct child *job = start_endless_job("");
    await_computing(job->pid);
    run_ok("psample --rotate 1 -d 2 -o job.smp -p %d", job->pid);
    assert_contains(run_ok("psample-report --format folded $(ls job*.smp* | sed -n 2p)"),
                    ";descend;run;left");
    run_ok("psample --no-runtime -s 20 -o plain.smp -p %d", job->pid);
    assert_lacks(read_text("plain.smp"), "language=python");
}

static void in_a_container(UNUSED void **state)
{
    test_needs_root();
    struct child *outer = start_hung("unshare --pid --fork --mount-proc --kill-child " PYTHON
                                     " $SOURCE/fixtures/corpus/hung_python.py inversion-rlock");
    json_object *report = report_parse(run_ok("psample --dump --json -f -p %d", outer->pid));
    assert_only_cycle(report, "teller", "auditor");
}

/* At a low rate, the first sample in the library is the one that is held. */
static void loaded_into_another_program(void **state)
{
    struct child *host = child_start(
        "%s $(" PYTHON " -c 'import sysconfig; print(sysconfig.get_config_var(\"INSTSONAME\"))')",
        fixture_build("python_host.c", "gcc -O2 -g -rdynamic -- -ldl"));
    child_expect(host, "started");
    struct child *sampler = psample_start("%s -o host.smp -p %d", (const char *)*state, host->pid);
    WAIT_UNTIL(run_shell("grep -q ^E: host.smp").status == 0);
    child_send(host, "\n");
    child_expect(host, "ready");
    WAIT_UNTIL(run_shell("grep -q function=plugin host.smp").status == 0);
    await_quiet(host->pid);
    assert_matches(run_ok("psample --dump -p %d", host->pid),
                   "host_callback at python_host.c.*\n(.*\n)+ +plugin at <string>:3\n"
                   " +<module> at <string>:4\n +main at python_host.c");
    child_kill(sampler);
}

static void await_answers(void)
{
    WAIT_UNTIL(strstr(run_shell(PYTHON " $SOURCE/" WEB " /").out, "fine"));
}

static char *dump_after_hang(struct child *server)
{
    child_start(PYTHON " $SOURCE/" WEB " /hang");
    child_expect(server, "hanging");
    return run_shell("psample --dump -d 0.3 -f -p %d", server->pid).out;
}

static void gunicorn_worker_deadlocks(void **state)
{
    struct child *server = child_start("/usr/bin/gunicorn %s --timeout 600 --bind unix:web.sock "
                                       "--pythonpath $SOURCE/fixtures/programs python_web",
                                       (const char *)*state);
    await_answers();
    await_quiet(server->pid);
    run_ok("psample --dump --check -f -p %d", server->pid);
    char *text = dump_after_hang(server);
    assert_matches(text, "^Deadlock: ");
    assert_contains(text, "Lock python_web.sessions");
    assert_contains(text, test_format("in refresh at python_web.py:%d",
                                      source_line_of(WEB, "marker: refresh")));
}

static void asyncio_server_is_blocked_by_a_call(UNUSED void **state)
{
    struct child *server = child_start(PYTHON " $SOURCE/" WEB);
    await_answers();
    await_quiet(server->pid);
    assert_verdict(report_dump(server->pid), "idle");
    char *text = dump_after_hang(server);
    assert_matches(text, "^Blocked: .*event loop");
    assert_contains(text, test_format("answer at python_web.py:%d",
                                      source_line_of(WEB, "marker: synchronous")));
}

int main(UNUSED int argc, char **argv)
{
    tests_enter_whole_view(argv[0]);
    setenv("PYTHONDONTWRITEBYTECODE", "1", 1);
    const struct CMUnitTest tests[] = {
        HANG_TEST(frames_are_the_interpreters_own),
        HANG_TEST(running_frames_are_of_one_instant),
        HANG_TEST(a_late_copy_is_never_joined_to_the_first_tick),
        HANG_TEST(freed_code_keeps_its_own_name),
        HANG_TEST(a_task_lock_that_changes_hands_is_no_hang),
        HANG_TEST(brief_waits_have_their_own_frames),
        HANG_TEST(every_view_has_them),
        HANG_TEST(each_segment_names_its_frames),
        HANG_TEST(in_a_container),
        HANG_CASE("loaded into another program", loaded_into_another_program, ""),
        HANG_CASE("loaded between two rounds", loaded_into_another_program, "-F 2"),
        HANG_CASE("gunicorn, sync workers", gunicorn_worker_deadlocks, "--workers 2"),
        HANG_CASE("gunicorn, threads", gunicorn_worker_deadlocks, "--workers 2 --threads 3"),
        HANG_TEST(asyncio_server_is_blocked_by_a_call),
    };
    return RUN_TESTS(tests);
}
