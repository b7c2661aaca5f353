/* Every hang fixture, seen live and then in its core. */
#include "tests/support/cores.h"
#include "tests/support/host.h"

#include "base/array.h"

#include <signal.h>

struct scene {
    const char *source, *mode;
    /* For one whose holders are other processes, or that only time shows; else as live. */
    const char *verdict;
    const char *compiler;
};

static const struct scene scenes[] = {
    {"waits.c", "mutex-normal", NULL, NULL},
    {"waits.c", "mutex-normal", NULL, "gcc -O0 -g"},
    {"waits.c", "mutex-normal", NULL, "gcc -O2 -s"},
    {"waits.c", "mutex-normal", NULL, "gcc -O2 -g -static"},
    {"waits.c", "mutex-normal", NULL, "gcc -O2 -g -no-pie -Wl,--build-id=none"},
    {"waits.c", "mutex-normal", NULL, "gcc -O2 -g -fuse-ld=lld"},
    {"waits.c", "mutex-normal", NULL, "gcc -m32 -O2 -g"},
    {"waits.c", "mutex-recursive", NULL, "musl-gcc -O2 -g"},
    {"waits.c", "mutex-recursive", NULL, NULL},
    {"waits.c", "mutex-errorcheck", NULL, NULL},
    {"waits.c", "mutex-robust", NULL, NULL},
    {"waits.c", "mutex-inherit", NULL, NULL},
    {"waits.c", "timed", NULL, NULL},
    {"waits.c", "self", NULL, NULL},
    {"waits.c", "self-inherit", NULL, NULL},
    {"waits.c", "rwlock-cycle", NULL, NULL},
    {"waits.c", "join-cycle", NULL, NULL},
    {"waits.c", "queue", NULL, NULL},
    {"waits.c", "abandoned", NULL, NULL},
    {"waits.c", "abandoned", NULL, "gcc -m32 -O2 -g"},
    {"waits.c", "abandoned-inherit", NULL, NULL},
    {"waits.c", "rwlock", NULL, NULL},
    {"waits.c", "lookalike", NULL, NULL},
    {"waits.c", "sleepers-deep", NULL, NULL},
    {"waits.c", "idle", NULL, NULL},
    {"waits.c", "idle", NULL, "gcc -m32 -O2 -g"},
    {"waits_cxx.cc", "standard-library", NULL, "g++ -O2 -g"},
    {"waits_between.c", "shared", "blocked", NULL},
    {"waits_between.c", "pipe", "idle", NULL},
    {"waits_between.c", "pipe-waitid", "idle", NULL},
    {"waits_between.c", "file-flock-inherited", "blocked", NULL},
    {"waits_between.c", "file-flock-cycle", "blocked", NULL},
    {"waits_between.c", "file-fcntl", "blocked", NULL},
    {"waits_between.c", "file-ofd-cycle", "blocked", NULL},
    {"waits_between.c", "socket-tcp", "blocked", NULL},
    {"waits_between.c", "socket-unix", "blocked", NULL},
    {"waits_between.c", "read-child", "idle", NULL},
    {"waits_between.c", "fifo", "blocked", NULL},
    {"waits_between.c", "lock-for-child", "idle", NULL},
    {"waits_between.c", "mutex-in-file", NULL, NULL},
};

static void assert_same(json_object *live, json_object *core, const char *key)
{
    const char *expected = test_format("%s", report_text(live, key));
    if (strcmp(expected, report_text(core, key)) != 0)
        test_fail("%s differs.\nlive: %s\ncore: %s", key, json_object_to_json_string(live),
                  json_object_to_json_string(core));
}

