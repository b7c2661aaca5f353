/* --syscalls with no stop. The ptrace engine and strace say what it should record. */
#include "base/array.h"
#include "base/buffer.h"
#include "format/reader.h"
#include "sampler/engine/trace/tracepoints/program.h"
#include "tests/support/traced.h"

#include <ctype.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define IN_PID_NAMESPACE "unshare --pid --fork --mount-proc"

static char *program(void)
{
    return fixture_build("traced_kinds.c", "gcc -O2 -g");
}

static char *events(void)
{
    return traced_read("psample.smp").events;
}

static double seconds_now(void)
{
    return (double)clock_unix() / NS_PER_SECOND;
}

/* What one id did. Signals are apart, since a tracer changes the moment at which one is seen. */
struct story {
    pid_t tid;
    struct buffer calls, signals;
};

struct stories {
    struct story items[16];
    size_t count;
};

static struct story *story_of(struct stories *stories, pid_t tid)
{
    ARRAY_FOR_EACH(story, stories) {
        if (story->tid == tid)
            return story;
    }
    require(stories->count < COUNT_OF(stories->items));
    stories->items[stories->count].tid = tid;
    return &stories->items[stories->count++];
}

/* Leaves out addresses, inodes and, if asked, every number. */
static void append_lasting(struct buffer *out, const char *text, bool has_ids)
{
    for (const char *at = text ? text : ""; *at;) {
        size_t hex = strncmp(at, "0x", 2) == 0 ? strspn(at + 2, "0123456789abcdef") : 0;
        bool is_inode = at - text > 1 && strncmp(at - 2, ":[", 2) == 0;
        if (hex > 5)
            at += 2 + hex;
        else if (isdigit(*at) && (has_ids || is_inode))
            at += strspn(at, "0123456789");
        else
            buffer_append_char(out, *at++);
    }
}

static void tell_call(struct buffer *out, const struct syscall_record *call)
{
    bool has_ids = strstr(" getpid gettid set_tid_address clone clone3 kill tgkill wait4 waitpid "
                          "pidfd_open rt_sigreturn sigreturn syscall_434 ",
                          test_format(" %s ", call->name));
    buffer_printf(out, "%s(", call->name);
    append_lasting(out, call->arguments, has_ids);
    buffer_append_string(out, ") = ");
    append_lasting(out, call->result, has_ids);
    buffer_printf(out, " %d %d\n", call->under_way, call->unfinished);
}

static struct error *tell(void *stories, const struct record *record)
{
    if (record->kind == RECORD_SYSCALL)
        tell_call(&story_of(stories, record->syscall.tid)->calls, &record->syscall);
    if (record->kind == RECORD_SIGNAL) {
        struct buffer *out = &story_of(stories, record->signal.tid)->signals;
        append_lasting(out, record->signal.details, true);
        buffer_append_char(out, '\n');
    }
    if (record->kind == RECORD_SPAWN)
        buffer_printf(&story_of(stories, record->spawn.child_tid)->calls, "born as a %s\n",
                      record->spawn.child_pid == record->spawn.pid ? "thread" : "process");
    if (record->kind == RECORD_EXEC)
        buffer_printf(&story_of(stories, record->exec.pid)->calls, "exec %s %d\n",
                      record->exec.path, record->exec.former_tid == record->exec.pid);
    if (record->kind == RECORD_EXIT)
        buffer_printf(&story_of(stories, record->exit.tid)->calls, "exit %d %d\n",
                      record->exit.has_status, record->exit.status);
    return NULL;
}

/* Of the first `count` ids that appear. */
static char *read_stories(const char *path, size_t count)
{
    struct stories stories = {0};
    struct buffer all = {0};
    assert_null(recording_read(path, (struct record_sink){tell, &stories}));
    ARRAY_FOR_EACH(story, &stories) {
        if (story < stories.items + count)
            buffer_printf(&all, "%s%s\n", buffer_string(&story->calls),
                          buffer_string(&story->signals));
        buffer_deinit(&story->calls);
        buffer_deinit(&story->signals);
    }
    return test_own(buffer_take(&all));
}

struct comparison {
    const char *compiler, *options, *mode;
    size_t ids;           /* the others poll, and so differ from run to run */
    const char *expected; /* so that the two cannot agree on nothing */
};

