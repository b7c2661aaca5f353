/* Every kind of wait, in a program built at -O0, at -O2 and stripped. */
#include "tests/support/hang_report.h"

#include "base/array.h"
#include "tests/support/proc_view.h"

enum { UNOPTIMIZED, OPTIMIZED, STRIPPED, BUILD_COUNT };

static const char *const builds[BUILD_COUNT] = {"-O0 -g", "-O2 -g", "-O2 -s"};

struct sight;

struct scene {
    const char *source, *mode;
    const char *verdict; /* NULL where it depends on the view, and the check knows it */
    void (*check)(const struct sight *sight);
    const char *detail; /* the kind or the type that the check expects */
};

struct sight {
    const struct scene *scene;
    json_object *report;
    bool has_names;
};

static const char *wait_text(const struct sight *sight, const char *name, const char *key)
{
    return report_text(report_thread(sight->report, name), test_format("waits_for.%s", key));
}

static const char *thread_text(const struct sight *sight, const char *name, const char *key)
{
    return report_text(report_thread(sight->report, name), key);
}

static void assert_object(const struct sight *sight, const char *name, const char *symbol)
{
    if (sight->has_names)
        assert_string_equal(wait_text(sight, name, "object"), symbol);
}

static void assert_frame(const struct sight *sight, const char *name, const char *function,
                         const char *file, const char *marker, bool inlined)
{
    int line = source_line_of(test_format("fixtures/programs/%s", file), marker);
    if (sight->has_names)
        assert_matches(
            thread_text(sight, name, "frames"),
            test_format("\"function\":\"%s\",\"file\":\"[^\"]*%s\",\"line\":%d,\"inlined\":%s",
                        function, file, line, inlined ? "true" : "false"));
}

static void crossed_mutexes(const struct sight *sight)
{
    assert_only_cycle(sight->report, "left", "right");
    assert_waits(sight->report, "left", "mutex", "right");
    assert_waits(sight->report, "right", "mutex", "left");
    assert_string_equal(wait_text(sight, "left", "type"), sight->scene->detail);
    assert_string_equal(thread_text(sight, "left", "syscall"), "futex");
    assert_string_equal(thread_text(sight, "left", "state"), "S");
    assert_frame(sight, "left", "take", "parts.h", "waits for the mutex", true);
    if (strcmp(sight->scene->source, "waits.c") == 0) {
        assert_object(sight, "left", "account+0x28");
        assert_object(sight, "right", "first_lock");
    }
}

static void lock_and_other(const struct sight *sight)
{
    assert_only_cycle(sight->report, "left", "right");
    assert_waits(sight->report, "left", sight->scene->detail, "right");
    assert_waits(sight->report, "right", "mutex", "left");
}

static void cxx_locks(const struct sight *sight)
{
    lock_and_other(sight);
    assert_waits(sight->report, "waits_cxx", "condvar", NULL);
    assert_object(sight, "right", "shop::orders");
    assert_frame(sight, "right", "shop::restock", "waits_cxx.cc", "waits for orders", false);
}

static void own_mutex(const struct sight *sight)
{
    assert_waits(sight->report, "left", "mutex", "left");
    assert_string_equal(report_text(sight->report, "cycles"),
                        test_format("[[%s]]", thread_text(sight, "left", "tid")));
}

static void queue(const struct sight *sight)
{
    assert_waits(sight->report, "waiter", "mutex", "holder");
    assert_string_equal(
        report_text(sight->report, "roots"),
        test_format("[{\"tid\":%s,\"behind\":4}]", thread_text(sight, "holder", "tid")));
}

static void abandoned(const struct sight *sight)
{
    assert_waits(sight->report, "waiter", "mutex", NULL);
    assert_matches(wait_text(sight, "waiter", "gone_holder"), "^[0-9]+$");
    assert_object(sight, "waiter", "first_lock");
}

