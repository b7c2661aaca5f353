/* What small recordings add up to. Their code is named by code_name records. */
#include "base/array.h"
#include "base/random.h"
#include "report/model/range_map.h"
#include "tests/support/target.h"

#define HEADER "#: header version=1 t=1000000000 event=wall interval=1\n"
#define SERVER                                                                     \
    "#: process pid=10 machine=x86_64 name=server\n"                               \
    "#: thread pid=10 tid=10 name=server\n#: thread pid=10 tid=11 name=worker-1\n" \
    "#: code_name pid=10 start=100 size=100 name=main\n"                           \
    "#: code_name pid=10 start=200 size=100 name=work\n"                           \
    "#: code_name pid=10 start=300 size=100 name=wait\n"
#define ROUND(second) "#: round t=100000000" #second "\n"
#define WORKS(second, tid) "E: t=100000000" #second ";p=" #tid ";s=R\t210 110\n"
#define WAITS(second, tid) "E: t=100000000" #second ";p=" #tid ";s=S;sc=202;h=1\t310 110\n"

/* The worker waits in rounds 0 to 2, of which the last counts for three, and again from round 6. */
static const char timeline[] = HEADER SERVER ROUND(0) WORKS(0, 10) WAITS(0, 11) ROUND(1)
    WORKS(1, 10) "#: round t=1000000002 n=3\n" ROUND(5) WORKS(5, 11) ROUND(6) WAITS(6, 11) ROUND(7);

static char *report(const char *recording, const char *options)
{
    write_text("run.smp", recording);
    return run_ok("psample-report %s run.smp", options);
}

static void assert_folded(const char *recording, const char *options, const char *expected)
{
    assert_string_equal(report(recording, test_format("--format folded %s", options)), expected);
}

static void a_held_sample_counts_in_later_rounds(UNUSED void **state)
{
    assert_folded(timeline, "", "main;wait 7\nmain;work 3\n");
    assert_contains(report(timeline, "--format events"),
                    "1000000002.000000 thread 11 (worker-1) of process 10 blocked (S) in futex x3, "
                    "unchanged since 1000000000.000000\n");
}

static void a_wake_an_exit_or_a_header_ends_a_hold(UNUSED void **state)
{
    static const char *const endings[] = {"#: wake tid=11\n", "#: exit pid=10 tid=11\n"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        assert_folded(test_format(HEADER SERVER ROUND(0) WAITS(0, 11) ROUND(1)
                                      ROUND(2) "%s" ROUND(3),
                                  endings[i]),
                      "", "main;wait 2\n");
    assert_folded(HEADER SERVER ROUND(0) WAITS(0, 11) ROUND(1) HEADER ROUND(2) ROUND(3)
                      WORKS(3, 11),
                  "", "main;wait 2\n0x110;0x210 1\n");
}

static void filters_select_samples(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"--tid 10", "main;work 2\n"},
        {"--pid 9,10 --tid 11,12", "main;wait 7\nmain;work 1\n"},
        {"--thread 'work*' --state running", "main;work 1\n"},
        {"--state blocked", "main;wait 7\n"},
        {"--focus '^wo'", "main;work 3\n"},
        {"--focus main --ignore work", "main;wait 7\n"},
        {"--from 2 --to 5", "main;wait 3\nmain;work 1\n"},
        {"--to 1500ms", "main;wait 2\nmain;work 2\n"},
        {"--from 1000000007", "main;wait 1\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_folded(timeline, cases[i][0], cases[i][1]);
}

static void related_processes_stay_out_of_the_profile(UNUSED void **state)
{
    assert_folded(HEADER SERVER
                  "#: process pid=20 name=peer related=1\n#: thread pid=20 tid=20\n" ROUND(0)
                      WORKS(0, 10) WAITS(0, 20) ROUND(1),
                  "", "main;work 1\n");
}

static void mappings_hold_from_their_place_in_the_file(UNUSED void **state)
{
    assert_folded("#: process pid=1\n#: thread pid=1 tid=1\n"
                  "#: mapping pid=1\nM: 1000-4000 r-xp 0 0:0 1 /gone/old\nE: t=1;p=1\t2010\n"
                  "#: mapping pid=1\nM: 2000-3000 r-xp 0 0:0 2 /gone/new\nE: t=2;p=1\t2010\nE: "
                  "t=3;p=1\t3010\n"
                  "#: unmap pid=1 start=2000 end=3000\nE: t=4;p=1\t2010\n"
                  "#: process pid=1\nE: t=5;p=1\t3010\n",
                  "", "0x2010 1\n0x3010 1\nnew+0x10 1\nold+0x1010 1\nold+0x2010 1\n");
}

static void one_build_id_is_one_module_at_any_address(UNUSED void **state)
{
    char *all = test_format("%s", "");
    static const struct {
        const char *build_id, *name;
        int page;
    } copies[] = {{"aabb", "app", 0x10}, {"aabb", "copy", 0x70}, {"ccdd", "app", 0x10}};
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        int page = copies[i].page;
        all = test_format("%s" HEADER "#: process pid=1\n#: thread pid=1 tid=1\n"
                          "#: mapping pid=1 build_id=%s has_bias=1 bias=%x000\n"
                          "M: %x000-%x000 r-xp 1000 0:0 1 /gone/%s\nE: t=1;p=1\t%x234\n",
                          all, copies[i].build_id, page, page + 1, page + 2, copies[i].name,
                          page + 1);
    }
    const char *modules = report(all, "--modules --json");
    assert_contains(modules, "{\"path\": \"/gone/app\", \"build_id\": \"aabb\", \"self\": 2,");
    assert_contains(modules, "{\"path\": \"/gone/app\", \"build_id\": \"ccdd\", \"self\": 1,");
    assert_folded(all, "", "app+0x1234 3\n");
}

