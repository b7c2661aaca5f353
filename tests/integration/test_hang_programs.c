/* Real programs, hung in the ways that they really hang. */
#include "tests/support/cores.h"

#include "tests/support/proc_view.h"

#include <unistd.h>

static char *dump_that_starts(pid_t pid, const char *start)
{
    char *text = run_ok("psample --dump -p %d", pid);
    assert_matches(text, test_format("\\`%s", start));
    return text;
}

static void python_waits_before_it_reads(UNUSED void **state)
{
    struct child *python =
        start_hung("/usr/bin/python3 -c 'import subprocess\n"
                   "child = subprocess.Popen([\"seq\", \"1000000\"], stdout=subprocess.PIPE)\n"
                   "print(\"ready\", flush=True); child.wait()'");
    json_object *report = report_dump(python->pid);
    assert_surveyed_cycle(report, "MainThread", "seq");
    assert_waits(report, "seq", "pipe", "MainThread");
}

static void python_without_its_runtime_is_still_blocked(UNUSED void **state)
{
    struct child *python = start_hung(
        "/usr/bin/python3 -c 'import threading\n"
        "lock = threading.Lock(); lock.acquire(); threading.Thread(target=lock.acquire).start()\n"
        "print(\"ready\", flush=True); lock.acquire()'");
    char *text = run_ok("psample --dump --no-runtime -p %d", python->pid);
    assert_matches(text,
                   "\\`Blocked: .*no thread is left to wake it.*cannot see into Python.*py-spy");
    assert_contains(text, "waits on semaphore");
    assert_contains(text, "only a signal can wake this process");
}

static void a_client_waits_behind_redis_in_a_loop(UNUSED void **state)
{
    struct child *redis =
        child_start("redis-server --port 0 --unixsocket redis.sock --save '' --logfile redis.log");
    WAIT_UNTIL(run_shell("redis-cli -s redis.sock ping").status == 0);
    await_quiet(redis->pid);
    assert_contains(dump_that_starts(redis->pid, "Idle: "), "unix redis.sock (listening)");

    struct child *client = child_start("redis-cli -s redis.sock eval 'while true do end' 0");
    await_computing(redis->pid);
    await_quiet(client->pid);
    struct run run = run_shell("psample --dump --check -p %d", client->pid);
    assert_matches(run.out, test_format("\\`.*behind process %d \\(redis-server\\)", redis->pid));
    assert_int_equal(run.status, 3);
}

static void node_is_idle_then_loops(UNUSED void **state)
{
    struct child *node = child_start(
        "node -e 'process.stdin.on(\"data\", () => { for (;;); }); console.log(\"ready\")'");
    child_expect(node, "ready");
    await_quiet(node->pid);
    assert_contains(dump_that_starts(node->pid, "Waiting: .*cannot see into Node.js"),
                    "waits in epoll");
    child_send(node, "\n");
    await_computing(node->pid);
    assert_contains(dump_that_starts(node->pid, "Spinning: "),
                    test_format("thread %d (", node->pid));
}

static void rust_locks_have_a_kind_and_a_holder(UNUSED void **state)
{
    pid_t pid = start_hung("%s", fixture_build("waits_rust.rs", "rustc -O -g --edition 2021"))->pid;
    /* The runtime's way into main and into a thread is on every stack, and tells nothing. */
    char *summary = run_ok("psample -q -s 3 -p %d && psample-report", pid);
    assert_lacks(summary, "catch_unwind");
    assert_lacks(summary, "call_once");
    assert_lacks(summary, "thread_start");

    json_object *report = report_dump(pid);
    assert_only_cycle(report, "left", "right");
    assert_waits(report, "right", "mutex", "left");
    assert_waits(report, "left", "rwlock", "right");
    assert_waits(report, "waits_rust", "condvar", NULL);
    assert_contains(report_text(report_thread(report, "right"), "waits_for.object"), "ORDERS");

    json_object *core = core_report("%s", core_by_gcore(pid));
    assert_verdict(core, "deadlock");
    json_object *live = report_thread(report, "right");
    json_object *twin = report_thread_with_id(core, report_text(live, "tid"));
    require(twin);
    assert_string_equal(report_text(twin, "waits_for.kind"), "mutex");
    assert_string_equal(report_text(twin, "waits_for.object"),
                        report_text(live, "waits_for.object"));
}

static void psql_waits_behind_its_backend(UNUSED void **state)
{
    const char *tools = run_ok("ls -d /usr/lib/postgresql/*/bin | tail -1 | tr -d '\\n'");
    const char *as_user =
        geteuid() == 0 ? "setpriv --reuid nobody --regid nogroup --clear-groups" : "";
    char *folder =
        run_ok("folder=$(mktemp -d /tmp/psample-pg-XXXXXX); chmod 777 $folder; printf %%s $folder");
    test_defer("%s %s/pg_ctl -D %s/data -m immediate stop; rm -rf %s", as_user, tools, folder,
               folder);
    run_ok("cd /; %s %s/initdb -N -U tester -D %s/data", as_user, tools, folder);
    run_ok("cd /; %s %s/pg_ctl -D %s/data -w -l %s/log -o \"-k %s -h ''\" start", as_user, tools,
           folder, folder, folder);

    char *psql = test_format("%s/psql -XAtq -h %s -U tester postgres", tools, folder);
    struct child *holder = child_start("%s", psql), *waiter = child_start("%s", psql);
    child_send(holder, "select 'held', pg_advisory_lock(1);\n");
    child_expect(holder, "held");
    child_send(waiter, "select 'backend ' || pg_backend_pid();\nselect pg_advisory_lock(1);\n");
    char *backend = child_expect(waiter, "backend ");
    WAIT_UNTIL(run_ok("%s -c 'select 1 from pg_locks where not granted'", psql)[0] == '1');
    pid_t server =
        (pid_t)strtol(read_text(test_format("%s/data/postmaster.pid", folder)), NULL, 10);
    await_quiet(server);
    await_quiet(waiter->pid);
    char *text = dump_that_starts(waiter->pid, "Blocked: ");
    assert_contains(text, test_format("process %s (postgres)", backend));
    assert_contains(text, "waits for a PostgreSQL lock");
}

static void hundreds_of_dumps_of_contention_raise_no_alarm(UNUSED void **state)
{
    enum { AT_ONCE = 4, ROUNDS = 50 };
    struct child *target = child_start("%s contention 12", fixture_build("waits.c", "gcc -O2 -g"));
    child_expect(target, "ready");
    for (int round = 0; round < ROUNDS; round++) {
        struct child *dumps[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++)
            dumps[i] = report_start(target->pid);
        for (int i = 0; i < AT_ONCE; i++) {
            json_object *report = report_finish(dumps[i]);
            assert_string_equal(report_text(report, "cycles"), "[]");
            assert_lacks(report_text(report, "threads"), "gone_holder");
        }
    }
}

int main(UNUSED int argc, char **argv)
{
    tests_enter_whole_view(argv[0]);
    const struct CMUnitTest tests[] = {
        HANG_TEST(python_waits_before_it_reads),
        HANG_TEST(python_without_its_runtime_is_still_blocked),
        HANG_TEST(a_client_waits_behind_redis_in_a_loop),
        HANG_TEST(node_is_idle_then_loops),
        HANG_TEST(rust_locks_have_a_kind_and_a_holder),
        HANG_TEST(psql_waits_behind_its_backend),
        HANG_TEST(hundreds_of_dumps_of_contention_raise_no_alarm),
    };
    return RUN_TESTS(tests);
}
