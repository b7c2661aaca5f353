#include "sampler/engine/perf/events.h"
#include "tests/support/host.h"
#include "tests/support/traced.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SOURCE "traced_syscalls.c"
#define UNHARMED "1 1 10 1048576"

static char *program(void)
{
    return fixture_build(SOURCE, "gcc -O2 -g");
}

static const char *engine(void **state)
{
    if (strcmp(*state, "--no-stop") == 0)
        test_needs_tracepoints();
    return *state;
}

static char *events(void)
{
    return traced_read("psample.smp").events;
}

static const char *recording(void)
{
    return access("psample.smp", F_OK) ? "" : read_text("psample.smp");
}

static void stop_recording(struct child *psample)
{
    kill(psample->pid, SIGINT);
    assert_int_equal(child_wait(psample).status, 0);
}

static void test_calls_are_decoded(void **state)
{
    char *path = fixture_build(SOURCE, *state);
    assert_int_equal(run_shell("psample --engine ptrace --syscalls %s various", path).status, 5);
    char *text = events();
    char *beginning =
        test_format("exec %s\nexecve(\"%s\", [\"%s\", \"various\"], 0x", path, path, path);
    assert_memory_equal(text, beginning, strlen(beginning));
    /* NOLINTBEGIN(bugprone-suspicious-missing-comma): long patterns */
    static const char *const lines[] = {
        "^openat\\(AT_FDCWD, \"a \\\\\"file\\\\\"\\\\n\", O_RDWR\\|O_CREAT\\|O_TRUNC, 0640\\) = "
        "3</.*/a \"file\"\\\\n>$",
        "^write\\(3</.*>, 0x[0-9a-f]+, 7\\) = 7$",
        "^pread64\\(3</.*>, 0x[0-9a-f]+, 8, 1\\) = 6$",
        "^dup[23]\\(3</dev/null>, 50(, 0)?\\) = 50</dev/null>$",
        "^p?poll\\(\\[\\{fd=50</dev/null>, events=POLLIN\\}\\], 1, (5|.*5000000.*)\\) = 1$",
        "^openat\\(AT_FDCWD, \"missing\", O_RDONLY\\) = -1 ENOENT \\(No such file or directory\\)$",
        "^chdir\\(0x8\\) = -1 EFAULT",
        "^mmap2?\\(NULL, 12345, PROT_READ, MAP_PRIVATE\\|MAP_ANONYMOUS, -1, 0\\) = "
        "0x[0-9a-f]{8,12}$",
        "^syscall_999\\(0x1, 0x2, 0x3, 0x4, 0x5, 0x6\\) = -1 ENOSYS",
        "^socket\\(AF_UNIX, SOCK_STREAM\\|SOCK_CLOEXEC, 0\\) = 4<socket:",
        "^bind\\(4<socket:.*>, \\{sa_family=AF_UNIX, sun_path=\"socket\"\\}, 110\\) = 0$",
        "sin_port=htons\\(0\\), sin_addr=inet_addr\\(\"127.0.0.1\"\\)\\}, 16\\) = 0$",
        "^kill\\([0-9]+, SIGUSR1\\) = 0\n--- \\{si_signo=SIGUSR1, si_code=SI_USER, si_pid=[0-9]+,",
        "^spawn process$",
        "^exec /bin/sh$",
        "^exit_group\\(7\\) = \\? unfinished$",
        "si_signo=SIGCHLD, si_code=CLD_EXITED, si_pid=[0-9]+, si_uid=[0-9]+, si_status=7\\}",
    };
    /* NOLINTEND(bugprone-suspicious-missing-comma) */
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++)
        assert_matches(text, lines[i]);
    assert_lacks(text, "secret");
    assert_matches(recording(), "^#: exit .* status=1792$");
}