static void compare_threads(json_object *live, json_object *core)
{
    static const char *const always[] = {"state", "syscall", "stack_end", "waits_for.timed"};
    static const char *const in_memory[] = {"waits_for.kind",    "waits_for.object",
                                            "waits_for.holders", "waits_for.type",
                                            "waits_for.access",  "waits_for.gone_holder"};
    for (size_t i = 0; i < COUNT_OF(always); i++)
        assert_same(live, core, always[i]);
    /* With no stop there is no link register, and a stack that needed it says so. */
    if (!HOST_IS_AARCH64 || !strstr(report_text(live, "frames"), "\"guessed\":true"))
        assert_same(live, core, "frames");
    assert_string_equal(report_text(core, "still_seconds"), "null");
    bool needs_host = strcmp(report_text(core, "waits_for.unseen"), "host") == 0;
    assert_false(needs_host && strcmp(report_text(core, "syscall"), "futex") == 0 &&
                 !strstr(report_text(core, "waits_for.type"), "shared"));
    if (needs_host)
        assert_string_equal(report_text(core, "waits_for.holders"), "[]");
    for (size_t i = 0; !needs_host && i < COUNT_OF(in_memory); i++)
        assert_same(live, core, in_memory[i]);
}

static void compare(const struct scene *scene, bool by_gcore)
{
    char *program = fixture_build(scene->source, scene->compiler ? scene->compiler : "gcc -O2 -g");
    const char *folder = by_gcore ? "first" : "second";
    run_ok("mkdir %s", folder);
    require(chdir(folder) == 0);
    struct child *child = start_hung("%s %s", program, scene->mode);
    /* A live dump that stopped a sleeper would leave it in restart_syscall. */
    json_object *live = report_parse(run_ok("psample --dump --json --no-stop -p %d", child->pid));
    json_object *core =
        core_report("%s", by_gcore ? core_by_gcore(child->pid) : core_at_end(child, SIGABRT));
    require(chdir("..") == 0);

    assert_verdict(core, scene->verdict ? scene->verdict : report_text(live, "verdict"));
    if (!scene->verdict) {
        assert_same(live, core, "cycles");
        assert_same(live, core, "roots");
    }
    assert_string_equal(report_text(core, "core.signal"), by_gcore ? "null" : "SIGABRT");
    assert_string_equal(report_text(core, "core.crashed"), "false");
    json_object *threads = report_value(live, "threads");
    size_t compared = 0;
    for (size_t i = 0; i < json_object_array_length(threads); i++) {
        json_object *thread = json_object_array_get_idx(threads, i);
        if (json_object_get_int(report_value(thread, "pid")) != child->pid)
            continue;
        json_object *twin = report_thread_with_id(core, report_text(thread, "tid"));
        require(twin);
        compare_threads(thread, twin);
        compared++;
    }
    assert_int_equal(compared, json_object_array_length(report_value(core, "threads")));
}

static void is_the_same_in_its_core(void **state)
{
    compare(*state, true);
    if (kernel_writes_cores())
        compare(*state, false);
}

/* These keep moving, which only time shows. */
static void one_instant_of_a_moving_program_proves_nothing(void **state UNUSED)
{
    static const char *const modes[] = {"retry", "contention 12", "spin", "count"};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        struct child *child =
            child_start("%s %s", fixture_build("waits.c", "gcc -O2 -g"), modes[i]);
        child_expect(child, "ready");
        json_object *core = core_report("%s", core_by_gcore(child->pid));
        assert_matches(report_text(core, "verdict"), "^(blocked|progress|idle)$");
        assert_string_equal(report_text(core, "cycles"), "[]");
        child_kill(child);
    }
}

int main(void)
{
    static char names[COUNT_OF(scenes)][96];
    struct CMUnitTest tests[COUNT_OF(scenes) + 1] = {
        [COUNT_OF(scenes)] = HANG_TEST(one_instant_of_a_moving_program_proves_nothing)};
    for (size_t i = 0; i < COUNT_OF(scenes); i++) {
        snprintf(names[i], sizeof names[i], "%s %s", scenes[i].mode,
                 scenes[i].compiler ? scenes[i].compiler : "");
        tests[i] = (struct CMUnitTest)HANG_CASE(names[i], is_the_same_in_its_core, &scenes[i]);
    }
    return RUN_TESTS(tests);
}
