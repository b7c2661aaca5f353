/* One verdict on several recordings that are written here, where every time and edge is known. */
#include "tests/support/fleet.h"

/* Every host has the same pids. `origin` may add keys. */
static char *begin(const char *host, int time, const char *origin)
{
    return test_format("#: header version=1 tool=psample t=%d host=%s event=wall interval=0.01\n"
                       "#: origin boot=1 %s\n#: process t=%d pid=1 machine=x86_64 name=app\n"
                       "#: code_name pid=1 start=1000 size=100 name=main\n"
                       "#: code_name pid=1 start=2000 size=100 name=MPI_Allreduce\n"
                       "#: code_name pid=1 start=3000 size=100 name=MPI_Barrier\n"
                       "#: code_name pid=1 start=4000 size=100 name=poll_network\n"
                       "#: code_name pid=1 start=5000 size=100 name=own_work\n"
                       "T: 1\n#: thread t=%d pid=1 tid=1 name=t1\n#: round t=%d\n",
                       time, host, origin, time, time, time);
}

static char *end(int time)
{
    return test_format("#: round t=%d\n#: totals t=%d finished=1\n", time + 1, time + 1);
}

static char *waiter(int time, int tid, const char *wait)
{
    return test_format("T: %d\n#: thread t=%d pid=1 tid=%d name=t%d\n"
                       "E: t=%d.000000;p=%d;s=S;sc=202;h=1\t5010 10%d0\n"
                       "#: wait t=%d since=%d pid=1 tid=%d %s\n",
                       tid, time, tid, tid, time, tid, tid, time, time, tid, wait);
}

static char *idle(const char *host, int time, const char *origin)
{
    return test_format("%s%s%s", begin(host, time, origin), waiter(time, 1, "kind=epoll"),
                       end(time));
}

static char *deadlocked(const char *host, int time, const char *origin)
{
    return test_format("%s%s%s#: deadlock t=%d threads=1,2\n%s", begin(host, time, origin),
                       waiter(time, 1, "kind=mutex address=a0 holders=2"),
                       waiter(time, 2, "kind=mutex address=b0 holders=1"), time, end(time));
}

static json_object *judge_two(const char *first, const char *second)
{
    write_text("a.smp", first);
    write_text("b.smp", second);
    json_object *report = fleet_judge("a.smp b.smp");
    assert_string_equal(report_text(fleet_judge("b.smp a.smp"), "verdict"),
                        report_text(report, "verdict"));
    return report;
}

static size_t length_of(json_object *report, const char *path)
{
    return json_object_array_length(report_value(report, path));
}

static void a_deadlock_in_any_file_is_the_verdict(UNUSED void **state)
{
    json_object *report = judge_two(deadlocked("db", 100, ""), idle("web", 90000, ""));
    assert_verdict(report, "deadlock");
    assert_string_equal(report_text(report, "certainty"), "proved");
    assert_string_equal(report_text(report, "headline"), "2 threads wait for each other on db");
    assert_int_equal(length_of(report, "threads"), 3);
    assert_string_equal(report_text(report_thread(report, "t2"), "host"), "db");
    assert_string_equal(report_text(report_thread(report, "t2"), "still_seconds"), "1");
    assert_int_equal(run_shell("psample-report --format hang --check a.smp b.smp").status, 3);
    assert_contains(run_ok("psample-report a.smp b.smp"), "Hang (deadlock)");
    assert_contains(run_ok("psample-report --format html a.smp b.smp"), "each other on db");
    assert_verdict(fleet_judge("--check --host web a.smp b.smp"), "idle");
}

static void one_process_is_judged_as_it_was_last(UNUSED void **state)
{
    json_object *report = judge_two(deadlocked("db", 100, "run=1"), idle("db", 700, "run=2"));
    assert_verdict(report, "idle");
    assert_int_equal(length_of(report, "threads"), 1);
    char *restarted =
        run_ok("sed 's/id=1/id=7/g; s/p=1/p=7/; s/T: 1/T: 7/; s/run=2/& name=app/' b.smp");
    assert_verdict(judge_two(deadlocked("db", 100, "run=1"), restarted), "deadlock");
    assert_verdict(judge_two(deadlocked("db", 100, "run=1 name=app"), restarted), "idle");
    judge_two(idle("db", 100, "run=1"), deadlocked("db", 101, "run=1"));
    assert_matches(run_ok("psample-report --format hang b.smp a.smp"),
                   "^2 threads of app \\(pid 1\\), watched for 2.00 s");
}

