#include "tests/support/python.h"

#include "tests/support/cores.h"
#include "tests/support/target.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>

#define FOR_EACH_ITEM(item, array)                                                           \
    for (size_t item##_index = 0; item##_index < json_object_array_length(array) &&          \
                                  ((item) = json_object_array_get_idx(array, item##_index)); \
         item##_index++)

static bool is_python(json_object *frame)
{
    return strcmp(report_text(frame, "language"), "python") == 0;
}

/* One line for each frame: "function|file|line". */
static char *python_frames(json_object *owner)
{
    char *text = test_format("%s", "");
    json_object *frame;
    FOR_EACH_ITEM(frame, report_value(owner, "frames"))
    {
        if (is_python(frame))
            text = test_format("%s%s|%s|%s\n", text, report_text(frame, "function"),
                               report_text(frame, "file"), report_text(frame, "line"));
    }
    return text;
}

static void check_against_traceback(json_object *report, json_object *oracle)
{
    require(json_object_object_length(oracle) == 9);
    json_object_object_foreach(oracle, name, frames) {
        char *expected = test_format("%s", "");
        json_object *frame;
        FOR_EACH_ITEM(frame, frames)
        expected = test_format("%s%s\n", expected, json_object_get_string(frame));
        assert_string_equal(python_frames(report_thread(report, name)), expected);
    }
}

static void check_against_faulthandler(json_object *report, const char *dump)
{
    static const char *const names[] = {"in_generators", "Shape", "in_handler", "through_c"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        char *lines = test_format("%s", "");
        json_object *frame;
        FOR_EACH_ITEM(frame, report_value(report_thread(report, names[i]), "frames"))
        {
            if (is_python(frame))
                lines = test_format("%s  File \"%s\", line %s in %s\n", lines,
                                    report_text(frame, "file"), report_text(frame, "line"),
                                    report_text(frame, "function"));
        }
        assert_contains(dump, test_format("first):\n%s", lines));
    }
}

static void check_order_with_native_frames(json_object *report)
{
    char *names = test_format(" ");
    json_object *frame;
    FOR_EACH_ITEM(frame, report_value(report_thread(report, "through_c"), "frames"))
    names = test_format("%s%s ", names, report_text(frame, "function"));
    assert_matches(names, "pause .*ffi.* rest compare .*bsearch .*ffi.* through_c run "
                          "_bootstrap_inner _bootstrap $");
    assert_lacks(names, "_PyEval_");
}

static void check_tasks(json_object *report)
{
    const char *source = "fixtures/programs/python_stacks.py";
    static const char *const chain[] = {"innermost", "produce", "outermost"};
    char *expected = test_format("%s", "");
    for (size_t i = 0; i < sizeof chain / sizeof *chain; i++)
        expected = test_format("%s%s|%s|%d\n", expected, chain[i], source_path(source),
                               source_line_of(source, test_format("marker: %s", chain[i])));
    json_object *tasks = report_value(report, "tasks"), *task, *fetcher = NULL;
    require(tasks && json_object_array_length(tasks) == 2);
    FOR_EACH_ITEM(task, tasks)
    {
        if (strcmp(report_text(task, "name"), "fetcher") == 0)
            fetcher = task;
    }
    require(fetcher);
    assert_matches(python_frames(fetcher), "^sleep\\|.*asyncio/tasks.py");
    assert_string_equal(strchr(python_frames(fetcher), '\n') + 1, expected);
}

void python_check_stacks(const char *python)
{
    struct child *program = start_hung("%s $SOURCE/fixtures/programs/python_stacks.py", python);
    json_object *oracle = report_parse(read_text("oracle.json"));
    uint64_t runs = times_run(program->pid);
    json_object *live = report_dump(program->pid);
    assert_int_equal(times_run(program->pid), runs);
    json_object *reports[] = {live, core_report("%s", core_at_end(program, SIGABRT))};
    for (size_t i = 0; i < 2; i++) {
        check_against_traceback(reports[i], oracle);
        check_against_faulthandler(reports[i], read_text("faulthandler.txt"));
        check_order_with_native_frames(reports[i]);
        check_tasks(reports[i]);
        report_thread(reports[i], "MainThread");
    }
}

static void check_for_impossible_stacks(const char *folded)
{
    assert_int_equal(folded_count(folded, "only_left"),
                     folded_count(folded, ";run;left;only_left"));
    assert_int_equal(folded_count(folded, "only_right"),
                     folded_count(folded, ";run;right;only_right"));
    assert_int_equal(folded_count(folded, "made_one"),
                     folded_count(folded, ";make_one;make_and_call;made_one"));
    assert_int_equal(folded_count(folded, "made_two"),
                     folded_count(folded, ";make_two;make_and_call;made_two"));
    /* A thread may run on for microseconds after a tick, and so just leave the C code. */
    assert_in_range(folded_count(folded, ";left;deflate") + folded_count(folded, ";left;zlib") +
                        folded_count(folded, "_left;zlib"),
                    0, folded_count(folded, ";run;") / 250);
    char *descent = test_format("<module>;main;");
    for (int depth = 0; depth <= 15; depth++)
        descent = test_format("%sdescend;", descent);
    assert_int_equal(folded_count(folded, ";run;"),
                     folded_count(folded, test_format("%srun;", descent)));
}

/* Each line of the job's output has a part and its share. */
static double find_worst_gap(const char *folded, char *shares)
{
    double counts[8], truths[8], total = 0, worst = 0;
    size_t parts = 0;
    for (char *rest, *line = strtok_r(shares, "\n", &rest); line && parts < 8;
         line = strtok_r(NULL, "\n", &rest), parts++) {
        char *space = strchr(line, ' ');
        require(space);
        *space = 0;
        truths[parts] = strtod(space + 1, NULL);
        counts[parts] = (double)folded_count(folded, test_format(";run;%s", line));
        total += counts[parts];
    }
    require(parts >= 2 && total > 0);
    for (size_t i = 0; i < parts; i++)
        worst = fmax(worst, fabs(100 * counts[i] / total - truths[i]));
    return worst;
}

struct python_profile python_profile(const char *python, const char *job, const char *psample)
{
    struct child *program =
        child_start("%s $SOURCE/fixtures/programs/python_job.py %s", python, job);
    child_expect(program, "ready");
    struct child *sampler = NULL;
    if (psample) {
        sampler = child_start("%s -F 1000 -o job.smp -p %d", psample, program->pid);
        /* By then it has had a sample, and knows how to copy the frames. */
        WAIT_UNTIL(run_shell("grep -q language=python job.smp").status == 0);
    }
    child_send(program, "\n");
    struct python_profile profile = {.seconds = strtod(child_expect(program, "seconds "), NULL)};
    char *shares = child_wait(program).out;
    if (!sampler)
        return profile;
    assert_int_equal(child_wait(sampler).status, 0);
    profile.folded = run_ok("mv job.smp last.smp && psample-report --format folded last.smp");
    check_for_impossible_stacks(profile.folded);
    uint64_t unread = folded_count(profile.folded, "[frames changed");
    profile.samples = folded_count(profile.folded, ";descend");
    profile.unread = 100 * (double)unread / (double)(profile.samples + unread);
    profile.worst_gap = find_worst_gap(profile.folded, shares);
    return profile;
}
