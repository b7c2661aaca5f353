#include "tests/support/java.h"

#include "base/buffer.h"
#include "base/text.h"
#include "tests/support/cores.h"
#include "tests/support/target.h"

#include <inttypes.h>
#include <math.h>
#include <sched.h>
#include <signal.h>

/* fixture_build adds "-o FOLDER SOURCE". */
#define JAVAC                                                                                     \
    "sh -c 'mkdir -p $1 && javac -J-XX:TieredStopAtLevel=1 -g -Xlint:-options --release 8 -d $1 " \
    "$2'"

const char *java_classes(const char *source)
{
    const char *given = getenv("GIVEN_FIXTURES");
    return given ? test_format("%s/classes", given) : fixture_build(source, JAVAC);
}

const char *java_hangs_classes(void)
{
    return java_classes("../corpus/Hangs.java");
}

const char *java_work_classes(void)
{
    return java_classes("Work.java");
}

static struct child *start(struct java java, const char *classes, const char *words)
{
    struct child *child = child_start("%sjava -Xmx64m -XX:-UsePerfData %s -cp %s %s", java.bin,
                                      java.flags, classes, words);
    child_expect(child, "ready");
    return child;
}

struct child *java_start_hangs(struct java java, const char *cases)
{
    return start(java, java_hangs_classes(),
                 test_format("Hangs %s %s", cases,
                             fixture_build("java_native.c", "gcc -O2 -g -shared -fPIC")));
}

struct child *java_start_work(struct java java, const char *job)
{
    return start(java, java_work_classes(), test_format("Work %s", job));
}

/* jstack adds the address of a hidden class to its name. */
static void append_frame(struct buffer *out, const char *function, const char *place)
{
    const char *method = strrchr(function, '.');
    int length = (int)strcspn(function, "/");
    require(method);
    buffer_printf(out, "%.*s%s(%s)\n", function[length] ? length : (int)(method - function),
                  function, method, place);
}

char *java_frames_of(json_object *thread)
{
    struct buffer text = {0};
    json_object *frames = report_value(thread, "frames");
    for (size_t i = 0; i < json_object_array_length(frames); i++) {
        json_object *frame = json_object_array_get_idx(frames, i);
        if (strcmp(report_text(frame, "language"), "java") != 0)
            continue;
        int line = json_object_get_int(report_value(frame, "line"));
        append_frame(&text, report_text(frame, "function"),
                     line ? test_format("%s:%d", text_base_name(report_text(frame, "file")), line)
                          : "");
    }
    return test_own(buffer_take(&text));
}

static bool compare_thread(json_object *report, char *block)
{
    struct buffer frames = {0};
    const char *name = strsep(&block, "\""), *state = NULL;
    for (char *line; (line = strsep(&block, "\n"));) {
        if (text_starts_with(line, "   java.lang.Thread.State: "))
            state = strchr(line, ':') + 2;
        if (!text_starts_with(line, "\tat "))
            continue;
        line += strlen("\tat ");
        const char *function = strsep(&line, "("), *place = text_base_name(strsep(&line, ")"));
        append_frame(&frames, function, strchr(place, ':') ? place : "");
    }
    const char *expected = test_own(buffer_take(&frames));
    /* jstack writes what is beyond 16 bits in Java's own encoding. */
    if (!*expected || text_starts_with(name, "sleeps "))
        return false;
    json_object *thread = report_thread(report, name);
    const char *found = java_frames_of(thread);
    if (strcmp(found, expected) != 0)
        test_fail("jstack has for %s:\n%s\nand psample:\n%s", name, expected, found);
    assert_string_equal(report_text(thread, "runtime_state"), state);
    return true;
}

size_t java_assert_like_jstack(json_object *report, const char *jstack)
{
    size_t count = 0;
    char *text = test_format("%s", jstack), *end = strstr(text, "\nJNI global ref");
    require(end);
    *end = '\0';
    for (char *block = strstr(text, "\n\""), *next; block; block = next) {
        next = strstr(block + 1, "\n\"");
        if (next)
            *next = '\0';
        count += compare_thread(report, block + 2);
    }
    return count;
}

static void assert_object(json_object *report, const char *thread, const char *kind,
                          const char *holder, const char *object)
{
    assert_waits(report, thread, kind, holder);
    assert_contains(report_text(report_thread(report, thread), "waits_for.object"), object);
}

static void assert_deadlocked(json_object *report, const char *thread, const char *kind,
                              const char *holder, const char *object)
{
    assert_object(report, thread, kind, holder, object);
    assert_string_equal(report_text(report_thread(report, thread), "verdict"), "deadlock");
}