static void the_later_name_for_generated_code_wins(UNUSED void **state)
{
    assert_folded(HEADER SERVER WORKS(
                      0, 10) "#: code_name pid=10 start=200 size=20 name=recompiled\n" WORKS(1, 10)
                      WORKS(2, 10) "E: t=1000000003;p=10\t910\n#: code_name pid=10 start=900 "
                                   "size=20 name=named_late\n",
                  "", "main;recompiled 2\nmain;work 1\nnamed_late 1\n");
}

static void recursion_counts_once(UNUSED void **state)
{
    assert_contains(
        report(HEADER SERVER "E: t=1;p=10\t210 220 220 110\nE: t=2;p=10\t310 220 110\n", "--json"),
        "{\"function\": \"work\", \"module\": \"[jit]\", \"file\": null, \"self\": 1, \"total\": "
        "2,");
}

static void the_summary_names_the_library_call_that_blocks(UNUSED void **state)
{
    const char *recording =
        HEADER SERVER "#: code_name pid=10 start=400 size=100 name=pthread_cond_wait\n"
                      "#: code_name pid=10 start=500 size=100 name=__futex_wait\n"
                      "E: t=1;p=10;s=S;sc=202\t510 410 310 110\n";
    const char *summary = report(recording, "");
    assert_matches(summary, "100.0% +100.0% +-  pthread_cond_wait +blocked in futex$");
    assert_matches(summary, "futex +pthread_cond_wait < wait < main$");
    assert_lacks(summary, "__futex_wait");
    assert_folded(recording, "", "main;wait;pthread_cond_wait;__futex_wait 1\n");
}

static void says_why_stacks_are_incomplete(UNUSED void **state)
{
    const char *recording =
        HEADER SERVER "E: t=1;p=10;end=max-frames\t210 *\nE: t=2;p=10;end=not-stopped\t*\n"
                      "#: note topic=lost-samples count=2 text=Some%20were%20lost.\n#: note "
                      "topic=lost-samples count=3\n";
    assert_folded(recording, "", "[incomplete: max-frames];work 1\n[no stack: not-stopped] 1\n");
    const char *summary = report(recording, "");
    assert_contains(
        summary, "1 of 2 stacks were cut at the frame limit. Record with a larger --max-frames.");
    assert_contains(summary, "Some were lost. (5 in all)");
    assert_contains(run_shell("psample-report --format tree run.smp").err,
                    "warning: Some were lost.");
}