static void rwlocks(const struct sight *sight)
{
    assert_waits(sight->report, "reader", "rwlock", "waits");
    assert_waits(sight->report, "writer", "rwlock", "waits");
    assert_waits(sight->report, "indexer", "rwlock", NULL);
    assert_waits(sight->report, "printer", "mutex", "waits");
    assert_string_equal(wait_text(sight, "reader", "access"), "read");
    assert_string_equal(wait_text(sight, "writer", "access"), "write");
    assert_string_equal(wait_text(sight, "printer", "type"), "stdio");
    assert_object(sight, "writer", "table_lock");
}

static void descriptor_sets(const struct sight *sight)
{
    static const char *const sets[] = {"poll", "select", "epoll"};
    const char *listener = wait_text(sight, "accept", "object");
    assert_matches(listener, "^127\\.0\\.0\\.1:[0-9]+ \\(listening\\)$");
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        assert_waits(sight->report, sets[i], sets[i], NULL);
        assert_contains(wait_text(sight, sets[i], "descriptors"), listener);
        assert_string_equal(wait_text(sight, sets[i], "descriptor_count"), i == 1 ? "1" : "2");
    }
    assert_contains(wait_text(sight, "poll", "descriptors"), wait_text(sight, "reader", "object"));
    assert_string_equal(wait_text(sight, "poll", "timed"), "true");
    assert_string_equal(wait_text(sight, "epoll", "timed"), "false");
}

static void idle_pool(const struct sight *sight)
{
    assert_waits(sight->report, "semaphore", "semaphore", NULL);
    assert_waits(sight->report, "barrier", "barrier", NULL);
    assert_waits(sight->report, "worker", "condvar", NULL);
    assert_waits(sight->report, "waits", "signal", NULL);
    assert_waits(sight->report, "joiner", "join", "sleeper");
    assert_waits(sight->report, "reader", "pipe", "waits");
    assert_waits(sight->report, "accept", "socket", NULL);
    assert_waits(sight->report, "sleeper", "sleep", NULL);
    assert_matches(wait_text(sight, "sleeper", "timeout_seconds"), "^3600(\\.0*)?$");
    assert_object(sight, "worker", "work_ready");
    assert_object(sight, "semaphore", "tickets");
    assert_object(sight, "barrier", "never_full");
    descriptor_sets(sight);
}

static void pipe_cycle(const struct sight *sight)
{
    assert_surveyed_cycle(sight->report, "parent", "writer");
    assert_waits(sight->report, "parent", "child", "writer");
    assert_waits(sight->report, "writer", "pipe", "parent");
    assert_string_equal(thread_text(sight, "writer", "related"), "true");
    assert_frame(sight, "writer", "flood", "waits_between.c", "waits for room", false);
}

static void file_lock(const struct sight *sight)
{
    assert_waits(sight->report, "parent", sight->scene->detail, "holder");
    assert_matches(wait_text(sight, "parent", "object"), "^/.*/first\\.lock$");
    if (!sight->scene->verdict)
        assert_surveyed_cycle(sight->report, "parent", "holder");
}

static void deaf_peer(const struct sight *sight)
{
    assert_waits(sight->report, "parent", "socket", "peer");
    assert_string_equal(wait_text(sight, "parent", "type"), sight->scene->detail);
    assert_matches(wait_text(sight, "parent", "send_queue"), "^[1-9][0-9]+$");
    if (strcmp(sight->scene->detail, "tcp") == 0)
        assert_matches(wait_text(sight, "parent", "object"),
                       "^127.0.0.1:[0-9]+ -> 127.0.0.1:[0-9]+$");
}

static void silent_child(const struct sight *sight)
{
    assert_waits(sight->report, "parent", "pipe", "silent");
    assert_waits(sight->report, "silent", "sleep", NULL);
}

static void unopened_fifo(const struct sight *sight)
{
    assert_string_equal(wait_text(sight, "parent", "object"), "queue.fifo");
}