static void test_buffers_are_recorded_on_request(UNUSED void **state)
{
    run_shell("psample --engine ptrace --syscalls=write,pread64,writev --buffers 4 %s various",
              program());
    char *text = events();
    assert_contains(text, ">, \"secr\"..., 7) = 7\n");
    assert_contains(text, ">, \"ecre\"..., 8, 1) = 6\n");
    assert_contains(text, "[{iov_base=\"ab\", iov_len=2}, {iov_base=\"c\", iov_len=1}], 2) = 3\n");
    assert_lacks(text, "openat");
}

static void test_list_takes_classes(UNUSED void **state)
{
    run_shell("psample --syscalls=%%network,unlink,unlinkat %s various", program());
    assert_int_equal(count_occurrences(events(), ") = "), 5);
    run_shell("psample '--syscalls=!%%file' %s various", program());
    assert_lacks(events(), "openat(");
    assert_contains(events(), "syscall_999(");

    struct run run = run_shell("psample --syscalls=raed touch ran; echo $?; test -e ran");
    assert_string_equal(run.out, "2\n");
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "'raed' is neither a syscall nor a class");
}

/* The high rate makes many samples meet a syscall's entry. */
static void test_counts_equal_straces(void **state)
{
    run_ok("psample %s -F 2000 --syscalls %s threads 1000", engine(state), program());
    char *text = test_format("\n%s", events());
    char *table =
        run_ok("strace -f -c -U calls,name -o table %s threads 1000; tail -n +3 table", program());
    size_t compared = 0;
    for (char *line; (line = strsep(&table, "\n")) && line[0] != '-';) {
        char *name;
        size_t count = strtoul(line, &name, 10);
        /* How often threads wait for each other, and whether they share stacks, is up to chance. */
        if (strstr(" futex mmap munmap mprotect", name))
            continue;
        if (count_occurrences(text, test_format("\n%s(", name + 1)) != count)
            test_fail("strace counts %zu of%s", count, name);
        compared += count;
    }
    assert_true(compared > 4000);
    assert_int_equal(count_occurrences(text, "spawn thread"), 4);
}

static struct child *start_fragile(void)
{
    struct child *target = target_start(SOURCE, "fragile");
    WAIT_UNTIL(all_threads_asleep(target->pid, 5));
    return target;
}

static void test_attach_and_detach_are_unseen(void **state)
{
    struct child *target = start_fragile();
    struct child *psample = psample_start("%s --syscalls -p %d", engine(state), target->pid);
    WAIT_UNTIL(all_threads_asleep(target->pid, 5));
    uint64_t runs = times_run(target->pid);
    stop_recording(psample);
    assert_left_alone(target->pid);
    assert_int_equal(times_run(target->pid), runs);
    assert_int_equal(count_occurrences(events(), "= ? under-way unfinished\n"), 5);
    assert_matches(events(),
                   "^" HOST_EPOLL_WAIT "\\(.*, 1, -1(, NULL, 8)?\\) = \\? under-way unfinished$");
    child_send(target, "x");
    assert_string_equal(child_expect(target, "results "), UNHARMED);
}

static void test_calls_under_way_get_their_results(void **state)
{
    struct child *target = start_fragile();
    struct child *psample = psample_start("%s --syscalls -p %d", engine(state), target->pid);
    child_send(target, "x");
    assert_string_equal(child_expect(target, "results "), UNHARMED);
    assert_int_equal(child_wait(psample).status, 0);
    assert_matches(events(),
                   "^" HOST_EPOLL_WAIT
                   "\\(.*\\[\\{events=EPOLLIN, data=0\\}\\], 1, -1(, NULL, 8)?\\) = 1 under-way$");
    assert_matches(events(), "^rt_sigtimedwait\\(\\[SIGUSR1\\], .* = 10 under-way$");
}

static void test_only_handled_signals_end_a_wait(void **state)
{
    char *out = run_ok("psample %s %s signals", (char *)*state, program());
    assert_string_equal(out, "ignored 0 in full\nhandled -4\n");
}