static void containers_of_one_name_stay_apart_in_every_view(UNUSED void **state)
{
    json_object *report =
        judge_two(deadlocked("web", 100, "pid_namespace=1"), idle("web", 200, "pid_namespace=2"));
    assert_verdict(report, "deadlock");
    assert_int_equal(length_of(report, "threads"), 3);
    assert_contains(run_ok("psample-report a.smp b.smp"), "2 processes, 3 threads");
    static const char *const views[] = {"summary --json", "speedscope", "firefox",
                                        "chrome",         "html",       "top"};
    for (size_t i = 0; i < sizeof views / sizeof *views; i++)
        assert_contains(run_ok("psample-report --format %s a.smp b.smp", views[i]), "web#2");
    run_ok("psample-report --format pprof a.smp b.smp | gunzip | grep -q 'web#2'");
    assert_string_equal(
        run_ok("psample-report --format chrome a.smp b.smp | grep -o '\"pid\": [0-9]*' "
               "| sort -u | wc -l"),
        "2\n");
    run_ok("psample-report --symbolize -o copy.smp a.smp b.smp");
    assert_int_equal(length_of(fleet_judge("copy.smp"), "threads"), 3);
}

static void what_is_missing_is_named_and_the_rest_judged(UNUSED void **state)
{
    run_ok("mkdir dumps && : >dumps/n3.smp && echo notes >dumps/README");
    write_text("dumps/n1.smp", deadlocked("n1.example.org", 100, ""));
    write_text("dumps/n2.smp",
               test_format("%s%sE: t=10", begin("n2", 100, ""), waiter(100, 1, "kind=epoll")));
    write_text("dumps/n4.smp", test_format("%sE: nonsense\n", begin("n4", 100, "")));
    write_text("hosts", "\xef\xbb\xbfn6 slots=2\r\n\r\n# spare\r\nn1\r\n");
    struct run run = run_shell("psample-report --format hang --check --expect-hosts 'n[2-5]' "
                               "--expect-hosts @hosts dumps");
    assert_int_equal(run.status, 3);
    assert_matches(run.out, "^Deadlock: .*; 3 hosts are missing");
    assert_contains(run.out, "no recording of n[3,5-6].");
    assert_contains(run.out, "Cut short: dumps/n2.smp, of n2");
    assert_contains(run.out, "Not read: dumps/n3.smp: nothing is recorded in it");
    assert_contains(run.out, "Not read: dumps/n4.smp:12: ");
    assert_lacks(run.out, "README");
    json_object *report = fleet_judge("--check dumps/n[234].smp");
    assert_string_equal(report_text(report, "certainty"), "suspected");
    assert_int_equal(run_shell("psample-report --format hang dumps/n3.smp none.smp").status, 1);
    assert_int_equal(run_shell("psample-report --format hang --expect-hosts 'n[2-' dumps").status,
                     2);
    assert_int_equal(
        run_shell("psample-report --format hang --expect-hosts 'n[1-9999][1-9999]' dumps").status,
        2);
}

static void a_hosts_name_stays_text(UNUSED void **state)
{
    judge_two(deadlocked("a%1b[2J%0a<script>", 100, ""), idle("b", 100, ""));
    char *text = run_ok("psample-report --format hang a.smp b.smp");
    assert_contains(text, "a\\x1b[2J\\x0a<script>");
    assert_lacks(text, "\033");
    assert_lacks(run_ok("psample-report --format html a.smp b.smp"), "x0a<script>");
}

/* Thread 1 holds a lock and has called the peer. Thread 2 wants the lock, for the peer's call. */
static char *service(const char *host, const char *own, const char *peer, const char *more)
{
    return test_format(
        "%s%s%s#: connection pid=1 fd=3 local=%s:40000 remote=%s:80 spoke_last=1 %s\n"
        "#: connection pid=1 fd=4 local=%s:80 remote=%s:40000 incoming=1 %s\n%s",
        begin(host, 100, ""),
        waiter(100, 1, "kind=socket access=read has_fd=1 fd=3 connected=1 unanswered=1 silent=5"),
        waiter(100, 2, "kind=mutex address=a0 holders=1"), own, peer, more, own, peer, more,
        end(100));
}

static void waits_are_joined_by_their_connection(UNUSED void **state)
{
    json_object *report = judge_two(service("a", "10.0.0.1", "10.0.0.2", "network=1"),
                                    service("b", "10.0.0.2", "10.0.0.1", "network=2"));
    assert_verdict(report, "blocked");
    assert_string_equal(report_text(report, "certainty"), "inferred");
    assert_int_equal(length_of(report, "circles"), 1);
    assert_string_equal(report_text(report_thread(report, "t1"), "waits_for.peer.host"), "b");

    write_text("c.smp", service("c", "10.0.0.2", "10.0.0.1", "network=3"));
    assert_lacks(run_ok("psample-report --format hang --json a.smp b.smp c.smp"), "\"peer\"");
}

static void loopback_joins_only_within_a_network(UNUSED void **state)
{
    char *one = service("a", "127.0.0.1", "127.0.0.2", "within_network=1 network=1");
    json_object *apart =
        judge_two(one, service("b", "127.0.0.2", "127.0.0.1", "within_network=1 network=2"));
    assert_int_equal(length_of(apart, "circles"), 0);
    json_object *pod =
        judge_two(one, service("b", "127.0.0.2", "127.0.0.1", "within_network=1 network=1"));
    assert_int_equal(length_of(pod, "circles"), 1);
}