static void test_engines_agree(void **state)
{
    const struct comparison *comparison = *state;
    test_needs_tracepoints();
    char *command =
        test_format("%s %s %s", comparison->options,
                    fixture_build("traced_kinds.c", comparison->compiler), comparison->mode);
    int status = run_shell("psample -o ptrace.smp --engine ptrace %s", command).status;
    assert_int_equal(run_shell("psample --no-stop %s", command).status, status);
    write_text("ptrace", read_stories("ptrace.smp", comparison->ids));
    write_text("perf", read_stories("psample.smp", comparison->ids));
    /* A thread that a signal ends can leave its call before the signal's own event is sent. */
    run_ok("sed -i -E '/= \\? ERESTARTSYS .* 0 0$/{N;s/ERESTARTSYS .* 0 0\\nexit /0 1\\nexit /}' "
           "ptrace perf");
    assert_string_equal(run_shell("diff ptrace perf | cut -c -400").out, "");
    assert_matches(events(), comparison->expected);
    assert_lacks(events(), "note lost");
}

static void test_calls_and_paths_are_those_of_strace(UNUSED void **state)
{
    test_needs_tracepoints();
    const char *list = "dup2,openat,close,dup3,unlinkat,memfd_create,pipe2,symlinkat";
    run_ok("psample --no-stop --syscalls=%s %s arguments", list, program());
    write_text("ours", events());
    /* The name, and then each descriptor with its path. strace puts "(deleted)" after the ">". */
    const char *keep = "sed -E 's/:\\[[0-9]+\\]//g; s/AT_FDCWD<[^>]*>//; s/ ?\\(deleted\\)//g; "
                       "s/\\\\[<>]|\\\\7[46]//g; s/^(dup.\\([^,]*, [0-9]+)<[^>]*>/\\1/; "
                       "s/<(pid|anon_inode:.pidfd)[^>]*>//' | "
                       "grep -oE '^[a-z0-9_]+\\(|[0-9]+<[^>]*>| = -?[0-9]+ E[A-Z]+'";
    char *theirs =
        run_ok("strace -y -e trace=?%s -o log %s arguments && <log %s", list, program(), keep);
    assert_contains(theirs, "/moved");
    assert_string_equal(run_ok("<ours %s", keep), theirs);
}

static void test_short_lived_children_are_named(UNUSED void **state)
{
    test_needs_tracepoints();
    run_ok("psample --no-stop --syscalls=chdir --syscall-stacks sh -c '%s slow; env true a b; :'",
           program());
    char *recording = read_text("psample.smp");
    assert_matches(recording, "^#: process .* name=env executable=/usr/bin/env "
                              "command_line=env%20true%20a%20b$");
    assert_matches(recording, "^#: process .* name=true .* command_line=true%20a%20b$");
    assert_contains(run_ok("psample-report --format events"), "fail_to_enter");
}

static void test_only_those_asked_for_are_traced(UNUSED void **state)
{
    test_needs_tracepoints();
    struct child *target = target_start("traced_kinds.c", "numbered 10");
    struct child *bystander = target_start("traced_kinds.c", "numbered 20");
    struct child *psample = psample_start("--engine perf --syscalls -p %d", target->pid);
    assert_left_alone(target->pid);
    child_send(bystander, "x");
    child_expect(bystander, "done");
    child_send(target, "x");
    child_wait(target);
    struct run run = child_wait(psample);
    assert_int_equal(run.status, 0);
    assert_lacks(run.err, "ptrace");
    assert_int_equal(count_occurrences(events(), "lseek("), 20);
    assert_string_equal(run_ok("grep -o ' pid=[0-9]*' psample.smp | sort -u"),
                        test_format(" pid=%d\n", target->pid));
}

static void test_ids_are_those_of_our_pid_namespace(UNUSED void **state)
{
    test_needs_tracepoints();
    if (run_shell(IN_PID_NAMESPACE " true").status)
        test_skip("needs pid namespaces");
    /* Both inside one, and the target inside another. */
    write_text("inside",
               test_format("mkfifo go ready\n"
                           "unshare --pid --fork %s numbered 3 <go >out &\n"
                           "exec 3>go; until [ -s out ]; do sleep 0.01; done\n"
                           "pid=$(cat /proc/$!/task/$!/children); echo $pid\n"
                           "psample --no-stop --syscalls --ready-fd 4 -p $! 4>ready 3>&- &\n"
                           "read _ <ready; printf x >&3; exec 3>&-; wait\n",
                           program()));
    int pid = atoi(run_ok(IN_PID_NAMESPACE " sh inside"));
    char *recording = read_text("psample.smp");
    assert_matches(recording, test_format("^#: process .* pid=%d .*inner_pid=1 ", pid));
    assert_matches(recording, test_format("^#: thread .* pid=%d tid=[0-9]+ inner_tid=2 ", pid));
    assert_int_equal(
        count_occurrences(recording, test_format(" pid=%d tid=%d name=lseek", pid, pid)), 3);
    assert_int_equal(count_occurrences(recording, "name=lseek"), 6);
    assert_matches(recording, test_format("^#: exit .* pid=%d tid=%d has_status=1$", pid, pid));
}

