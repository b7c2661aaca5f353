/* A target's files are on a file system that stops answering. */
#include "tests/support/target.h"
#include "tests/support/unwinding.h"

#include <signal.h>
#include <unistd.h>

#define PLUGIN_STACK ";main;plugin_run;one;inside;"
#define COMPLAINT "/far/one.so.*its file system does not answer"

struct scene {
    struct child *mount, *target;
    const char *inside; /* before a command, runs it where the mount is */
};

/* The mount is in a namespace of its own. Killing its process, as the end of any test does, frees
 * all who wait for it. */
static struct scene start_scene(const char *user)
{
    test_needs_root();
    if (run_shell("unshare --mount true <>/dev/fuse").status != 0)
        test_skip("no FUSE here");
    run_ok("mkdir far bin && cp %s far/host && cp %s far/one.so && cp \"$(command -v psample)\""
           " \"$(command -v psample-report)\" bin && chmod -R a+rwX .",
           fixture_build("plugin_host.c", "gcc -O2 -g"),
           fixture_build("plugin.c", "gcc -O2 -g -shared -fPIC -DNAME=one -DFRAME=16"));
    setenv("XDG_CACHE_HOME", run_ok("printf %%s \"$PWD/cache\""), 1);
    struct scene scene = {.mount = child_start("unshare --mount %s far",
                                               fixture_build("stalling_mount.c", "gcc -O2"))};
    child_expect(scene.mount, "ready");
    scene.inside = test_format("nsenter -t %d -m -w %s", scene.mount->pid, user);
    scene.target = child_start("%s far/host 0 far/one.so", scene.inside);
    child_expect(scene.target, "ready");
    WAIT_UNTIL(thread_state(scene.target->pid) == 'S');
    return scene;
}

static void order(const struct scene *scene, const char *letter)
{
    child_send(scene->mount, letter);
    child_expect(scene->mount, "ok");
}

static struct child *start_recording(const struct scene *scene, const char *options)
{
    struct child *sampler = child_start("%s bin/psample -q -p %d %s --ready-fd 3 -o run.smp 3>&1",
                                        scene->inside, scene->target->pid, options);
    child_expect(sampler, "");
    return sampler;
}

static struct run report(const struct scene *scene, const char *format)
{
    struct run run = run_shell("%s bin/psample-report --format %s run.smp", scene->inside, format);
    assert_int_equal(run.status, 0);
    return run;
}

static void a_mount_that_answers_is_read_as_any_other(UNUSED void **state)
{
    struct scene scene = start_scene("");
    struct run run =
        run_shell("%s bin/psample -q -p %d -s 2 -o run.smp", scene.inside, scene.target->pid);
    assert_string_equal(run.err, "");
    require_whole_stacks("run.smp", 1);
    assert_contains(report(&scene, "folded").out, PLUGIN_STACK);
    assert_contains(report(&scene, "hang").out, "plugin.c:");
    assert_int_not_equal(access("cache", F_OK), 0);
}

static void recording_and_report_finish(void **state)
{
    struct scene scene = start_scene(*state);
    order(&scene, "s");
    struct run run =
        run_shell("%s bin/psample -q -p %d -s 2 -o run.smp", scene.inside, scene.target->pid);
    assert_int_equal(run.status, 0);
    assert_matches(run.err, COMPLAINT);
    assert_matches(read_text("run.smp"), "^#: note .*no-answer.*/far/one.so");
    assert_left_alone(scene.target->pid);

    assert_contains(report(&scene, "summary").out, "/far/one.so: its file system does not answer");
    assert_matches(report(&scene, "folded").out, ";plugin_run;one;.*;syscall ");
    order(&scene, "r");
    assert_contains(report(&scene, "folded").out, PLUGIN_STACK);
}

static void a_dump_finishes(UNUSED void **state)
{
    struct scene scene = start_scene("");
    order(&scene, "s");
    /* The pipe ends only when no process that was left behind holds it. */
    struct run run =
        run_shell("%s bin/psample --dump -p %d 2>&1 | cat", scene.inside, scene.target->pid);
    assert_matches(run.out, COMPLAINT);
    assert_contains(run.out, "plugin_run");
    assert_contains(run.out, "read");
}

/* Waiting for one of them would hold the lock on the target's address space. */
static void pages_that_the_target_lacks_are_not_asked_for(UNUSED void **state)
{
    struct scene scene = start_scene("");
    run_ok("echo 'const char table[8 << 20] = {1};' >table.c && gcc -O2 -shared"
           " -fPIC -o other.so table.c $SOURCE/fixtures/programs/plugin.c && cp other.so far");
    scene.target = child_start("%s far/host 0 far/other.so", scene.inside);
    child_expect(scene.target, "ready");
    WAIT_UNTIL(thread_state(scene.target->pid) == 'S');
    order(&scene, "s");
    run_ok("%s bin/psample -q -p %d -s 2 -o run.smp", scene.inside, scene.target->pid);
    assert_contains(report(&scene, "folded").out, ";plugin_work;");
}

