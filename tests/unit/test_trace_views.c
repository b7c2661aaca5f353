#include "base/random.h"
#include "format/writer.h"
#include "report/analysis/durations.h"
#include "tests/support/test.h"

#include <json-c/json.h>

#define START (1700000000 * NS_PER_SECOND)

static const char log_text[] =
    "10 1700000000.000000 execve(\"/bin/app\", [\"app\"], 0x1) = 0 <0.000005>\n"
    "10 1700000000.000010 clone(flags=CLONE_VM|CLONE_THREAD) = 11 <0.000004>\n"
    "11 1700000000.000020 read(3, \"a\", 1) = 1 <0.000010>\n"
    "11 1700000000.000040 read(3, 0x1, 1) = -1 EAGAIN (Try again) <0.000002>\n"
    "10 1700000000.000050 read(4, \"slow\", 9) = 4 <0.000300>\n"
    " > /lib/libc.so.6(read+0x10) [0x100]\n"
    " > /bin/app(load_settings+0x20) [0x200]\n"
    "11 1700000000.000060 --- SIGALRM {si_signo=SIGALRM} ---\n"
    "11 1700000000.000070 read(3, \"b\", 1) = 1 <0.000020>\n"
    "11 1700000000.000100 pause( <unfinished ...>\n"
    "10 1700000000.000360 getpid() = 10 <0.000001>\n";

static char *report(const char *options)
{
    return run_ok("psample-report %s input", options);
}

