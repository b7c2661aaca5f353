#include "sampler/engine/host/probes.h"
#include "sampler/engine/trace/function/uprobe_events.h"
#include "tests/support/host.h"
#include "tests/support/traced.h"

#include <signal.h>

#define SOURCE "traced_calls.c"
#define OPTIMISED "gcc -O2 -g"

static char *program(void)
{
    return fixture_build(SOURCE, OPTIMISED);
}

static bool uprobes_are_permitted(void)
{
    struct uprobe_events events;
    DESTROY(error) struct error *error = uprobe_events_init(&events);
    if (!error)
        uprobe_events_deinit(&events);
    return !error;
}

static const char *engine(void **state)
{
    if (strcmp(*state, "perf") == 0 && !uprobes_are_permitted())
        test_skip("uprobes are not permitted");
    if (strcmp(*state, "ptrace") == 0 && !ARCH_HAS_BREAKPOINTS)
        test_skip("breakpoints are for x86");
    return *state;
}

static char *calls(void)
{
    return traced_read("psample.smp").calls;
}

static const char *const builds[] = {
    OPTIMISED,
    "gcc -O0",
    "clang -Os",
    "gcc -O2 -fno-pie -static",
#ifdef __x86_64__
    "gcc -m32 -O2",
#endif
    ("gcc -O2 -D_FORTIFY_SOURCE=2" PROTECT_BRANCHES),
};

static void test_every_shape_of_call_is_paired(void **state)
{
    for (size_t i = 0; i < COUNT_OF(builds); i++) {
        char *out = run_ok("psample --engine %s --func 't_*' %s shapes", engine(state),
                           fixture_build(SOURCE, builds[i]));
        struct traced traced = traced_read("psample.smp");
        assert_string_equal(out, "done\n");
        assert_string_equal(
            test_format("%s:%s", builds[i], traced.calls),
            test_format("%s: t_recurse:2 t_recurse:1 t_recurse:0 t_empty:0 t_leaf:1 t_tail:0"
                        " t_leaf:1 t_tail_to_untraced:0 t_maybe_tail:0 t_leaf:1 t_maybe_tail:0"
                        " t_switch:0 t_leaf:1 t_switch:0 t_loop:0 t_add:0 t_tail_to_library:0",
                        builds[i]));
        assert_true(traced.longest_call >= 20 * NS_PER_MS);
        assert_string_equal(traced.engine, *state);
        assert_true(traced.probe_cost > 0);
    }
}

static void test_handlers_and_longjmp(void **state)
{
    for (size_t i = 0; i < COUNT_OF(builds); i++) {
        struct run run = run_shell("psample --engine %s --func 't_*' %s detours", engine(state),
                                   fixture_build(SOURCE, builds[i]));
        assert_int_equal(run.status, 4);
        assert_string_equal(
            test_format("%s:%s", builds[i], calls()),
            test_format("%s: t_leaf:2 t_handler:1 t_raise:0 t_leaf:2 t_handler:1 t_raise:0"
                        " t_leaf:3 t_handler:2! t_raise:1! t_leaf:1 t_guard:0"
                        " t_jump:2! t_jump:1! t_leaf:1 t_guard:0 t_exit:0?",
                        builds[i]));
    }
}

static void test_exceptions(void **state)
{
    static const char *const compilers[] = {"g++ -O2", "clang++ -O1 -static-libgcc"};
    for (size_t i = 0; i < COUNT_OF(compilers); i++) {
        char *out = run_ok("psample --engine %s --func 'shop::*' %s", engine(state),
                           fixture_build("traced_throws.cc", compilers[i]));
        assert_string_equal(out, "failed\n");
        assert_string_equal(calls(), " shop::fail(int):3! shop::tidy():4 shop::Guard::~Guard():3"
                                     " shop::fail(char const*):2! shop::tidy():2"
                                     " shop::relay(char const*):1! shop::tidy():1"
                                     " shop::order(char const*):0");
    }
}

static void test_no_thread_misses_a_hit(void **state)
{
    char *out = run_ok("psample -F 1000 --engine %s --func t_add --func t_tail --func t_leaf %s "
                       "hammer 500",
                       engine(state), program());
    assert_contains(out, "total is right");
    char *text = calls();
    assert_int_equal(count_occurrences(text, " t_add:0"), 2000);
    assert_int_equal(count_occurrences(text, " t_tail:0"), 2000);
    assert_int_equal(count_occurrences(text, " t_leaf:1"), 2000);
    assert_int_equal(count_occurrences(text, " "), 6000);
    assert_null(strpbrk(text, "!?"));
}