static void after_vfork(const struct sight *sight)
{
    assert_string_equal(thread_text(sight, "parent", "state"), "D");
    assert_string_equal(wait_text(sight, "parent", "kind"), "vfork");
    assert_matches(wait_text(sight, "parent", "holders"), "^\\[[0-9]+\\]$");
    const char *pid = thread_text(sight, "parent", "pid");
    const char *wchan = run_ok("cat /proc/%s/wchan", pid);
    assert_string_equal(wait_text(sight, "parent", "wchan"),
                        strcmp(wchan, "0") != 0 ? wchan : "null");
    if (run_shell("cat /proc/%s/stack", pid).status == 0)
        assert_contains(wait_text(sight, "parent", "kernel_stack"), "syscall");
}

static const struct scene scenes[] = {
    {"waits.c", "mutex-normal", "deadlock", crossed_mutexes, "null"},
    {"waits.c", "mutex-recursive", "deadlock", crossed_mutexes, "recursive"},
    {"waits.c", "mutex-errorcheck", "deadlock", crossed_mutexes, "error-checking"},
    {"waits.c", "mutex-robust", "deadlock", crossed_mutexes, "robust"},
    {"waits.c", "mutex-inherit", "deadlock", crossed_mutexes, "priority-inheriting"},
    {"waits_between.c", "shared", "deadlock", crossed_mutexes, "process-shared"},
    {"waits.c", "self", "deadlock", own_mutex, NULL},
    {"waits.c", "self-inherit", "deadlock", own_mutex, NULL},
    {"waits.c", "rwlock-cycle", "deadlock", lock_and_other, "rwlock"},
    {"waits.c", "join-cycle", "deadlock", lock_and_other, "join"},
    {"waits_cxx.cc", "standard-library", "deadlock", cxx_locks, "rwlock"},
    {"waits.c", "queue", "blocked", queue, NULL},
    {"waits.c", "abandoned", "abandoned-lock", abandoned, NULL},
    {"waits.c", "abandoned-inherit", "abandoned-lock", abandoned, NULL},
    {"waits.c", "rwlock", "blocked", rwlocks, NULL},
    {"waits.c", "idle", "idle", idle_pool, NULL},
    {"waits_between.c", "pipe", NULL, pipe_cycle, NULL},
    {"waits_between.c", "pipe-waitid", NULL, pipe_cycle, NULL},
    {"waits_between.c", "file-flock-inherited", "blocked", file_lock, "flock"},
    {"waits_between.c", "file-flock-cycle", NULL, file_lock, "flock"},
    {"waits_between.c", "file-fcntl", "blocked", file_lock, "fcntl"},
    {"waits_between.c", "file-ofd-cycle", NULL, file_lock, "fcntl"},
    {"waits_between.c", "socket-tcp", "blocked", deaf_peer, "tcp"},
    {"waits_between.c", "socket-unix", "blocked", deaf_peer, "unix"},
    {"waits_between.c", "read-child", "blocked", silent_child, NULL},
    {"waits_between.c", "fifo", "blocked", unopened_fifo, NULL},
    {"waits_between.c", "vfork", "uninterruptible", after_vfork, NULL},
};

static void names_the_wait(void **state)
{
    const struct scene *scene = *state;
    struct child *dumps[BUILD_COUNT];
    for (int build = 0; build < BUILD_COUNT; build++) {
        char *program = fixture_build(
            scene->source,
            test_format("%s %s", strstr(scene->source, ".cc") ? "g++" : "gcc", builds[build]));
        run_ok("mkdir %d", build);
        dumps[build] =
            report_start(start_hung("env -C %d %s %s", build, program, scene->mode)->pid);
    }
    for (int build = 0; build < BUILD_COUNT; build++) {
        struct sight sight = {scene, report_finish(dumps[build]), build != STRIPPED};
        if (scene->verdict)
            assert_verdict(sight.report, scene->verdict);
        scene->check(&sight);
    }
}

int main(UNUSED int argc, char **argv)
{
    tests_enter_whole_view(argv[0]);
    struct CMUnitTest tests[COUNT_OF(scenes)];
    for (size_t i = 0; i < COUNT_OF(scenes); i++)
        tests[i] = (struct CMUnitTest)HANG_CASE(scenes[i].mode, names_the_wait, &scenes[i]);
    return RUN_TESTS(tests);
}