static void source_on_the_mount_is_left_out(UNUSED void **state)
{
    struct scene scene = start_scene("");
    write_text(
        "far/loop.c",
        "int puts(const char *), fflush(void *);\n"
        "int main(void) { puts(\"ready\"); fflush(0); for (;;) continue; /* its text */ }\n");
    /* A guest's compiler sees no folders. */
    run_ok("(echo \"#line 1 \\\"$PWD/far/loop.c\\\"\"; cat far/loop.c) >copy.c && gcc -O2 -g -w -o "
           "loop copy.c");
    struct child *target = child_start("./loop");
    child_expect(target, "ready");
    run_ok("psample -q -p %d -s 20 -o run.smp", target->pid);
    child_kill(target);
    assert_contains(report(&scene, "source").out, "its text");
    order(&scene, "s");
    assert_contains(report(&scene, "source").out, "file system that does not answer");
}

static void a_target_that_is_stuck_on_the_mount_is_dumped(UNUSED void **state)
{
    struct scene scene = start_scene("");
    order(&scene, "s");
    /* It loads its library anew. */
    child_send(scene.target, "x");
    WAIT_UNTIL(run_shell("grep -q fuse /proc/%d/stack", scene.target->pid).status == 0);
    struct run run = run_shell("%s bin/psample --dump -p %d", scene.inside, scene.target->pid);
    assert_contains(run.out, "dlopen");
    order(&scene, "r");
    child_expect(scene.target, "ready");
}

static void an_interrupt_ends_the_recording(UNUSED void **state)
{
    struct scene scene = start_scene("");
    order(&scene, "s");
    struct child *sampler = start_recording(&scene, "");
    WAIT_UNTIL(run_shell("grep -q ^E: run.smp").status == 0);
    kill(sampler->pid, SIGINT);
    assert_int_equal(child_wait(sampler).status, 0);
    assert_matches(read_text("run.smp"), "^#: totals");
}

static void files_that_were_read_before_the_hang_are_stored(UNUSED void **state)
{
    struct scene scene = start_scene("");
    struct child *sampler = start_recording(&scene, "");
    WAIT_UNTIL(run_shell("grep -q ^E: run.smp").status == 0);
    order(&scene, "s");
    WAIT_UNTIL(count_occurrences(run_shell("find cache -name executable").out, "\n") == 2);
    kill(sampler->pid, SIGINT);
    assert_int_equal(child_wait(sampler).status, 0);
    assert_contains(report(&scene, "folded").out, PLUGIN_STACK);
    assert_contains(report(&scene, "hang").out, "plugin.c:");
}

static void a_perf_map_is_followed_until_the_hang(UNUSED void **state)
{
    struct scene scene = start_scene("");
    run_ok("cp %s shapes", fixture_build("stack_shapes.c", "gcc -O2"));
    scene.target = child_start("%s unshare --mount sh -c 'mount -c --bind far /tmp;"
                               " exec ./shapes jit block'",
                               scene.inside);
    child_expect(scene.target, "ready");
    const char *map = test_format("far/perf-%d.map", scene.target->pid);
    run_ok("seq -f '%%g0 10 early' 100 >%s", map);
    struct child *sampler = psample_start("-q -p %d --no-store -o run.smp", scene.target->pid);
    WAIT_UNTIL(run_shell("grep -q early run.smp").status == 0);
    run_ok("echo '9000 10 later' >>%s", map);
    WAIT_UNTIL(run_shell("grep -q later run.smp").status == 0);
    order(&scene, "s");
    kill(sampler->pid, SIGINT);
    assert_matches(child_wait(sampler).err, "/tmp/perf-.*does not answer");
    assert_int_equal(count_occurrences(read_text("run.smp"), "name=early"), 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_mount_that_answers_is_read_as_any_other),
        TEST_CASE("recording and report finish", recording_and_report_finish, ""),
        TEST_CASE("also for an ordinary user", recording_and_report_finish, AS_NOBODY),
        TEST(a_dump_finishes),
        TEST(pages_that_the_target_lacks_are_not_asked_for),
        TEST(source_on_the_mount_is_left_out),
        TEST(a_target_that_is_stuck_on_the_mount_is_dumped),
        TEST(an_interrupt_ends_the_recording),
        TEST(files_that_were_read_before_the_hang_are_stored),
        TEST(a_perf_map_is_followed_until_the_hang),
    };
    return RUN_TESTS(tests);
}