static void test_thread_exit_fork_and_exec(void **state)
{
    run_ok("psample --engine %s --func 't_[qlw]*' --func t_fork %s family", engine(state),
           program());
    char *text = calls();
    static const char *const each[] = {" t_quit:0!", " t_leaf:0", " t_leaf:1", " t_work:0",
                                       " t_fork:0"};
    for (size_t i = 0; i < COUNT_OF(each); i++)
        assert_int_equal(count_occurrences(text, each[i]), 1);
    assert_int_equal(count_occurrences(text, " "), COUNT_OF(each));
}

static void test_library_loaded_later(void **state)
{
    run_ok("cp %s libplug.so.1", fixture_build(SOURCE, "gcc -O2 -DIS_PLUGIN -shared -fPIC"));
    char *host = fixture_build(SOURCE, "gcc -O2 -DLOADS_PLUGIN");
    run_ok("psample --engine %s --func t_construct %s load ./libplug.so.1", engine(state), host);
    assert_string_equal(calls(), " t_construct:0 t_construct:0");

    struct child *target = child_start("%s load ./libplug.so.1", host);
    child_expect(target, "ready");
    struct child *psample =
        psample_start("--engine %s --func 'libplug:t_*' -p %d", engine(state), target->pid);
    assert_int_equal(child_wait(target).status, 0);
    assert_int_equal(child_wait(psample).status, 0);
    assert_string_equal(calls(), " t_construct:0 t_empty:0 t_construct:0 t_empty:0");
}

static void test_calls_under_way(void **state)
{
    struct child *target = target_start(SOURCE, "wait");
    struct child *psample =
        psample_start("--engine %s --syscalls --func t_wait -p %d", engine(state), target->pid);
    assert_false(code_is_pristine(target->pid));
    for (int i = 0; i < 2; i++) {
        child_send(target, "x");
        child_expect(target, "ready");
    }
    kill(psample->pid, SIGINT);
    struct run run = child_wait(psample);
    assert_int_equal(count_occurrences(run.err, "kill -9 of its worker"),
                     strcmp(*state, "ptrace") == 0);
    assert_true(code_is_pristine(target->pid));
    assert_string_equal(calls(), " t_wait:0 t_wait:0?");
    assert_matches(traced_read("psample.smp").events, "^write\\(1<pipe.*, 6\\) = 6$");
    assert_string_equal(child_wait(target).out, "done\n");
}

static void test_attach_during_vfork(void **state)
{
    for (int follows = 0; follows < 2; follows++) {
        struct child *target = target_start(SOURCE, "vfork");
        struct child *psample = psample_start("--engine %s %s --func 't_*' -p %d", engine(state),
                                              follows ? "-f" : "", target->pid);
        assert_int_equal(child_wait(target).status, 0);
        assert_int_equal(child_wait(psample).status, 0);
        assert_string_equal(calls(), follows ? " t_leaf:0 t_empty:0" : " t_empty:0");
    }
}

/* Its threads are always at breakpoints, and its children are not followed. */
static void test_every_way_out_restores_the_code(void **state)
{
    struct child *target = target_start(SOURCE, "hammer");
    static const int signals[] = {SIGINT, SIGKILL, SIGTERM, SIGKILL, SIGHUP, SIGKILL};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct child *psample =
            psample_start("--engine %s --func 't_*' -p %d", engine(state), target->pid);
        uint64_t runs = times_run(target->pid);
        WAIT_UNTIL(times_run(target->pid) > runs + 20);
        bool kills_worker = i == 1 && strcmp(*state, "perf") == 0;
        kill(kills_worker ? first_child(psample) : psample->pid, signals[i]);
        child_wait(psample);
        WAIT_UNTIL(all_threads_untraced_in(target->pid, "RSD"));
        WAIT_UNTIL(code_is_pristine(target->pid));
    }
    struct run run = child_wait(target);
    assert_int_equal(run.status, 0);
    assert_contains(run.out, "total is right");
}

static void test_loss_is_counted_and_pairs_nothing_wrongly(UNUSED void **state)
{
    if (!uprobes_are_permitted())
        test_skip("uprobes are not permitted");
    struct child *target = target_start(SOURCE, "burst 40000");
    WAIT_UNTIL(thread_state(target->pid) == 'S');
    struct child *psample = psample_start("--func t_work -p %d", target->pid);
    pid_t worker = first_child(psample);
    kill(worker, SIGSTOP);
    WAIT_UNTIL(thread_state(worker) == 'T');
    child_send(target, "x");
    child_expect(target, "ready");
    kill(worker, SIGCONT);
    child_wait(target);
    struct run run = child_wait(psample);
    char *text = calls();
    size_t unfinished = count_occurrences(text, "?"),
           whole = count_occurrences(text, ":0") - unfinished;
    const char *note = strstr(read_text("psample.smp"), "topic=lost-calls");
    require(note);
    assert_int_equal(2 * whole + unfinished + strtoul(strstr(note, "count=") + 6, NULL, 10), 80000);
    assert_null(strpbrk(text, "!1"));
    assert_contains(run.err, "were lost");
}

