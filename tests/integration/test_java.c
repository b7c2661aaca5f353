/* The distribution's JVM. tests/versions/ has the others. */
#include "tests/support/cores.h"
#include "tests/support/java.h"
#include "tests/support/target.h"

#include <arpa/inet.h>
#include <signal.h>

static const struct java java = {"/usr/bin/", ""};

static void stacks_and_waits_are_as_jstack_has_them(UNUSED void **state)
{
    java_check_hangs(java, true);
}

static void running_stacks_are_whole(UNUSED void **state)
{
    java_check_running_stacks(java);
}

static void unloaded_code_leaves_no_name(void **state)
{
    java_check_unloading((struct java){java.bin, *state});
}

static void a_safepoint_names_the_late_thread(UNUSED void **state)
{
    java_check_safepoint(java);
}

static void shares_follow_the_threads_own_clock(UNUSED void **state)
{
    /* make bench holds a longer run to 3 points. */
    struct java_shares shares = java_measure_shares(java_start_work(java, "shares"), 1200, 997);
    if (java_largest_gap(&shares) > 10)
        test_fail("%.1f %.1f %.1f, in place of %.1f %.1f %.1f", shares.found[0], shares.found[1],
                  shares.found[2], shares.truth[0], shares.truth[1], shares.truth[2]);
}

static void a_stopped_jvm_shows_where_it_ran(void **state)
{
    pid_t pid = java_start_work((struct java){java.bin, *state}, "deep")->pid;
    await_computing(pid);
    kill(pid, SIGSTOP);
    WAIT_UNTIL(all_threads_untraced_in(pid, "T"));
    json_object *report = report_dump(pid);
    assert_verdict(report, "stopped");
    const char *frames = java_frames_of(report_thread(report, "main"));
    assert_int_equal(count_occurrences(frames, "Work.descend("), 1501);
    assert_contains(frames, "Work.main(");
    require(all_threads_untraced_in(pid, "T"));
}

static void a_dump_wakes_no_java_thread(UNUSED void **state)
{
    pid_t pid = java_start_hangs(java, "locks")->pid;
    const char *tid = report_text(report_thread(report_dump(pid), "first"), "tid");
    const char *path = test_format("/proc/%d/task/%s/schedstat", pid, tid),
               *before = read_text(path);
    assert_contains(java_frames_of(report_thread(report_dump(pid), "first")), "Hangs.lambda$locks");
    assert_string_equal(read_text(path), before);
    const char *native = run_ok("psample --dump --no-runtime -p %d", pid);
    assert_lacks(native, "Hangs.");
}

static void owners_are_found_in_another_pid_namespace(UNUSED void **state)
{
    test_needs_root();
    struct java contained = {"unshare --pid --fork --kill-child --mount-proc /usr/bin/", ""};
    pid_t outer = java_start_hangs(contained, "monitors")->pid;
    long pid = strtol(read_text(test_format("/proc/%d/task/%d/children", outer, outer)), NULL, 10);
    assert_only_cycle(report_dump((pid_t)pid), "teller with a long name", "auditor");
}

static void a_launched_jvm_is_read_once_it_has_started(UNUSED void **state)
{
    struct run run = run_shell(
        "echo 100 | psample -o launch.smp -- %sjava -Xmx64m -XX:-UsePerfData -cp %s Work shares",
        java.bin, java_work_classes());
    assert_int_equal(run.status, 0);
    assert_lacks(read_text("launch.smp"), "problem");
    assert_contains(run_ok("psample-report --format folded launch.smp"),
                    "Work.main;Work.shares;Work.heavy");
}

static unsigned free_port(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    require(bind(fd, (struct sockaddr *)&address, size) == 0 &&
            getsockname(fd, (struct sockaddr *)&address, &size) == 0);
    close(fd);
    return ntohs(address.sin_port);
}

/* With a long tick, no timer fires between the two looks. */
static void an_idle_zookeeper_is_healthy(UNUSED void **state)
{
    write_text("zoo.cfg", test_format("dataDir=data\nclientPortAddress=127.0.0.1\nclientPort=%u\n"
                                      "admin.enableServer=false\ntickTime=3000000\n",
                                      free_port()));
    struct child *server = child_start(
        "%sjava -Xmx64m -XX:-UsePerfData -XX:TieredStopAtLevel=1 "
        "-Dorg.slf4j.simpleLogger.logFile=System.out -cp "
        "$(printf '/usr/share/java/%%s.jar:' zookeeper zookeeper-jute slf4j-api slf4j-simple "
        "metrics-core snappy-java) org.apache.zookeeper.server.ZooKeeperServerMain zoo.cfg",
        java.bin);
    child_expect(server, "[main] INFO org.apache.zookeeper.audit.ZKAuditProvider");
    json_object *report;
    WAIT_UNTIL(strcmp(report_text(report = report_dump(server->pid), "verdict"), "idle") == 0);
    assert_waits(report, "SyncThread:0", "queue", NULL);
    require(java_assert_like_jstack(report, run_ok("%sjstack -J-XX:TieredStopAtLevel=1 %d",
                                                   java.bin, server->pid)) >= 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(stacks_and_waits_are_as_jstack_has_them),
        HANG_TEST(running_stacks_are_whole),
        HANG_CASE("unloaded by G1", unloaded_code_leaves_no_name, "-XX:+UseG1GC"),
        HANG_CASE("unloaded by Shenandoah", unloaded_code_leaves_no_name, "-XX:+UseShenandoahGC"),
        HANG_TEST(a_safepoint_names_the_late_thread),
        HANG_TEST(shares_follow_the_threads_own_clock),
        HANG_CASE("stopped in the interpreter", a_stopped_jvm_shows_where_it_ran, "-Xint"),
        HANG_CASE("stopped in compiled code", a_stopped_jvm_shows_where_it_ran, "-Xbatch"),
        HANG_TEST(a_dump_wakes_no_java_thread),
        HANG_TEST(owners_are_found_in_another_pid_namespace),
        HANG_TEST(a_launched_jvm_is_read_once_it_has_started),
        HANG_TEST(an_idle_zookeeper_is_healthy),
    };
    return RUN_TESTS(tests);
}