static void idle_threads_do_not_crowd_out_what_runs(UNUSED void **state)
{
    char *recording = test_format(HEADER SERVER ROUND(0) WORKS(0, 10));
    for (int tid = 100; tid < 300; tid++)
        recording =
            test_format("%s#: thread pid=10 tid=%d name=idle%d\nE: t=1;p=%d;s=S;sc=0;h=1\t%x 110\n",
                        recording, tid, tid, tid, 0x1000 + tid);
    recording = test_format("%s#: round t=1000000001 n=99\n", recording);
    const char *summary = report(recording, "");
    assert_matches(summary, "0.0% +0.0% +100.0%  work");
    assert_matches(summary, "running +work < main$");
    assert_matches(summary, "  and 196 more$");
    assert_in_range(count_occurrences(summary, "\n"), 20, 45);
    assert_contains(report(recording, "--format tree"), " work\n");
}

static void groups_a_machine_by_process_and_counts_events(UNUSED void **state)
{
    const char *recording =
        "#: header version=1 event=page-faults period=100 machine_wide=1\n" SERVER
        "#: process pid=20 name=cron\n#: thread pid=20 tid=20\n"
        "E: t=1;p=10;s=R;n=4\t210 110\nE: t=2;p=11;s=R;ik=1;n=2\t210 110\nE: t=3;p=20;s=R\t5000\n";
    assert_folded(recording, "", "server;main;work 6\ncron;0x5000 1\n");
    const char *summary = report(recording, "");
    assert_contains(summary, "7 samples for 700 page-faults: 4 user, 2 kernel, 1 unknown");
    assert_matches(summary, "6 +85.7%  server \\(pid 10\\)");

    write_text("wall.smp", timeline);
    struct run mixed = run_shell("psample-report run.smp wall.smp");
    assert_int_equal(mixed.status, 1);
    assert_matches(mixed.err,
                   "wall.smp:[0-9]+: samples of wall cannot be added to samples of page-faults");
    assert_int_equal(run_shell("psample-report --diff wall.smp run.smp").status, 1);
}

static void compares_shares_and_not_counts(UNUSED void **state)
{
    write_text("base.smp", HEADER SERVER "E: t=1;p=10;n=800\t210 110\nE: t=2;p=10;n=200\t110\n");
    assert_folded(timeline, "--diff base.smp", "main 2 0\nmain;wait 0 7\nmain;work 8 3\n");
    const char *summary = report(timeline, "--diff base.smp");
    assert_matches(summary, "0.0% +70.0% +\\+70.0%  wait +new\n +80.0% +30.0% +-50.0%  work\n");
    assert_contains(report(timeline, "--diff base.smp --json"),
                    "{\"function\": \"work\", \"base_self_share\": 0.8, \"self_share\": 0.3,");
}

static void hostile_names_stay_text(UNUSED void **state)
{
    const char *recording =
        HEADER "#: process pid=1 name=%1B[2J\n#: thread pid=1 tid=1 name=%1B]0;x%07\n"
               "#: code_name pid=1 start=100 size=100 name=a;b%0A%22%1B[1m%FF\n"
               "#: mapping pid=1\nM: 1000-2000 r-xp 0 0:0 1 /gone/\033[3m\n"
               "#: note topic=%1B text=%1B\nE: t=1;p=1\t110 1010\n";
    assert_folded(recording, "", "\\x1b[3m+0xf;a:b\\x0a\"\\x1b[1m\\xff 1\n");
    assert_contains(report(recording, "--json"), "\"a;b\\n\\\"\\u001b[1m\\\\xff\"");
    static const char *const formats[] = {"summary", "summary --json", "summary --diff run.smp",
                                          "events",  "tree",           "modules"};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        assert_null(strpbrk(run_ok("psample-report -v --format %s run.smp 2>&1", formats[i]),
                            "\033\007\377"));
}

static void lists_syscalls_as_strace_does(UNUSED void **state)
{
    const char *log =
        "7     1700000000.000001 openat(AT_FDCWD, \"/a b\", O_RDONLY) = -1 ENOENT (No such file or "
        "directory) <0.000012>\n"
        "7     1700000000.000100 --- SIGUSR1 {si_signo=SIGUSR1, si_code=SI_USER} ---\n"
        "7     1700000000.000200 +++ killed by SIGUSR1 +++\n";
    assert_string_equal(report(log, "--format events"), log);
}

