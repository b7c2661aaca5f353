/* psample neither hangs nor loses the stack, whatever state the target is in. */
#include "tests/support/host.h"
#include "tests/support/target.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static char *folded(const char *filters)
{
    return run_ok("psample-report --format folded %s run.smp", filters);
}

static char *sample(pid_t pid, const char *options)
{
    run_ok("psample -p %d -o run.smp %s", pid, options);
    return folded("");
}

/* For a recording that is still being made, and may be empty yet. */
static bool recording_shows(const char *filters, const char *function)
{
    return strstr(run_shell("psample-report --format folded %s run.smp", filters).out, function);
}

static void finish(struct child *psample)
{
    kill(psample->pid, SIGINT);
    assert_int_equal(child_wait(psample).status, 0);
}

static void an_uninterruptible_thread_is_read(void **state UNUSED)
{
    struct child *target = target_start("awkward.c", "vfork");
    WAIT_UNTIL(run_shell("pgrep -P %d", target->pid).status == 0 &&
               thread_state(target->pid) == 'D');
    assert_int_equal(folded_count(sample(target->pid, "-s 10"), "wait_in_vfork"), 10);
    assert_contains(read_text("run.smp"), ";s=D");
    assert_left_alone(target->pid);
}

static void a_thread_that_turns_uninterruptible_is_released(void **state UNUSED)
{
    struct child *target = target_start("awkward.c", "vfork-often");
    char *stacks = sample(target->pid, "-F 10000 -s 15000");
    assert_int_equal(folded_count(stacks, ""), 15000);
    assert_true(folded_count(stacks, "wait_in_vfork") > 7500);
    assert_left_alone(target->pid);
}

static void a_stopped_process_stays_stopped(void **state UNUSED)
{
    struct child *target = target_start("awkward.c", "doze");
    kill(target->pid, SIGSTOP);
    WAIT_UNTIL(thread_state(target->pid) == 'T');
    assert_int_equal(folded_count(sample(target->pid, "-s 5"), "main"), 5);
    assert_contains(read_text("run.smp"), ";s=T");
    assert_true(all_threads_untraced_in(target->pid, "T"));
}

static void job_control_works_while_sampling(void **state UNUSED)
{
    struct child *target = target_start("awkward.c", "crowd 1 2");
    struct child *psample = psample_start("-p %d -F 2000 -o run.smp", target->pid);
    for (int i = 0; i < 50; i++) {
        kill(target->pid, SIGSTOP);
        WAIT_UNTIL(all_threads_untraced_in(target->pid, "T"));
        kill(target->pid, SIGCONT);
        WAIT_UNTIL(all_threads_untraced_in(target->pid, "RS"));
    }
    finish(psample);
    assert_left_alone(target->pid);
}

struct freezer {
    const char *mount, *file, *freeze, *thaw, *frozen;
};

static void a_frozen_process_is_read(void **state)
{
    const struct freezer *freezer = *state;
    test_needs_root();
    char *mount = run_ok("findmnt -n -o TARGET %s | head -1 | tr -d '\\n'", freezer->mount);
    char *group = test_format("%s/psample-test-%d", mount, getpid());
    if (!*mount || run_shell("mkdir %s", group).status != 0)
        test_skip("no such cgroup can be made here");
    test_defer("echo %s >%s/%s; until rmdir %s; do sleep 0.01; done", freezer->thaw, group,
               freezer->file, group);
    struct child *target = target_start("awkward.c", "crowd 1 1");
    run_ok("cd %s && echo %d >cgroup.procs && echo %s >%s", group, target->pid, freezer->freeze,
           freezer->file);
    WAIT_UNTIL(run_shell("cd %s && grep -q %s", group, freezer->frozen).status == 0);

    char *stacks = sample(target->pid, "-s 5");
    run_ok("echo %s >%s/%s", freezer->thaw, group, freezer->file);
    assert_int_equal(folded_count(stacks, ""), 4 * 5);
    assert_int_equal(folded_count(stacks, ";main;"), 5);
    assert_left_alone(target->pid);
}

static void threads_outlive_a_zombie_leader(void **state UNUSED)
{
    struct child *target = target_start("awkward.c", "zombie-leader");
    WAIT_UNTIL(thread_state(target->pid) == 'Z');
    char *stacks = sample(target->pid, "-s 30");
    assert_int_equal(folded_count(stacks, ""), 2 * 30);
    assert_contains(stacks, "doze");
    assert_contains(stacks, "spin_for");
}

static void short_lived_threads_are_seen(void **state UNUSED)
{
    if (test_is_emulated())
        test_skip("an emulated round outlasts such a thread");
    struct child *target = target_start("awkward.c", "churn");
    assert_contains(sample(target->pid, "-F 5000 -s 3000"), "live_briefly");
    assert_int_equal(folded_count(folded(test_format("--tid %d", target->pid)), ""), 3000);
    assert_left_alone(target->pid);
}