/* It is sampled ten times, at other instructions of one function, under the call at `place`. */
static void write_rank(unsigned rank, unsigned ranks, const char *place, const char *more)
{
    char *text = test_format("%s#: launch pid=1 launcher=slurm rank=%u ranks=%u\n",
                             begin(test_format("node%04u", rank + 1), 100, ""), rank, ranks);
    for (int i = 0; i < 10; i++)
        text = test_format("%s#: round t=100.%d\nE: t=100.%d00000;p=1;s=R\t40%d%u %s\n", text, i, i,
                           i, rank % 10, place);
    write_text(test_format("%u.smp", rank), test_format("%s%s%s", text, more, end(100)));
}

#define ALLREDUCE "2010 1010"
#define BARRIER "3010 1020"

static void ranks_group_by_their_call_and_the_odd_one_is_first(UNUSED void **state)
{
    for (unsigned rank = 0; rank < 12; rank++)
        write_rank(rank, 14, rank == 7 ? BARRIER : ALLREDUCE, "#: shared_memory pid=1\n");
    char *text = run_ok("psample-report --format hang .");
    assert_matches(text, "the odd one out: rank 7 \\(pid 1\\) on node0008\n(.*\n)+11 processes .*: "
                         "ranks 0-6,8-11 on node\\[0001-0007,0009-0012\\]");
    assert_contains(text, "Missing: ranks 12-13, which the others may be waiting for");
    assert_contains(run_ok("psample-report --format hang --expect-ranks 9 [0-24].smp"),
                    "Missing: ranks 3,5-8");
}

static void judge_pair(const char *other_place, const char *more, const char *verdict,
                       const char *certainty)
{
    write_rank(0, 2, ALLREDUCE, more);
    write_rank(1, 2, other_place, more);
    json_object *report = fleet_judge("0.smp 1.smp");
    assert_verdict(report, verdict);
    assert_string_equal(report_text(report, "certainty"), certainty);
}

static void ranks_are_hung_only_if_nothing_passes_and_none_works(UNUSED void **state)
{
    const char *silent = "#: shared_memory pid=1\n", *talks = "#: shared_memory pid=1 changed=1\n";
    const char *unseen = "#: shared_memory pid=1 beside_fabric=1\n";
    judge_pair(BARRIER, silent, "blocked", "inferred");
    judge_pair(BARRIER, unseen, "blocked", "suspected");
    judge_pair(BARRIER, talks, "progress", "inferred");
    judge_pair(ALLREDUCE, silent, "blocked", "suspected");
    judge_pair(ALLREDUCE, unseen, "progress", "suspected");
    judge_pair(ALLREDUCE, "#: spin t=101 since=100 pid=1 tid=1 repeats=1\n", "progress",
               "suspected");
    judge_pair("5010 1030", silent, "progress", "inferred");
    judge_pair("5010 1030", "#: spin t=101 since=100 pid=1 tid=1\n", "progress", "inferred");
    judge_pair("5010 1030", "#: spin t=101 since=100 pid=1 tid=1 repeats=1\n", "spinning",
               "inferred");
}

static void streams_of_plain_recordings(UNUSED void **state)
{
    write_text("a.smp", deadlocked("a", 100, ""));
    write_text("b.smp", idle("b", 100, ""));
    char *expected = run_ok("psample-report --format hang a.smp b.smp");
    static const char *const streams[] = {
        "cat a.smp b.smp",
        "echo 'pdsh@head: c: no route'; paste -d '\\n' pa pb",
        "paste -d '\\n' pa pb | sed 's/$/\\r/'",
        ("sed 's/^/[1,0]<stdout>:/' a.smp | head -c 40; sed 's/^/[1,1]<stdout>:/' b.smp; "
         "tail -c +27 a.smp | sed 's/^/[1,0]<stdout>:/'"),
    };
    run_ok("sed 's/^/n1: /' a.smp >pa; sed 's/^/n11: /' b.smp >pb");
    for (size_t i = 0; i < sizeof streams / sizeof *streams; i++)
        assert_string_equal(run_ok("(%s) | psample-report --format hang -", streams[i]), expected);

    run_ok(
        "(head -c -30 b.smp; cat a.smp) >cut; paste -d '\\n' a.smp b.smp | grep -v origin >mixed");
    assert_matches(run_ok("psample-report --format hang cut"),
                   "^Deadlock: .* on a\\.\n(.*\n)+Cut short: cut, of b");
    struct run run = run_shell("psample-report --format hang mixed a.smp");
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "several recordings are mixed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(a_deadlock_in_any_file_is_the_verdict),
        HANG_TEST(one_process_is_judged_as_it_was_last),
        HANG_TEST(containers_of_one_name_stay_apart_in_every_view),
        HANG_TEST(what_is_missing_is_named_and_the_rest_judged),
        HANG_TEST(a_hosts_name_stays_text),
        HANG_TEST(waits_are_joined_by_their_connection),
        HANG_TEST(loopback_joins_only_within_a_network),
        HANG_TEST(ranks_group_by_their_call_and_the_odd_one_is_first),
        HANG_TEST(ranks_are_hung_only_if_nothing_passes_and_none_works),
        HANG_TEST(streams_of_plain_recordings),
    };
    return RUN_TESTS(tests);
}