static void assert_all_waits(json_object *report)
{
    const char *teller = "teller with a long name";
    assert_verdict(report, "deadlock");
    assert_lacks(report_text(report, "task_notes"), "virtual");
    assert_string_equal(report_text(report, "certainty"), "proved");
    assert_deadlocked(report, teller, "mutex", "auditor", "Hangs$Accounts");
    assert_deadlocked(report, "auditor", "mutex", teller, "Hangs$Ledger");
    assert_deadlocked(report, "first", "rwlock", "second", "ReentrantReadWriteLock");
    assert_deadlocked(report, "second", "mutex", "first", "ReentrantLock");
    assert_deadlocked(report, "upgrader", "rwlock", "upgrader", "ReentrantReadWriteLock");
    assert_deadlocked(report, "left", "once", "right", "Hangs$Right");
    assert_deadlocked(report, "right", "once", "left", "Hangs$Left");
    assert_deadlocked(report, "native-first", "mutex", "monitor-first", "java.lang.Object");
    assert_deadlocked(report, "monitor-first", "mutex", "native-first", "native_lock");
    assert_object(report, "worker-1", "mutex", "sleeper", "Hangs.class");
    assert_object(report, "takes", "queue", NULL, "LinkedBlockingQueue");
    assert_object(report, "puts", "queue", NULL, "ArrayBlockingQueue");
    assert_object(report, "latch", "future", NULL, "CountDownLatch");
    assert_object(report, "future", "future", NULL, "CompletableFuture");
    assert_object(report, "semaphore", "semaphore", NULL, "Semaphore");
    assert_object(report, "barrier", "barrier", NULL, "CyclicBarrier");
    assert_object(report, "parks", "condvar", NULL, "Hangs$Accounts");
    assert_object(report, "waits", "condvar", NULL, "Hangs$Ledger.class");
    assert_waits(report, "sleeps \u00e9\u4e16\U0001F600", "sleep", NULL);
    assert_string_equal(report_text(report_thread(report, "Finalizer"), "internal"), "true");
    assert_string_not_equal(report_text(report_thread(report, "main"), "internal"), "true");

    const char *frames = report_text(report_thread(report, "native-first"), "frames");
    assert_matches(frames, "Hangs.lambda.*\"Java_Hangs_callBack\".*\"Hangs.callBack\".*Thread.run");
}

static bool all_cycles_are_proved(json_object *report)
{
    return json_object_array_length(report_value(report, "cycles")) == 5;
}

/* With no JDK, the JVM prints the same on SIGQUIT. */
static const char *dump_threads(struct java java, struct child *program)
{
    if (!getenv("GIVEN_FIXTURES"))
        return run_ok("%sjstack -J-XX:TieredStopAtLevel=1 %d", java.bin, program->pid);
    require(kill(program->pid, SIGQUIT) == 0);
    struct buffer text = {0};
    for (const char *line = ""; !text_starts_with(line, "JNI global ref");)
        buffer_printf(&text, "%s\n", line = child_expect(program, ""));
    return test_own(buffer_take(&text));
}

void java_check_hangs(struct java java, bool with_core)
{
    java.flags = test_format("-Xbatch %s", java.flags);
    struct child *program = java_start_hangs(
        java, "compiled,monitors,locks,upgrade,initialisers,mixed,convoy,pools,waits,collect");
    /* Java does not say when a thread has come to wait in native code, or for a class. */
    json_object *report;
    WAIT_UNTIL(all_cycles_are_proved(report = report_dump(program->pid)));
    assert_all_waits(report);
    if (!strstr(java.flags, "-Xint"))
        assert_matches(report_text(report_thread(report, "compiled-0"), "frames"),
                       "\"Hangs\\.[^}]*\"inlined\":true");
    const char *jstack = dump_threads(java, program);
    require(java_assert_like_jstack(report, jstack) >= 30);
    if (!with_core)
        return;
    report = core_report("%s", core_at_end(program, SIGABRT));
    assert_all_waits(report);
    java_assert_like_jstack(report, jstack);
}

/* Adds folded stacks of the main thread. Time spent waiting for a CPU is left out, since on a busy
 * machine it makes a few samples count for many. */
static const char *add_stacks(const char *folded)
{
    /* It fails if the thread was never on a CPU, which adds nothing. */
    struct run report =
        run_shell("psample-report --format folded --state cpu --thread main busy.smp");
    return test_format("%s%s", folded, report.out);
}

static const char *profile_more(pid_t pid, const char *folded)
{
    run_ok("psample -F 997 -d 0.5 -p %d -o busy.smp", pid);
    return add_stacks(folded);
}

/* The recording thread shares a CPU with a hog, so it reads names long after their samples, and is
 * put off in the midst of a stack. */
static const char *profile_more_late(pid_t pid, const char *folded)
{
    int cpu = sched_getcpu();
    struct child *hog = child_start("taskset -c %d sh -c 'while :; do :; done'", cpu);
    struct child *psample = psample_start("-F 997 -d 1 -p %d -o busy.smp", pid);
    run_shell("tid=$(grep -l psample-record /proc/%d/task/*/comm | cut -d/ -f5); "
              "taskset -p -c %d $tid && renice -n 12 -p $tid",
              psample_worker(psample), cpu);
    assert_int_equal(child_wait(psample).status, 0);
    child_kill(hog);
    return add_stacks(folded);
}