struct tally {
    uint64_t kept, lost, mismatched;
};

static struct error *count_seeks(void *context, const struct record *record)
{
    struct tally *tally = context;
    const struct syscall_record *call = &record->syscall;
    if (record->kind == RECORD_NOTE && strcmp(record->note.topic, NOTE_LOST_CALLS) == 0)
        tally->lost += record->note.count;
    if (record->kind == RECORD_SYSCALL) {
        tally->kept++;
        tally->mismatched +=
            call->unfinished || atol(strchr(call->arguments, ',') + 1) != call->value;
    }
    return NULL;
}

/* The ring fills while the worker is stopped, and again as it catches up. */
static void test_lost_calls_are_counted_and_never_paired(UNUSED void **state)
{
    enum { BURST = 60000, CALLS = 2 * 2 * BURST };
    test_needs_tracepoints();
    if (sysconf(_SC_NPROCESSORS_ONLN) > 8)
        test_skip("the ring grows with the processors");
    struct child *target = target_start("traced_kinds.c", test_format("numbered %d", BURST));
    struct child *psample = psample_start("--no-stop --syscalls=lseek -p %d", target->pid);
    pid_t worker = first_child(psample);
    kill(worker, SIGSTOP);
    WAIT_UNTIL(all_threads_untraced_in(worker, "T"));
    child_send(target, "x");
    child_expect(target, "done");
    child_send(target, "x");
    kill(worker, SIGCONT);
    child_wait(target);
    assert_contains(child_wait(psample).err, "syscalls were lost");
    struct tally tally = {0};
    assert_null(recording_read("psample.smp", (struct record_sink){count_seeks, &tally}));
    assert_true(tally.lost > 0 && tally.kept > 0);
    assert_int_equal(tally.kept + tally.lost, CALLS);
    assert_int_equal(tally.mismatched, 0);
    assert_matches(run_ok("psample-report --format syscalls"),
                   test_format("syscalls were lost.*\\(%" PRIu64 " in all\\)", tally.lost));
}

/* Both threads outrun the reader, on its own processor, by more than the ring holds. */
static void test_the_default_loses_nothing(UNUSED void **state)
{
    enum { BURST = 100000 };
    test_needs_tracepoints();
    DESTROY(error) struct error *doubt = trace_program_check_completeness();
    if (doubt)
        test_skip("ptrace is the default on this kernel");
    struct run run = run_shell("printf x | taskset -c %d psample --syscalls=lseek %s numbered %d",
                               sched_getcpu(), program(), BURST);
    assert_lacks(run.err, "ptrace");
    struct tally tally = {0};
    assert_null(recording_read("psample.smp", (struct record_sink){count_seeks, &tally}));
    assert_int_equal(tally.kept, 2 * BURST);
    assert_int_equal(tally.lost + tally.mismatched, 0);
}

static void test_kernels_that_preempt_programs(UNUSED void **state)
{
    assert_false(kernel_preempts_programs("6.12.9-amd64", "#1 SMP PREEMPT_DYNAMIC", ""));
    assert_false(kernel_preempts_programs("7.1", "#1 SMP", ""));
    assert_false(kernel_preempts_programs("7.1", "#1 SMP PREEMPT_DYNAMIC", "ro preempt=none"));
    assert_true(kernel_preempts_programs("7.0.1", "#1 SMP PREEMPT_DYNAMIC", "ro"));
    assert_true(kernel_preempts_programs("10", "#1 SMP PREEMPT_RT", "preempt=none"));
}

static void test_times_are_those_of_our_time_namespace(UNUSED void **state)
{
    const char *shifted = "unshare --time --monotonic 100000 --fork";
    test_needs_tracepoints();
    if (run_shell("%s true", shifted).status)
        test_skip("needs time namespaces");
    double before = seconds_now();
    run_ok("%s psample --no-stop --syscalls=chdir %s slow", shifted, program());
    double time = atof(run_ok("sed -n 's/^#: syscall t=//p' psample.smp"));
    assert_true(time > before - 1 && time < seconds_now() + 1);
}

