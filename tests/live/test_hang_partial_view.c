/* What is proved, and what is not, when /proc may not show every process. */
#include "tests/support/hang_report.h"

#include "base/array.h"
#include "tests/support/proc_view.h"
#include "tests/support/target.h"

#define NEW_NAMESPACE "unshare --pid --fork --mount-proc"

/* The target runs behind the prefix. psample joins its namespaces, as the same user. */
struct view {
    const char *prefix, *user;
    const char *unseen, *words;
};

static const struct view in_namespace = {NEW_NAMESPACE, "", "namespace",
                                         "outside psample's pid namespace"};
static const struct view as_user = {"unshare --fork", AS_NOBODY, "unreadable", "may not read"};
static const struct view under_hidepid = {"unshare --fork --mount sh ./hidepid", AS_NOBODY,
                                          "hidden", "/proc hides (hidepid)"};

/* Inside a pid namespace, that is the widest gap of every view. */
static const struct view *as_reported(const struct view *view)
{
    return in_machines_pid_namespace() ? view : &in_namespace;
}

static void prepare(void)
{
    test_needs_root();
    if (run_shell(NEW_NAMESPACE " true").status != 0)
        test_skip("cannot make a pid namespace");
    write_text("hidepid", "mount -t proc -o hidepid=2 proc /proc && exec \"$@\"\n");
    run_ok("cp %s %s . && cp %s waits && cp %s between && chmod 777 .", build_path("psample"),
           build_path("psample-report"), fixture_build("waits.c", "gcc -O2 -g"),
           fixture_build("waits_between.c", "gcc -O2 -g"));
}

/* The target is the one child of `parent`. Leaves run.smp. */
static json_object *dump_from(const struct view *view, pid_t parent)
{
    char *target = run_ok("pgrep -P %d | tr -d '\\n'", parent);
    return report_parse(
        run_ok("rm -f run.smp; nsenter -t %s -p -m --wd=. %s ./psample --dump --json "
               "--no-store -o run.smp -p $(awk '/^NSpid/ { print $NF }' /proc/%s/status)",
               target, view->user, target));
}

static json_object *look_at(const struct view *view, const char *command)
{
    struct child *outer = start_hung("%s %s %s", view->prefix, view->user, command);
    json_object *report = dump_from(view, outer->pid);
    child_kill(outer);
    run_ok("rm -f *.lock");
    return report;
}

static void assert_unproven(const struct view *view, json_object *report, const char *waiter)
{
    assert_matches(report_text(report, "verdict"), "^(blocked|idle)$");
    assert_lacks(read_text("run.smp"), "#: deadlock");
    assert_string_equal(report_text(report_thread(report, waiter), "waits_for.unseen"),
                        as_reported(view)->unseen);
    char *text = run_ok("psample-report --format hang run.smp");
    assert_contains(strstr(text, "\nNot seen: ") ?: "", as_reported(view)->words);
}

/* The reader has both ends of its pipe, and this test is the writer that it cannot see. */
static void a_pipe_may_have_a_writer_out_of_sight(void **state)
{
    const struct view *view = *state;
    prepare();
    struct child *outer =
        start_hung("sh -c 'chown 65534 /dev/stdin; echo ready; exec %s %s cat 3>/dev/stdin'",
                   view->prefix, view->user);
    json_object *report = dump_from(view, outer->pid);
    assert_unproven(view, report, "cat");
    assert_verdict(report, "blocked");
    assert_string_equal(report_text(report, "certainty"), "suspected");
    child_send(outer, "still alive\n");
    child_expect(outer, "still alive");
}

static void circles_that_need_a_survey_are_only_blocked(void **state)
{
    static const char *const scenes[][2] = {
        {"pipe", "writer"}, {"file-flock-cycle", "parent"}, {"file-ofd-cycle", "parent"}};
    prepare();
    for (size_t i = 0; i < COUNT_OF(scenes); i++) {
        json_object *report = look_at(*state, test_format("./between %s", scenes[i][0]));
        assert_verdict(report, "blocked");
        assert_unproven(*state, report, scenes[i][1]);
        assert_contains(run_ok("psample-report --format hang run.smp"),
                        "Not called a deadlock: a process that was not seen");
    }
    assert_unproven(*state, look_at(*state, "./between socket-unix"), "parent");
}

static void recorded_owners_are_proof_in_any_view(void **state)
{
    static const char *const commands[] = {"./waits mutex-normal", "./waits join-cycle",
                                           "./between shared"};
    prepare();
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        assert_only_cycle(look_at(*state, commands[i]), "left", "right");
        assert_lacks(run_ok("psample-report --format hang run.smp"), "Not seen");
    }
    assert_verdict(look_at(*state, "./waits abandoned"), "abandoned-lock");
}

/* The kernel names the holder of such a lock to every user, but not to every namespace. */
static void a_posix_lock_is_proof_outside_a_namespace(void **state)
{
    prepare();
    json_object *report = look_at(*state, "./between lock-for-child");
    if (as_reported(*state) == &in_namespace)
        assert_unproven(*state, report, "wanter");
    else
        assert_only_cycle(report, "parent", "wanter");
}

static void an_owner_out_of_sight_is_not_gone(void **state)
{
    prepare();
    start_hung("./between mutex-in-file");
    json_object *report = look_at(*state, "./between mutex-in-file");
    assert_verdict(report, "blocked");
    assert_unproven(*state, report, "parent");
}

static void an_owner_in_another_container_may_have_the_waiters_id(UNUSED void **state)
{
    prepare();
    start_hung(NEW_NAMESPACE " ./between mutex-in-file");
    assert_unproven(&in_namespace, look_at(&in_namespace, "./between mutex-in-file"), "parent");
}

#define IN_EACH_VIEW(function)                                       \
    HANG_CASE(#function " in a namespace", function, &in_namespace), \
        HANG_CASE(#function " as a user", function, &as_user),       \
        HANG_CASE(#function " under hidepid", function, &under_hidepid)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_EACH_VIEW(a_pipe_may_have_a_writer_out_of_sight),
        IN_EACH_VIEW(circles_that_need_a_survey_are_only_blocked),
        IN_EACH_VIEW(recorded_owners_are_proof_in_any_view),
        IN_EACH_VIEW(a_posix_lock_is_proof_outside_a_namespace),
        IN_EACH_VIEW(an_owner_out_of_sight_is_not_gone),
        HANG_TEST(an_owner_in_another_container_may_have_the_waiters_id),
    };
    return RUN_TESTS(tests);
}