static void nests_calls_by_thread(UNUSED void **state)
{
    const char *events =
        report(HEADER SERVER "#: probe_cost engine=perf cost=0.000001\n"
                             "#: syscall t=3 duration=1 pid=10 tid=10 name=getpid result=10\n"
                             "#: call t=2 duration=3 pid=10 tid=10 function=inner depth=1\n"
                             "#: call t=2 duration=1 pid=10 tid=11 function=other end=unwound\n"
                             "#: call t=5 duration=1 pid=10 tid=10 function=sibling depth=1\n"
                             "#: call t=1 duration=8 pid=10 tid=10 function=outer\n",
               "--format events");
    assert_contains(events, "Calls of thread 10 (server)\n"
                            "1.000000    8.00 s  outer\n"
                            "2.000000    3.00 s    inner\n"
                            "3.000000    1.00 s      getpid() = 10 <1.000000>\n"
                            "5.000000    1.00 s    sibling\n\n"
                            "Calls of thread 11 (worker-1) of process 10\n"
                            "2.000000    1.00 s  other (unwound)\n");
    assert_contains(events, "about 1.00 us");
}

static void a_killed_thread_keeps_its_wait(UNUSED void **state)
{
    const char *stuck = HEADER SERVER ROUND(0) WAITS(0, 10)
        WAITS(0, 11) "#: wait pid=10 tid=10 kind=mutex address=5000 holders=11\n#: wait pid=10 "
                     "tid=11 kind=mutex address=6000 holders=10\n"
                     "#: deadlock threads=10,11\n" ROUND(1) ROUND(2) "#: round t=1000000002.1\n";
    assert_contains(report(stuck, "--json"), "\"hang\": \"deadlock\"");
    assert_contains(report(stuck, ""), "--format hang");
    const char *woken = test_format("%sE: t=1000000002.1;p=11;s=R\t210 110\n", stuck);
    assert_lacks(report(woken, "--json"), "deadlock");
    const char *killed =
        test_format("%s#: exit t=1000000002.2 pid=10 tid=11 has_status=1 status=2\n#: exit "
                    "t=1000000002.2 pid=10 tid=10 has_status=1 status=2\n",
                    woken);
    assert_contains(report(killed, "--json"), "\"hang\": \"deadlock\"");
}

static void a_range_map_agrees_with_an_array(UNUSED void **state)
{
    enum { SIZE = 64 };
    uint64_t seed = 1;
    uint32_t values[SIZE];
    memset(values, 0xff, sizeof values);
    struct range_map map = {0};
    for (uint32_t step = 0; step < 2000; step++) {
        uint64_t start = random_below(&seed, SIZE),
                 end = start + random_below(&seed, SIZE - start + 1) / 3;
        uint32_t value = step % 3 ? step : RANGE_NONE, below = RANGE_NONE;
        range_map_set(&map, start, end, value);
        for (uint64_t i = 0; i < SIZE; i++) {
            values[i] = i >= start && i < end ? value : values[i];
            below = values[i] == RANGE_NONE ? below : values[i];
            uint64_t found_start;
            assert_int_equal(range_map_find(&map, i), values[i]);
            assert_int_equal(range_map_find_below(&map, i, &found_start), below);
        }
    }
    range_map_deinit(&map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_held_sample_counts_in_later_rounds),
        TEST(a_wake_an_exit_or_a_header_ends_a_hold),
        TEST(filters_select_samples),
        TEST(related_processes_stay_out_of_the_profile),
        TEST(mappings_hold_from_their_place_in_the_file),
        TEST(one_build_id_is_one_module_at_any_address),
        TEST(the_later_name_for_generated_code_wins),
        TEST(recursion_counts_once),
        TEST(the_summary_names_the_library_call_that_blocks),
        TEST(says_why_stacks_are_incomplete),
        TEST(idle_threads_do_not_crowd_out_what_runs),
        TEST(groups_a_machine_by_process_and_counts_events),
        TEST(compares_shares_and_not_counts),
        TEST(hostile_names_stay_text),
        TEST(lists_syscalls_as_strace_does),
        TEST(nests_calls_by_thread),
        TEST(a_killed_thread_keeps_its_wait),
        TEST(a_range_map_agrees_with_an_array),
    };
    return RUN_TESTS(tests);
}