static void sampling_goes_on_through_execs_from_threads(void **state UNUSED)
{
    if (yama_restricts())
        test_skip("Yama forgets what a process allowed when one of its threads calls exec");
    struct child *target = target_start("awkward.c", "exec");
    struct child *psample = psample_start("-p %d -F 5000 -o run.smp", target->pid);
    WAIT_UNTIL(run_shell("test $(grep -c '^#: process' run.smp) -gt 150").status == 0);
    finish(psample);
    assert_contains(folded(""), "spin_for");
    assert_left_alone(target->pid);
}

static void another_tracer_is_named(void **state UNUSED)
{
    struct child *tracer = child_start("%s traced", fixture_build("awkward.c", "gcc -O2 -g"));
    pid_t pid = (pid_t)strtol(child_expect(tracer, "child "), NULL, 10);
    child_send(tracer, run_ok("ls /proc/%d/task", pid));
    child_expect(tracer, "ready");
    child_expect(tracer, "ready");
    WAIT_UNTIL(thread_state(pid) == 'S');
    struct run run = run_shell("psample -p %d -s 10 -o run.smp", pid);
    assert_int_equal(run.status, 0);
    assert_contains(run.err, test_format("traced by other-tracer (pid %d)", tracer->pid));
    assert_int_equal(folded_count(folded(""), "doze"), 10);
}

static void a_reused_pid_is_not_the_target(void **state UNUSED)
{
    test_needs_root();
    if (run_shell("unshare -pf --mount-proc sh -c 'echo 9 >/proc/sys/kernel/ns_last_pid'").status)
        test_skip("no pid namespace can be made here");
    /* psample is held still while its target is replaced. */
    write_text(
        "replace.sh",
        "echo 499 >/proc/sys/kernel/ns_last_pid; sleep 600 & first=$!\n"
        "until grep -q sleep /proc/$first/comm && grep -q ') S' /proc/$first/stat; do :; done\n"
        "mkfifo ready; psample -p $first -F 1000 -o run.smp --ready-fd 3 3>ready & job=$!\n"
        "read line <ready; worker=$(pgrep -P $job); kill -STOP $worker\n"
        "kill -KILL $first; wait $first\n"
        "echo 499 >/proc/sys/kernel/ns_last_pid; tail -f /dev/null & echo $first $!\n"
        "kill -CONT $worker; wait $job\n");
    assert_string_equal(run_ok("unshare -pf --mount-proc --kill-child sh replace.sh"), "500 500\n");
    assert_int_equal(count_occurrences(read_text("run.smp"), "#: process"), 1);
}

static void children_are_followed_on_request(void **state UNUSED)
{
    struct child *target = target_start("awkward.c", "fork");
    struct child *psample = psample_start("-f -p %d -o run.smp", target->pid);
    child_send(target, "\n");
    char *only_child = test_format("--pid %s", child_expect(target, "child "));
    WAIT_UNTIL(recording_shows(only_child, "be_child"));
    finish(psample);
    assert_lacks(sample(target->pid, "-s 5"), "be_child");
    assert_contains(sample(target->pid, "-f -s 5"), "be_child");
}

static void an_ordinary_user_samples_own_processes(void **state UNUSED)
{
    const char *as_user = geteuid() == 0 ? AS_NOBODY : "";
    run_ok("cp %s %s . && chmod 777 .", fixture_build("awkward.c", "gcc -O2 -g"),
           build_path("psample"));
    struct child *target = child_start("%s ./awkward crowd 2 1", as_user);
    child_expect(target, "ready");
    run_ok("%s ./psample -p %d -s 50 -o run.smp", as_user, target->pid);
    assert_contains(folded("--state blocked"), "doze");
    assert_contains(folded("--state running"), "spin_for");
    assert_left_alone(target->pid);
}

static struct child *start_sleeping_crowd(int sleepers)
{
    struct child *target = target_start("awkward.c", test_format("crowd %d 0", sleepers));
    WAIT_UNTIL(all_threads_untraced_in(target->pid, "S"));
    /* A thread is in state S a moment before it leaves its CPU. */
    WAIT_UNTIL(run_shell("grep -q running /proc/%d/task/*/syscall", target->pid).status != 0);
    return target;
}

static void a_low_open_file_limit_loses_no_thread(void **state UNUSED)
{
    struct child *target = start_sleeping_crowd(300);
    run_ok("ulimit -n 64 && psample -p %d -s 10 -o run.smp", target->pid);
    assert_int_equal(folded_count(folded(""), "doze"), 300 * 10);
}

static void sleeping_threads_are_read_once_and_not_woken(void **state UNUSED)
{
    struct child *target = start_sleeping_crowd(200);
    uint64_t before = times_run(target->pid);
    assert_int_equal(folded_count(sample(target->pid, "-F 1000 -s 200"), "doze"), 200 * 200);
    assert_int_equal(times_run(target->pid), before);
    assert_in_range(count_occurrences(read_text("run.smp"), "\nE: "), 202,
                    test_is_emulated() ? 204 : 202);
}