void java_check_running_stacks(struct java java)
{
    struct child *job = java_start_work(java, "mixture");
    const char *folded = "";
    WAIT_UNTIL(folded_count(folded = profile_more(job->pid, folded), "") >= 500 &&
               strstr(folded, "Work.mixture;Work.fibonacci;Work.fibonacci"));
    child_kill(job);
    uint64_t all = folded_count(folded, "") - folded_count(folded, "not-stopped"),
             whole = folded_count(folded, ";Work.main");
    if (whole < all * 95 / 100)
        test_fail("%.1f%% are whole:\n%s", 100.0 * (double)whole / (double)all, folded);
    assert_int_equal(folded_count(folded, "Work.fibonacci;java"), 0);
    assert_int_equal(folded_count(folded, "Work.main;Work.fibonacci"), 0);
    assert_int_equal(folded_count(folded, "Work.main;java.util"), 0);
}

static bool names_each_plugin(const char *folded)
{
    return strstr(folded, "PluginB") && strstr(folded, "PluginC") && strstr(folded, "PluginD");
}

void java_check_unloading(struct java java)
{
    enum { LATE_PROFILES = 4 };
    struct child *job = java_start_work(java, "plugins");
    const char *folded = "";
    WAIT_UNTIL(folded_count(folded = profile_more(job->pid, folded), "$Plugin") >= 300 &&
               names_each_plugin(folded));
    const char *late = "";
    for (unsigned i = 0; i < LATE_PROFILES; i++)
        late = profile_more_late(job->pid, late);
    WAIT_UNTIL(strstr(late = profile_more_late(job->pid, late), "[code that may have changed]"));
    child_kill(job);
    folded = test_format("%s%s", folded, late);
    for (const char *user = "BCD"; *user; user++) {
        for (const char *plugin = "BCD"; *plugin; plugin++) {
            const char *call = test_format("Work.use%c;Work.use;Work$Plugin%c", *user, *plugin);
            uint64_t count = folded_count(folded, call);
            if ((count > 0) != (*user == *plugin))
                test_fail("%" PRIu64 " samples have %s", count, call);
        }
    }
}

static bool main_waits_for_the_runtime(json_object *report)
{
    return strcmp(report_text(report_thread(report, "main"), "waits_for.kind"), "runtime") == 0;
}

void java_check_safepoint(struct java java)
{
    java.flags = "-Xbatch -XX:+UseSerialGC";
    struct child *program = java_start_hangs(java, "safepoint");
    json_object *report;
    WAIT_UNTIL(main_waits_for_the_runtime(report = report_dump(program->pid)));
    child_kill(program);
    assert_verdict(report, "blocked");
    assert_waits(report, "main", "runtime", "counter");
    assert_matches(report_text(report_thread(report, "main"), "waits_for.detail"),
                   "stopping all threads for [A-Za-z]*Collect");
    assert_matches(java_frames_of(report_thread(report, "counter")), "^Hangs.count\\(");
}

static json_object *find_carrier(json_object *report)
{
    json_object *threads = report_value(report, "threads");
    for (size_t i = 0; i < json_object_array_length(threads); i++) {
        json_object *thread = json_object_array_get_idx(threads, i);
        if (strstr(report_text(thread, "runtime_state"), "carrying") &&
            strcmp(report_text(thread, "syscall"), "read") == 0)
            return thread;
    }
    return NULL;
}

void java_check_virtual_thread(struct java java)
{
    struct child *program = java_start_hangs(java, "virtual");
    json_object *report, *carrier;
    WAIT_UNTIL((carrier = find_carrier(report = report_dump(program->pid))));
    assert_contains(report_text(report, "task_notes"), "it uses virtual threads");
    assert_matches(report_text(carrier, "runtime_state"), "virtual thread #[0-9]+ \"passenger\"");
    const char *frames = java_frames_of(carrier);
    assert_int_equal(count_occurrences(frames, "Hangs.mounted("), 6);
    assert_matches(frames, "Continuation.enter\\(.*\n(.*\n)?.*Continuation.run\\(");
    assert_contains(frames, "ForkJoinWorkerThread.run(");
}

struct java_shares java_measure_shares(struct child *job, unsigned rounds, unsigned rate)
{
    static const char *const methods[] = {"Work.heavy", "Work.medium", "Work.light"};
    struct java_shares shares = {0};
    struct child *psample =
        rate ? psample_start("-F %u -p %d -o shares.smp", rate, job->pid) : NULL;
    child_send(job, test_format("%u\n", rounds));
    char *figures = child_expect(job, "shares ");
    for (size_t i = 0; i < 3; i++)
        shares.truth[i] = strtod(figures, &figures);
    shares.elapsed = strtoll(figures, NULL, 10);
    if (!psample)
        return shares;
    kill(psample->pid, SIGINT);
    assert_int_equal(child_wait(psample).status, 0);
    const char *folded =
        run_ok("psample-report --format folded --state running --thread main shares.smp");
    for (size_t i = 0; i < 3; i++)
        shares.found[i] =
            100.0 * (double)folded_count(folded, methods[i]) / (double)folded_count(folded, "");
    return shares;
}

double java_largest_gap(const struct java_shares *shares)
{
    double gap = 0;
    for (size_t i = 0; i < 3; i++)
        gap = fmax(gap, fabs(shares->truth[i] - shares->found[i]));
    return gap;
}