/* The value at a JSON pointer, as compact text. The whole must be strict JSON. */
static char *json_at(const char *text, const char *pointer)
{
    json_tokener *parser = json_tokener_new();
    json_tokener_set_flags(parser, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    json_object *root = json_tokener_parse_ex(parser, text, (int)strlen(text) + 1), *value = NULL;
    json_tokener_free(parser);
    if (!root || json_pointer_get(root, pointer, &value) != 0)
        test_fail("no JSON at '%s' in: %s", pointer, text);
    char *result =
        test_format("%s", json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(root);
    for (char *quote = result; (quote = strchr(quote, '"'));)
        *quote = '\'';
    return result;
}

#define assert_json(text, pointer, expected) assert_string_equal(json_at(text, pointer), expected)

static void write_records(const struct record *records, size_t count)
{
    struct buffer text = {0};
    record_write(&(struct record){RECORD_HEADER, .header = {.version = 1, .time = START}}, &text);
    for (size_t i = 0; i < count; i++)
        record_write(&records[i], &text);
    write_text("input", test_own(buffer_take(&text)));
}

static struct record call(pid_t tid, const char *function, uint32_t depth, int64_t start,
                          int64_t duration, int64_t self, enum call_end end)
{
    return (struct record){RECORD_CALL, .call = {START + start * NS_PER_US, duration * NS_PER_US,
                                                 self * NS_PER_US, 10, tid, function, depth, end}};
}

/* Thread 10: outer(walk(step(walk)), step(walk)). Thread 11's record comes late. */
static void write_calls(void)
{
    const struct record records[] = {
        {RECORD_PROBE_COST, .probe_cost = {"ptrace", 7 * NS_PER_US}},
        {RECORD_SYSCALL, .syscall = {START + 31 * NS_PER_US, NS_PER_US, 10, 10, .name = "read"}},
        call(10, "walk", 3, 30, 10, 10, CALL_RETURNED),
        call(10, "step", 2, 20, 30, 20, CALL_RETURNED),
        call(10, "walk", 1, 10, 60, 30, CALL_RETURNED),
        call(10, "walk", 2, 110, 15, 15, CALL_UNWOUND),
        call(10, "step", 1, 100, 40, 25, CALL_RETURNED),
        call(11, "other", 0, 5, 40, 40, CALL_RETURNED),
        call(10, "outer", 0, 0, 500, 400, CALL_UNFINISHED),
    };
    write_records(records, COUNT_OF(records));
}

static void syscalls_overall_and_by_thread(void **state UNUSED)
{
    write_text("input", log_text);
    char *json = report("--format syscalls --json");
    assert_json(json, "/count", "8");
    assert_json(json, "/syscalls/0",
                "{'name':'read','count':4,'errors':1,'unfinished':0,'total_us':332,'median_us':10,"
                "'p99_us':300,'max_us':300}");
    assert_json(json, "/threads/1/tid", "11");
    assert_json(json, "/threads/1/pid", "10");
    assert_json(json, "/threads/1/syscalls/0/total_us", "32");
    assert_json(json, "/threads/1/syscalls/1/unfinished", "1");
    assert_json(json, "/threads/1/syscalls/1/max_us", "null");
    assert_json(json, "/errors", "[{'syscall':'read','error':'EAGAIN','count':1}]");
    assert_json(json, "/slowest/0/frames/1/function", "'load_settings'");
    assert_json(json, "/slowest/1/mark", "'unfinished'");

    char *text = report("--format syscalls");
    assert_matches(text, "^ +4 +1 +332 us +10.0 us +300 us +300 us  read$");
    assert_matches(text, "300 us  read\\(4, \"slow\", 9\\) = 4\n +thread 10 \\(app\\) at "
                         "1700000000.000050\n.*read.*\n.*load_settings");
    assert_json(report("--format syscalls --json --tid 11"), "/count", "4");
}

static void a_missing_duration_is_not_zero(void **state UNUSED)
{
    write_text("input", "close(1) = 0\n");
    assert_json(report("--format syscalls --json"), "/syscalls/0/total_us", "null");
    assert_contains(report("--format syscalls"), "-T");
}

static void percentiles_are_exact(void **state UNUSED)
{
    uint64_t seed = 1;
    for (int round = 0; round < 40; round++) {
        size_t count = 1 + random_below(&seed, 3000), at_most[1000] = {0};
        uint64_t range = 1 + random_below(&seed, COUNT_OF(at_most));
        CLEANUP(durations_deinit) struct durations first = {0}, second = {0};
        for (size_t i = 0; i < count; i++) {
            uint64_t duration = random_below(&seed, range);
            durations_add(i % 3 ? &first : &second, (int64_t)duration, 1);
            at_most[duration]++;
        }
        for (size_t i = 1; i < COUNT_OF(at_most); i++)
            at_most[i] += at_most[i - 1];
        durations_merge(&first, &second);
        struct duration_summary got = durations_summarize(&first);
        require(got.count == count && first.runs.count <= range && at_most[got.maximum] == count);
        require(2 * at_most[got.median] >= count && 100 * at_most[got.p99] >= 99 * count);
        require(!got.median || 2 * at_most[got.median - 1] < count);
        require(!got.p99 || 100 * at_most[got.p99 - 1] < 99 * count);
    }
}

static void positions_in_windows(void **state UNUSED)
{
    write_text("input", log_text);
    char *json = report("--format positions --window 4 --json");
    assert_json(json, "/traces/0/total", "15");
    assert_json(json, "/traces/0/threads/1",
                "{'tid':11,'name':'app','leader':10,'parent':null,'begin':1700000000.00002,"
                "'end':1700000000.0001,'last_event':'syscall_entry_pause','total':7,'events':["
                "{'name':'syscall_entry_pause','positions':[0,0,1,0],'sum':1},"
                "{'name':'syscall_entry_read','positions':[2,0,1,0],'sum':3},"
                "{'name':'syscall_exit_read','positions':[0,2,0,1],'sum':3}]}");
    char *text = report("--format positions");
    assert_matches(text, "^Thread 11 \\(app\\): leader 10, .*last event syscall_entry_pause$");
    assert_matches(text, "^  syscall_exit_read +0 +1 +0 +1 +0 +1 +0 +0 +0 +0 +3$");
    assert_contains(text, "Total: 15 events in 2 threads");
}

static void a_thread_lasts_across_exec_but_not_exit(void **state UNUSED)
{
    write_text("input", "1 fork() = 2\n2 close(0) = 0\n2 execve(\"/bin/ls\", [], 0) = 0\n"
                        "2 exit_group(0) = ?\n1 fork() = 2\n2 close(0) = 0\n");
    char *json = report("--format positions --json");
    assert_json(json, "/traces/0/threads/1/total", "5");
    assert_json(json, "/traces/0/threads/1/name", "'ls'");
    assert_json(json, "/traces/0/threads/1/parent", "1");
    assert_json(json, "/traces/0/threads/2/total", "2");
    assert_json(report("--format positions --json --exec ls"), "/total", "3");
}

static void several_traces_are_skipped_and_limited(void **state UNUSED)
{
    run_ok("for n in 1 2 3 4; do yes '5 close(0) = 0' | head -n $n >log$n; done");
    char *json = run_ok("psample-report --format positions --json --skip 1 --max-traces 2 log?");
    assert_json(json, "/traces/0/trace", "'log2'");
    assert_json(json, "/traces/1/total", "6");
    assert_json(json, "/total", "10");
    json = run_ok("psample-report --format syscalls --json log?");
    assert_json(json, "/threads/3/trace", "'log4'");
    assert_json(json, "/syscalls/0/count", "10");
}

static void a_file_set_is_one_trace(void **state UNUSED)
{
    char *json = run_ok("psample-report --format positions --json %s.*",
                        source_path("fixtures/strace/ff/family"));
    assert_int_equal(count_occurrences(json, "\"trace\""), 1);
    assert_int_equal(count_occurrences(json, "\"leader\""), 4);
}

static void chrome_has_syscalls_signals_and_names(void **state UNUSED)
{
    write_text("input", log_text);
    char *events = json_at(report("--format chrome"), "/traceEvents");
    assert_contains(events, "{'name':'read','ph':'X','pid':10,'tid':11,'cat':'syscall',"
                            "'ts':1700000000000040,'dur':2,"
                            "'args':{'args':'3, 0x1, 1','retval':'-1 EAGAIN (Try again)'}}");
    assert_contains(events,
                    "{'name':'Signal: SIGALRM','ph':'i','pid':10,'tid':11,'cat':'signal',"
                    "'ts':1700000000000060,'s':'t','args':{'details':'{si_signo=SIGALRM}'}}");
    assert_contains(events, "'dur':260,'args':{'args':'','retval':'?','unfinished':true}}");
    assert_contains(events,
                    "{'name':'process_name','ph':'M','pid':10,'tid':10,'args':{'name':'app'}}");
    assert_contains(events,
                    "{'name':'thread_name','ph':'M','pid':10,'tid':11,'args':{'name':'app'}}");
    assert_int_equal(count_occurrences(events, "'ph':'X'"), 8);
}

static void chrome_nests_syscalls_in_calls(void **state UNUSED)
{
    write_calls();
    char *events = json_at(report("--format chrome"), "/traceEvents");
    assert_contains(events,
                    "'read','ph':'X','pid':10,'tid':10,'cat':'syscall','ts':1700000000000031,");
    assert_contains(events, "'walk','ph':'X','pid':10,'tid':10,'cat':'function',"
                            "'ts':1700000000000030,'dur':10,'args':{'depth':3}}");
    assert_contains(events, "'args':{'depth':2,'unwound':true}");
}

static void chrome_joins_samples_on_their_own_track(void **state UNUSED)
{
    write_text("input", "#: header version=1 t=100 event=wall interval=0.01\n"
                        "#: process t=100 pid=7 name=app\nT: 7\n#: thread pid=7 tid=7 name=main\n"
                        "#: code_name pid=7 start=1000 size=256 name=outer\n"
                        "#: code_name pid=7 start=2000 size=256 name=first\n"
                        "#: code_name pid=7 start=3000 size=256 name=second\n"
                        "#: round t=100.00\nE: t=100.000000;p=7;s=R\t2001 1008 \n"
                        "#: round t=100.01\nE: t=100.010000;p=7;s=R\t2005 1008 \n"
                        "#: round t=100.02\nE: t=100.020000;p=7;s=R\t3001 1018 \n");
    char *events = json_at(report("--format chrome"), "/traceEvents");
    const char *track = "'ph':'X','pid':7,'tid':1000000007,'cat':'sample'";
    assert_contains(events, test_format("'first',%s,'ts':100000000,'dur':20000}", track));
    assert_contains(events, test_format("'second',%s,'ts':100020000,'dur':10000}", track));
    assert_contains(events, test_format("'outer',%s,'ts':100000000,'dur':30000}", track));
    assert_contains(events, "'tid':1000000007,'args':{'name':'main (samples)'}");
}

static void calls_count_recursion_once(void **state UNUSED)
{
    write_calls();
    char *json = report("--format calls --json");
    assert_json(json, "/probe_cost_us", "7");
    assert_json(json, "/functions/0/median_us", "null");
    assert_json(json, "/functions/1",
                "{'name':'walk','count':3,'unwound':1,'unfinished':0,'total_us':75,'self_us':55,"
                "'min_us':10,'median_us':15,'p99_us':60,'max_us':60,'histogram':["
                "{'from_us':10,'to_us':20,'count':2},{'from_us':20,'to_us':50,'count':0},"
                "{'from_us':50,'to_us':100,'count':1}]}");
    assert_json(json, "/functions/2/total_us", "70");
    assert_json(json, "/slowest/1/duration_us", "60");
    char *text = report("--format calls");
    assert_contains(text, "Probe cost: about 7.00 us");
    assert_matches(text, "^ +3 +75.0 us +55.0 us +10.0 us +15.0 us +60.0 us +60.0 us  walk");
    assert_matches(text, "10.0 us to 20.0 us +2  #+$");
}

static void perun_lists_finished_calls_in_order_of_return(void **state UNUSED)
{
    write_calls();
    char *json = report("--format perun");
    assert_json(json, "/1",
                "{'amount':40,'uid':'other','type':'mixed','subtype':'time delta','sequence':1}");
    assert_json(json, "/5/uid", "'step'");
    assert_int_equal(count_occurrences(json, "\"uid\""), 6);
}

static const char *const every_view[] = {
    "syscalls --json", "positions --json", "calls --json", "chrome",
    "perun",           "syscalls",         "positions",    "calls"};
enum { JSON_VIEWS = 5 };

static void hostile_names_and_numbers_do_no_harm(void **state UNUSED)
{
    const char *name = "a\"\\\033[2J\n\xff%s";
    const struct record records[] = {
        {RECORD_PROBE_COST, .probe_cost = {name, INT64_MAX / 2}},
        {RECORD_PROCESS, .process = {.time = START, .pid = 10, .name = name}},
        {RECORD_THREAD, .thread = {.time = START, .pid = 10, .tid = 10, .name = name}},
        {RECORD_SYSCALL,
         .syscall = {START, INT64_MAX / 2, 10, 10, name, name, name, -1, .error = name}},
        {RECORD_SYSCALL, .syscall = {START, INT64_MAX / 2, 10, 10, .name = name}},
        {RECORD_SYSCALL, .syscall = {START, INT64_MAX / 2, 10, 10, .name = name}},
        {RECORD_SIGNAL, .signal = {START, 10, 10, name, name}},
        call(10, name, UINT32_MAX, 0, INT64_MAX / 2000, -5, CALL_RETURNED),
    };
    write_records(records, COUNT_OF(records));
    for (size_t i = 0; i < COUNT_OF(every_view); i++) {
        char *text = report(test_format("--format %s", every_view[i]));
        assert_contains(text, "[2J");
        require(!strpbrk(text, "\033\xff"));
        if (i < JSON_VIEWS)
            json_at(text, "");
    }
}

static void an_input_without_the_data_says_so(void **state UNUSED)
{
    write_records(NULL, 0);
    for (size_t i = 0; i < JSON_VIEWS; i++)
        json_at(report(test_format("--format %s", every_view[i])), "");
    assert_contains(report("--format syscalls"), "No syscalls");
    assert_contains(report("--format calls"), "--func");
}

static void totals_agree_across_views(void **state UNUSED)
{
    run_ok("cp %s input", source_path("fixtures/strace/f-everything.log"));
    size_t calls = count_occurrences(json_at(report("--format chrome"), ""), "'ph':'X'");
    require(calls > 50);
    assert_json(report("--format syscalls --json"), "/count", test_format("%zu", calls));
    size_t unfinished = count_occurrences(report("--format chrome"), "\"unfinished\"");
    assert_json(report("--format positions --json"), "/total",
                test_format("%zu", 2 * calls - unfinished));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(syscalls_overall_and_by_thread),
        TEST(a_missing_duration_is_not_zero),
        TEST(percentiles_are_exact),
        TEST(positions_in_windows),
        TEST(a_thread_lasts_across_exec_but_not_exit),
        TEST(several_traces_are_skipped_and_limited),
        TEST(a_file_set_is_one_trace),
        TEST(chrome_has_syscalls_signals_and_names),
        TEST(chrome_nests_syscalls_in_calls),
        TEST(chrome_joins_samples_on_their_own_track),
        TEST(calls_count_recursion_once),
        TEST(perun_lists_finished_calls_in_order_of_return),
        TEST(hostile_names_and_numbers_do_no_harm),
        TEST(an_input_without_the_data_says_so),
        TEST(totals_agree_across_views),
    };
    return RUN_TESTS(tests);
}