/* A thread's first tick may be read only after it has gone to sleep. */
static void a_thread_that_waited_for_a_cpu_is_seen_to_fall_asleep(void **state UNUSED)
{
    for (int i = 0; i < (test_is_emulated() ? 1 : 6); i++) {
        struct child *target = target_start("awkward.c", "settle");
        run_ok("taskset -p -c %d %d", sched_getcpu(), target->pid);
        struct child *psample = psample_start("-F 500 -p %d -o run.smp", target->pid);
        child_send(target, "\n");
        WAIT_UNTIL(
            strstr(run_shell("psample-report --format hang run.smp").out, "101 threads wait"));
        finish(psample);
        child_kill(target);
        run_ok("rm run.smp");
    }
}

static void one_thread_that_wakes_in_a_crowd_is_noticed(void **state UNUSED)
{
    struct child *target = start_sleeping_crowd(200);
    struct child *psample = psample_start("-p %d -o run.smp", target->pid);
    /* After a quiet second the process's clock is read less often. */
    WAIT_UNTIL(run_shell("test $(grep -c '^#: round' run.smp) -gt 150").status == 0);
    child_send(target, "\n");
    WAIT_UNTIL(recording_shows("--thread awake", "doze"));
    finish(psample);
}

static void rounds_that_were_slept_through_are_written_in_order(void **state UNUSED)
{
    struct child *psample = psample_start("-p %d -o run.smp", start_sleeping_crowd(1000)->pid);
    WAIT_UNTIL(run_shell("test $(grep -c '^#: round' run.smp) -gt 100").status == 0);
    finish(psample);
    run_ok("sed -n 's/^#: round t=//p' run.smp | sort -cn");
    size_t rounds = count_occurrences(read_text("run.smp"), "\n#: round ");
    /* Only a round that came late stands for several. */
    uint64_t extra = strtoull(run_ok("sed -n 's/^#: round .* n=//p' run.smp | { s=0; while read -r "
                                     "n; do s=$((s + n - 1)); done; echo $s; }"),
                              NULL, 10);
    assert_int_equal(folded_count(folded(""), "doze"), 1000 * (rounds + extra));
}

static void threads_waiting_for_a_cpu_count_in_every_round(void **state UNUSED)
{
    struct child *target = target_start("awkward.c", "crowd 0 12");
    run_ok("taskset -a -p -c %d %d", sched_getcpu(), target->pid);
    assert_int_equal(folded_count(sample(target->pid, "-F 500 -s 250"), ""), 14 * 250);
    assert_true(folded_count(folded("--state running"), "spin") >= 12 * 250 / 2);
    assert_contains(run_ok("psample-report run.smp"), "of their running time");
    assert_left_alone(target->pid);
}

static void a_rate_that_cannot_be_kept_is_lowered(void **state UNUSED)
{
    struct child *target = target_start("awkward.c", "crowd 20 1");
    struct run run = run_shell("psample -p %d -F 100000 -s 100000 -o run.smp", target->pid);
    assert_contains(run.err, "cannot keep 100000 Hz");
    assert_int_equal(folded_count(folded(""), ""), 23 * 100000);
}

static void sampling_does_not_lock_on_to_periodic_work(void **state UNUSED)
{
    struct child *target = target_start("awkward.c", "periodic");
    char *stacks = sample(target->pid, "-F 100 -s 200");
    /* In step, one of the two would get next to nothing. */
    assert_in_range(folded_count(stacks, "first_quarter"), 5, 150);
}

int main(void)
{
    static const struct freezer version_1 = {"-t cgroup -O freezer", "freezer.state", "FROZEN",
                                             "THAWED", "FROZEN freezer.state"};
    static const struct freezer version_2 = {"-t cgroup2", "cgroup.freeze", "1", "0",
                                             "'frozen 1' cgroup.events"};
    const struct CMUnitTest tests[] = {
        TEST(an_uninterruptible_thread_is_read),
        TEST(a_thread_that_turns_uninterruptible_is_released),
        TEST(a_stopped_process_stays_stopped),
        TEST(job_control_works_while_sampling),
        TEST_CASE("a_frozen_cgroup_v1_is_read", a_frozen_process_is_read, &version_1),
        TEST_CASE("a_frozen_cgroup_v2_is_read", a_frozen_process_is_read, &version_2),
        TEST(threads_outlive_a_zombie_leader),
        TEST(short_lived_threads_are_seen),
        TEST(sampling_goes_on_through_execs_from_threads),
        TEST(another_tracer_is_named),
        TEST(a_reused_pid_is_not_the_target),
        TEST(children_are_followed_on_request),
        TEST(an_ordinary_user_samples_own_processes),
        TEST(a_low_open_file_limit_loses_no_thread),
        TEST(sleeping_threads_are_read_once_and_not_woken),
        TEST(a_thread_that_waited_for_a_cpu_is_seen_to_fall_asleep),
        TEST(one_thread_that_wakes_in_a_crowd_is_noticed),
        TEST(rounds_that_were_slept_through_are_written_in_order),
        TEST(threads_waiting_for_a_cpu_count_in_every_round),
        TEST(a_rate_that_cannot_be_kept_is_lowered),
        TEST(sampling_does_not_lock_on_to_periodic_work),
    };
    return RUN_TESTS(tests);
}