static void test_ordinary_user_gets_breakpoints(UNUSED void **state)
{
    const char *as_user = geteuid() ? "" : "setpriv --reuid 65534 --regid 65534 --clear-groups";
    run_ok("cp %s %s . && chmod 777 .", program(), build_path("psample"));
    struct run run =
        run_shell("HOME=$PWD %s ./psample --func t_work ./traced_calls repeat 2", as_user);
    assert_int_equal(run.status, !ARCH_HAS_BREAKPOINTS);
    if (ARCH_HAS_BREAKPOINTS) {
        assert_string_equal(traced_read("psample.smp").engine, "ptrace");
        assert_string_equal(calls(), " t_work:0 t_work:0");
    } else {
        assert_contains(run.err, "only through uprobes, which need root");
    }
    run = run_shell("%s ./psample --engine perf --func t_work ./traced_calls repeat 2", as_user);
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "needs root");
}

static void test_clones_and_debug_files(UNUSED void **state)
{
    run_ok(
        "objcopy --only-keep-debug %s app.debug && objcopy -S --add-gnu-debuglink=app.debug %s app",
        program(), program());
    assert_matches(run_ok("psample --list-funcs --func app:cloned ./app"),
                   "^cloned\t/.*/app\t0x[0-9a-f]+\tcloned\\.constprop\\.");
    run_ok("psample --func cloned ./app");
    assert_string_equal(calls(), " cloned:0");
    assert_contains(run_shell("rm app.debug; psample --func cloned ./app").err, "app is stripped");
}

static void test_list_takes_every_form_of_name(UNUSED void **state)
{
    char *path = fixture_build("traced_throws.cc", "g++ -O2");
    static const struct {
        const char *pattern;
        size_t count;
    } cases[] = {{"shop::fail", 2},      {"shop::fail(char const*)", 1},
                 {"_ZN4shop4failEi", 1}, {"traced_*:*tidy*", 1},
                 {"libc:usleep", 1},     {"libc.so.6:usl?ep", 1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *out = run_ok("psample --list-funcs --func '%s' %s", cases[i].pattern, path);
        assert_int_equal(count_occurrences(out, "\n"), cases[i].count);
    }
}

static void test_no_match_is_explained(UNUSED void **state)
{
    struct child *target = target_start(SOURCE, "wait");
    static const char *const cases[][2] = {
        {"t_recruse", "did you mean t_recurse"},
        {"only_inlined", "exists only inlined"},
        {"libc:t_leaf", "did you mean traced_calls:t_leaf"},
        {"libc:strlen", "only chooses an implementation"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct run run =
            run_shell("psample --func t_wait --func %s -p %d", cases[i][0], target->pid);
        assert_int_equal(run.status, 1);
        assert_contains(run.err, cases[i][1]);
        assert_left_alone(target->pid);
        assert_true(code_is_pristine(target->pid));
    }
    struct run run = run_shell("psample --func t_recruse env %s", program());
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "did you mean t_recurse");

    run = run_shell("psample --func shop::tidi %s", fixture_build("traced_throws.cc", "g++ -O2"));
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "did you mean shop::tidy");
    assert_string_equal(run.out, "");
    assert_int_equal(run_shell("psample --func libc: true").status, 2);
}

#define ON_BOTH_ENGINES(function)                       \
    TEST_CASE(#function "_ptrace", function, "ptrace"), \
        TEST_CASE(#function "_perf", function, "perf")

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH_ENGINES(test_every_shape_of_call_is_paired),
        ON_BOTH_ENGINES(test_handlers_and_longjmp),
        ON_BOTH_ENGINES(test_exceptions),
        ON_BOTH_ENGINES(test_no_thread_misses_a_hit),
        ON_BOTH_ENGINES(test_thread_exit_fork_and_exec),
        ON_BOTH_ENGINES(test_library_loaded_later),
        ON_BOTH_ENGINES(test_calls_under_way),
        ON_BOTH_ENGINES(test_attach_during_vfork),
        ON_BOTH_ENGINES(test_every_way_out_restores_the_code),
        TEST(test_loss_is_counted_and_pairs_nothing_wrongly),
        TEST(test_ordinary_user_gets_breakpoints),
        TEST(test_clones_and_debug_files),
        TEST(test_list_takes_every_form_of_name),
        TEST(test_no_match_is_explained),
    };
    return RUN_TESTS(tests);
}