/* Attaching turns a timed sleep into restart_syscall, as far as /proc knows. */
static void test_samples_name_a_call_that_the_attach_restarted(void **state UNUSED)
{
    struct child *target = child_start("sleep 600");
    WAIT_UNTIL(
        !run_shell("grep -q '^%d ' /proc/%d/syscall", SYS_clock_nanosleep, target->pid).status);
    const char *summary =
        run_ok("psample -q --engine ptrace --syscalls -s 20 -p %d && psample-report", target->pid);
    assert_contains(summary, "blocks in clock_nanosleep");
    assert_lacks(summary, "restart_syscall");
}

static void test_job_control_passes_through(void **state)
{
    struct child *target = target_start(SOURCE, "echo");
    struct child *psample = psample_start("%s --syscalls -p %d", engine(state), target->pid);
    kill(target->pid, SIGSTOP);
    WAIT_UNTIL(strstr(recording(), "name=SIGSTOP"));
    child_send(target, "a");
    uint64_t runs = count_occurrences(recording(), "#: round");
    WAIT_UNTIL(count_occurrences(recording(), "#: round") > runs);
    assert_lacks(recording(), "name=write");
    kill(target->pid, SIGCONT);
    assert_string_equal(child_expect(target, "echo "), "a");

    kill(target->pid, SIGSTOP);
    WAIT_UNTIL(count_occurrences(recording(), "name=SIGSTOP") == 2);
    stop_recording(psample);
    WAIT_UNTIL(all_threads_untraced_in(target->pid, "T"));

    stop_recording(psample_start("%s --syscalls -p %d", engine(state), target->pid));
    WAIT_UNTIL(all_threads_untraced_in(target->pid, "T"));
    kill(target->pid, SIGCONT);
    child_send(target, "b");
    assert_string_equal(child_expect(target, "echo "), "b");
}

static void test_exec_from_a_thread(void **state)
{
    assert_int_equal(
        run_shell("psample %s --syscalls %s thread-exec", engine(state), program()).status, 9);
    assert_matches(events(), "^exec /bin/sh from a thread\nexecve\\(\"/bin/sh\", .* = 0$");
    assert_contains(events(), "exit_group(9)");
}

static void test_zombie_leader(void **state)
{
    struct child *target = target_start(SOURCE, "leaderless");
    WAIT_UNTIL(thread_state(target->pid) == 'Z');
    struct child *psample = psample_start("%s --syscalls -p %d", engine(state), target->pid);
    child_send(target, "a");
    assert_int_equal(child_wait(target).status, 0);
    assert_int_equal(child_wait(psample).status, 0);
    assert_matches(events(), "^write\\(1<pipe.*, 7\\) = 7$");
}

static void test_uninterruptible_thread_is_released(void **state)
{
    struct child *target = target_start(SOURCE, "stuck");
    WAIT_UNTIL(thread_state(target->pid) == 'D' && thread_state(first_child(target)) == 'S');
    stop_recording(psample_start("%s --syscalls -p %d", engine(state), target->pid));
    assert_matches(events(), "^" HOST_VFORK "\\(.*\\) = \\? under-way unfinished");
    assert_matches(events(), "^read\\(0<pipe.* under-way unfinished$");
    child_send(target, "x");
    child_expect(target, "released");
    assert_left_alone(target->pid);
}

static void test_busy_target_survives_many_attachments(void **state)
{
    struct child *target = target_start(SOURCE, "busy");
    for (int i = 0; i < 8; i++) {
        run_ok("psample %s -q -F 1000 -d 30ms --syscalls -p %d", engine(state), target->pid);
        assert_left_alone(target->pid);
    }
    child_send(target, "x");
    assert_string_equal(child_expect(target, "faults "), "0");
}

static void test_target_outlives_a_killed_psample(void **state)
{
    struct child *target = target_start(SOURCE, "busy");
    for (int i = 0; i < 4; i++) {
        struct child *psample = psample_start("%s --syscalls -p %d", engine(state), target->pid);
        kill(i % 2 ? first_child(psample) : psample->pid, SIGKILL);
        child_wait(psample);
        WAIT_UNTIL(all_threads_untraced_in(target->pid, "RSDZX"));
    }
    assert_int_equal(child_wait(target).status, 0);
}

