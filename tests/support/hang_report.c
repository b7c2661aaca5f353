#include "tests/support/hang_report.h"

#include "sampler/target/live/thread.h"
#include "tests/support/children.h"
#include "tests/support/proc_view.h"

/* cmocka gives helpers no way to reach a test's state. */
static json_object *reports;

int hang_report_teardown(void **state)
{
    json_object_put(TAKE(reports));
    return test_teardown(state);
}

/* False if a thread is running. */
static bool add_run_counts(pid_t root, uint64_t *total)
{
    CLEANUP_ARRAY struct id_array pids = {0};
    ARRAY_PUSH(&pids, root);
    for (size_t i = 0; i < pids.count; i++) {
        DESTROY(target) struct target *process = NULL;
        DESTROY(error) struct error *error = live_target_open(pids.items[i], &process);
        CLEANUP_ARRAY struct id_array tids = {0};
        if (error || !target_list_threads(process, &tids))
            return false;
        ARRAY_FOR_EACH(tid, &tids) {
            struct thread_position position;
            struct run_mark mark;
            if (!target_read_position(process, *tid, &position) || position.running ||
                position.syscall == NO_SYSCALL || !target_read_run_mark(process, *tid, &mark))
                return false;
            *total += mark.run_count;
            proc_list_children(process, *tid, &pids);
        }
    }
    return true;
}

static bool is_quiet(pid_t pid)
{
    uint64_t before = 0, after = 0;
    return add_run_counts(pid, &before) && usleep(5000) == 0 && add_run_counts(pid, &after) &&
           before == after;
}

void await_quiet(pid_t pid)
{
    WAIT_UNTIL(is_quiet(pid));
}

static int64_t processor_time(pid_t pid)
{
    clockid_t clock;
    struct timespec time;
    require(clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0);
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

void await_computing(pid_t pid)
{
    int64_t enough = processor_time(pid) + 50 * NS_PER_MS;
    WAIT_UNTIL(processor_time(pid) >= enough);
}

struct child *start_hung(const char *format, ...)
{
    struct child *child = child_start("%s", TEST_FORMAT_ARGUMENTS(format));
    child_expect(child, "ready");
    await_quiet(child->pid);
    return child;
}

json_object *report_parse(const char *text)
{
    json_object *report = json_tokener_parse(text);
    if (!report)
        test_fail("not JSON: %s", text);
    if (!reports)
        reports = json_object_new_array();
    json_object_array_add(reports, report);
    return report;
}

struct child *report_start(pid_t pid)
{
    return child_start("psample --dump --json -p %d", pid);
}

json_object *report_finish(struct child *dump)
{
    struct run run = child_wait(dump);
    if (run.status != 0)
        test_fail("%s: status %d: %s", dump->command, run.status, run.err);
    return report_parse(run.out);
}

json_object *report_dump(pid_t pid)
{
    return report_finish(report_start(pid));
}

json_object *report_value(json_object *object, const char *path)
{
    for (char *rest = test_format("%s", path); rest && object;)
        object = json_object_object_get(object, strsep(&rest, "."));
    return object;
}

const char *report_text(json_object *object, const char *path)
{
    json_object *value = report_value(object, path);
    if (json_object_is_type(value, json_type_string))
        return json_object_get_string(value);
    return json_object_to_json_string_ext(value,
                                          JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
}

json_object *report_thread(json_object *report, const char *name)
{
    json_object *threads = report_value(report, "threads");
    for (size_t i = 0; i < json_object_array_length(threads); i++) {
        json_object *thread = json_object_array_get_idx(threads, i);
        if (strcmp(report_text(thread, "name"), name) == 0)
            return thread;
    }
    test_fail("no thread %s in %s", name, json_object_to_json_string(report));
}

static void expect(json_object *report, const char *what, const char *found, const char *wanted)
{
    if (strcmp(found, wanted) != 0)
        test_fail("%s is %s, not %s, in %s", what, found, wanted,
                  json_object_to_json_string(report));
}

static const char *tid_of(json_object *report, const char *name)
{
    return test_format("%s", report_text(report_thread(report, name), "tid"));
}

void assert_verdict(json_object *report, const char *verdict)
{
    expect(report, "the verdict", report_text(report, "verdict"), verdict);
    if (strcmp(verdict, "deadlock") != 0)
        expect(report, "cycles", report_text(report, "cycles"), "[]");
}

void assert_waits(json_object *report, const char *name, const char *kind, const char *holder)
{
    json_object *thread = report_thread(report, name);
    expect(report, name, report_text(thread, "waits_for.kind"), kind);
    expect(report, name, report_text(thread, "waits_for.holders"),
           test_format("[%s]", holder ? tid_of(report, holder) : ""));
}

void assert_only_cycle(json_object *report, const char *first, const char *second)
{
    assert_verdict(report, "deadlock");
    const char *found = report_text(report, "cycles");
    const char *left = tid_of(report, first), *right = tid_of(report, second);
    if (strcmp(found, test_format("[[%s,%s]]", right, left)) != 0)
        expect(report, "cycles", found, test_format("[[%s,%s]]", left, right));
}

void assert_surveyed_cycle(json_object *report, const char *first, const char *second)
{
    if (view_is_whole()) {
        assert_only_cycle(report, first, second);
        return;
    }
    assert_verdict(report, "blocked");
    assert_contains(report_text(report, "headline"), "is in a circle of waits");
    assert_contains(report_text(report, "threads"), "\"unseen\":");
}