static void test_filter_keeps_slow_or_failed_calls(void **state)
{
    const char *engine = *state;
    if (strstr(engine, "no-stop"))
        test_needs_tracepoints();
    run_ok("psample %s --syscalls=chdir,clock_nanosleep --failed %s slow", engine, program());
    assert_matches(events(), "^note filtered\nexec .*\nchdir\\(\"nowhere\"\\) = -1 ENOENT .*$");
    assert_int_equal(count_occurrences(events(), ") = "), 1);

    run_ok("psample %s --syscalls=chdir,clock_nanosleep --failed --slower-than 60ms "
           "--syscall-stacks %s slow",
           engine, program());
    assert_matches(run_ok("psample-report --format events | tr -d '\n'"),
                   "tv_nsec=60000000.*sleep_long.*nowhere.*fail_to_enter");
    const char *warning = "only the syscalls that failed or took at least 60 ms";
    assert_contains(run_ok("psample-report --format syscalls"), warning);
    assert_contains(run_ok("psample-report --format syscalls --json"), warning);
    assert_contains(run_ok("psample-report"), warning);
    assert_contains(run_shell("psample-report --format events").err, warning);
}

/* The last call's entry never left the kernel, and its path was in an absent page. */
static void test_filter_keeps_calls_at_both_ends(UNUSED void **state)
{
    test_needs_tracepoints();
    struct child *target = target_start("traced_kinds.c", "hang");
    WAIT_UNTIL(all_threads_asleep(target->pid, 1));
    struct child *psample = psample_start(
        "--syscalls=read,openat --slower-than 0.001ms --syscall-stacks -p %d", target->pid);
    child_send(target, "x");
    WAIT_UNTIL(!run_shell("grep -q '^%d ' /proc/%d/syscall", SYS_openat, target->pid).status);
    kill(psample->pid, SIGINT);
    child_wait(psample);
    assert_matches(events(),
                   "^stack [4-9]\nread\\(0<pipe:.* = 1 under-way\n"
                   "stack [4-9]\nopenat\\(AT_FDCWD, \"fifo\", O_RDONLY\\) = \\? unfinished$");
}

static void test_ptrace_stays_where_tracepoints_are_refused(UNUSED void **state)
{
    const char *user = geteuid() ? "" : "setpriv --bounding-set -bpf,-perfmon,-sys_admin";
    struct run run = run_shell("%s psample --syscalls %s slow", user, program());
    assert_int_equal(count_occurrences(run.err, "stops a thread twice for every syscall"), 1);
    assert_contains(events(), "chdir(\"nowhere\")");
    run = run_shell("%s psample --no-stop --syscalls touch ran; echo $?; test -e ran", user);
    assert_contains(run.err, "tracepoints need");
    assert_string_equal(run.out, "1\n");
    assert_int_equal(run.status, 1);
}

#define AGREE(name, ...) TEST_CASE(name, test_engines_agree, (&(struct comparison){__VA_ARGS__}))
#define NATIVE "gcc -O2 -g"

int main(void)
{
    const struct CMUnitTest tests[] = {
        AGREE("arguments_agree", NATIVE, "--buffers 9000", "arguments", 1, "iov_base=\"lo world\""),
#ifdef __x86_64__
        AGREE("i386_arguments_agree", "gcc -m32 -O2 -g", "--buffers 8", "arguments", 1,
              "^recvfrom\\(.*\"again\""),
#endif
        AGREE("absent_pages_agree", NATIVE, "--buffers 20", "absent-pages", 1,
              "\\[\"first\", \"nothing\", \"last\"\\]"),
        AGREE("restarts_agree", NATIVE, "--syscalls", "restarts", 1, "= \\? ERESTARTSYS"),
        AGREE("children_agree", NATIVE, "--syscalls", "children", 5, "si_signo=SIGSEGV"),
        AGREE("exec_from_a_thread_agrees", NATIVE, "--syscalls=%process", "thread-exec", 2,
              "^exec .* from a thread$"),
        AGREE("calls_that_seccomp_refuses_agree", NATIVE, "--syscalls=chdir", "refused", 1,
              "^chdir\\(\"forbidden\"\\) = -1 EPERM"),
        TEST(test_calls_and_paths_are_those_of_strace),
        TEST(test_short_lived_children_are_named),
        TEST(test_only_those_asked_for_are_traced),
        TEST(test_ids_are_those_of_our_pid_namespace),
        TEST(test_lost_calls_are_counted_and_never_paired),
        TEST(test_the_default_loses_nothing),
        TEST(test_kernels_that_preempt_programs),
        TEST(test_times_are_those_of_our_time_namespace),
        TEST_CASE("filter_in_the_kernel", test_filter_keeps_slow_or_failed_calls, "--no-stop"),
        TEST_CASE("filter_under_ptrace", test_filter_keeps_slow_or_failed_calls, "--engine ptrace"),
        TEST(test_filter_keeps_calls_at_both_ends),
        TEST(test_ptrace_stays_where_tracepoints_are_refused),
    };
    return RUN_TESTS(tests);
}