static void test_second_tracer_is_named(UNUSED void **state)
{
    struct child *target = target_start(SOURCE, "echo");
    struct child *first = psample_start("--engine ptrace --syscalls -p %d", target->pid);
    struct run run =
        run_shell("psample -o second.smp --engine ptrace --syscalls -p %d", target->pid);
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "already traced by psample");
    stop_recording(first);
}

static void test_sampling_goes_on(void **state)
{
    bool kernel_allowed;
    struct error *refusal = perf_check_access(&kernel_allowed);
    bool has_perf = !refusal && geteuid() == 0;
    error_destroy(refusal);
    if (!has_perf && (strstr(*state, "perf") || strstr(*state, "-e ")))
        test_skip("needs root and perf events");
    struct child *target = target_start(SOURCE, "compute");
    struct child *psample = psample_start("%s -p %d", (char *)*state, target->pid);
    WAIT_UNTIL(count_occurrences(recording(), "r_" HOST_PC "=") > 3);
    stop_recording(psample);
    assert_contains(run_ok("psample-report --format folded"), ";main;compute ");
}

static void test_each_call_gets_its_stack(void **state)
{
    run_shell("psample %s --syscalls=chdir,bind --syscall-stacks %s various", engine(state),
              program());
    assert_matches(events(), "^stack [4-9]\nchdir\\(.*\nstack [3-9]\nbind\\(.*\nstack [3-9]\nbind");
}

#define WITH_EACH_ENGINE(name)                        \
    TEST_CASE(#name, test_##name, "--engine ptrace"), \
        TEST_CASE(#name "_with_no_stop", test_##name, "--no-stop")

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_CASE("calls_are_decoded", test_calls_are_decoded, "gcc -O2 -g"),
        TEST_CASE("i386_calls_are_decoded", test_calls_are_decoded, "gcc -m32 -O2 -g"),
        TEST(test_buffers_are_recorded_on_request),
        TEST(test_list_takes_classes),
        WITH_EACH_ENGINE(counts_equal_straces),
        WITH_EACH_ENGINE(attach_and_detach_are_unseen),
        WITH_EACH_ENGINE(calls_under_way_get_their_results),
        TEST_CASE("signals_under_syscalls", test_only_handled_signals_end_a_wait,
                  "--engine ptrace --syscalls"),
        TEST_CASE("signals_under_func", test_only_handled_signals_end_a_wait,
                  "--func 'wait_under*'"),
        TEST(test_samples_name_a_call_that_the_attach_restarted),
        WITH_EACH_ENGINE(job_control_passes_through),
        WITH_EACH_ENGINE(exec_from_a_thread),
        WITH_EACH_ENGINE(zombie_leader),
        WITH_EACH_ENGINE(uninterruptible_thread_is_released),
        TEST_CASE("busy_target_survives_many_attachments",
                  test_busy_target_survives_many_attachments, "--engine ptrace"),
        WITH_EACH_ENGINE(target_outlives_a_killed_psample),
        TEST(test_second_tracer_is_named),
        TEST_CASE("sampling_beside_syscalls", test_sampling_goes_on, "--syscalls"),
        TEST_CASE("sampling_beside_func", test_sampling_goes_on, "--func various"),
        TEST_CASE("sampling_beside_stops", test_sampling_goes_on, "--syscalls --syscall-stacks"),
        TEST_CASE("event_beside_syscalls", test_sampling_goes_on, "--syscalls -e cpu-clock"),
        TEST_CASE("perf_beside_syscalls", test_sampling_goes_on, "--syscalls --engine perf"),
        TEST_CASE("event_beside_func", test_sampling_goes_on, "--func various -e cpu-clock"),
        WITH_EACH_ENGINE(each_call_gets_its_stack),
    };
    return RUN_TESTS(tests);
}
