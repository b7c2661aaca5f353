/* Real Open MPI jobs and services, on hosts made of namespaces, collected by real launchers. */
#include "tests/support/fleet.h"

#define COLLECT "psample --collect -n ranks"
#define ALL_NODES " -H node1,node2,node3 "

static int line_of(const char *file, const char *marker)
{
    return source_line_of(test_format("fixtures/programs/%s", file),
                          test_format("marker:%s", marker));
}

/* Ranks 0 and 1 share node1, and so talk through memory. */
static void start_ranks(const char *fault)
{
    char *program = ranks_program();
    cluster_start(3);
    cluster_run_job("node1:2,node2,node3", 4, test_format("%s %s", program, fault));
}

static json_object *group(json_object *report, size_t index)
{
    return json_object_array_get_idx(report_value(report, "groups"), index);
}

static void assert_rank_1_is_odd(json_object *report, int line, const char *call_of_the_rest)
{
    assert_verdict(report, "blocked");
    assert_string_not_equal(report_text(report, "certainty"), "proved");
    assert_int_equal(json_object_array_length(report_value(report, "groups")), 2);
    assert_string_equal(report_text(group(report, 0), "ranks"), "1");
    assert_string_equal(report_text(group(report, 0), "hosts"), "node1");
    assert_string_equal(report_text(group(report, 1), "ranks"), "0,2-3");
    assert_string_equal(report_text(group(report, 1), "hosts"), "node[1-3]");
    assert_string_equal(report_text(group(report, 1), "call"), call_of_the_rest);
    assert_matches(report_text(report, "headline"),
                   test_format("rank 1 .* at ranks.(c|py):%d", line));
}

static void a_rank_skips_a_collective(UNUSED void **state)
{
    start_ranks("skip");
    int barrier = line_of("ranks.c", "barrier");
    run_ok(MPIRUN ALL_NODES COLLECT " -o dumps && cd dumps && ls node1.smp node2.smp node3.smp");
    json_object *report = fleet_judge("dumps");
    assert_rank_1_is_odd(report, barrier, "MPI_Allreduce");
    assert_string_equal(report_text(report, "certainty"), "inferred");
    assert_string_equal(report_text(group(report, 0), "parts_at.line"), test_format("%d", barrier));
    struct run checked = run_shell("psample-report --format hang --check dumps");
    assert_int_equal(checked.status, 3);
    assert_contains(checked.out, "MPI_Barrier(MPI_COMM_WORLD)");

    assert_contains(run_ok("psample-report --format hang dumps/node[12].smp"), "Missing: rank 3,");

    run_ok(MPIRUN ALL_NODES COLLECT " -o - >mixed 2>&1");
    assert_rank_1_is_odd(fleet_judge("mixed"), barrier, "MPI_Allreduce");
    run_ok(MPIRUN " --tag-output" ALL_NODES COLLECT " -o - >tagged");
    assert_rank_1_is_odd(fleet_judge("tagged"), barrier, "MPI_Allreduce");

    run_shell("pdsh -R exec -w 'node[1-4]' ./on %%h " COLLECT " -o - >prefixed 2>&1");
    report = fleet_judge("--expect-hosts 'node[1-4]' - <prefixed");
    assert_rank_1_is_odd(report, barrier, "MPI_Allreduce");
    assert_contains(report_text(report, "missing_hosts"), "[\"node4\"]");
}

static void a_rank_is_stuck_in_a_read(UNUSED void **state)
{
    start_ranks("read");
    run_ok(MPIRUN ALL_NODES COLLECT " -o dumps");
    assert_rank_1_is_odd(fleet_judge("dumps"), line_of("ranks.c", "read"), "MPI_Allreduce");
}

static void every_rank_receives_first(UNUSED void **state)
{
    start_ranks("receive");
    run_ok(MPIRUN ALL_NODES COLLECT " -o dumps");
    json_object *report = fleet_judge("dumps");
    assert_verdict(report, "blocked");
    assert_contains(report_text(report, "headline"), "ranks 0-3 wait in MPI_Recv");
}

static void a_python_rank_skips_a_collective(UNUSED void **state)
{
    cluster_start(3);
    cluster_run_job("node1:2,node2,node3", 4,
                    test_format("/usr/bin/python3 %s", source_path("fixtures/programs/ranks.py")));
    run_ok(MPIRUN ALL_NODES "psample --collect -n python3 -o dumps");
    json_object *report = fleet_judge("dumps");
    assert_rank_1_is_odd(report, line_of("ranks.py", "barrier"), "an MPI call");
    assert_string_equal(report_text(group(report, 0), "parts_at.function"), "train");
}

static void a_healthy_job_is_not_hung(void **state)
{
    start_ranks(*state);
    run_ok(MPIRUN ALL_NODES COLLECT " -o dumps");
    assert_verdict(fleet_judge("--check dumps"), "progress");
}

/* With no connection to go by, it is their shared memory that moves or does not. */
static void ranks_on_one_host(UNUSED void **state)
{
    static const char *const cases[][2] = {{"none", "progress"}, {"receive", "blocked"}};
    char *program = ranks_program();
    cluster_start(1);
    for (size_t i = 0; i < 2; i++) {
        run_ok("ln -s %s %s", program, cases[i][0]);
        cluster_run_job("node1:2", 2, test_format("./%s %s", cases[i][0], cases[i][0]));
        run_ok("./on node1 psample --collect -n %s -o dumps%zu", cases[i][0], i);
        assert_verdict(fleet_judge("dumps%zu", i), cases[i][1]);
    }
}

static struct child *start_service(const char *host, const char *peer)
{
    struct child *service = child_start(
        "./on %s %s %s", host, fixture_build("service.c", "gcc -D_GNU_SOURCE -O2 -g"), peer);
    child_expect(service, "ready");
    return service;
}

static void act(struct child *service, const char *order)
{
    child_send(service, order);
    child_expect(service, "ok");
}

static void services_call_each_other_under_a_lock(UNUSED void **state)
{
    cluster_start(2);
    struct child *one = start_service("node1", "10.0.0.2"),
                 *two = start_service("node2", "10.0.0.1");
    act(one, "lock\n");
    act(two, "lock\n");
    act(one, "call\n");
    run_ok("pdsh -R exec -w 'node[1-2]' ./on %%h psample --collect -n service -o chain");
    assert_matches(
        run_ok("psample-report --format hang chain"),
        "^  thread .* on node1\n(      .*\n)+  thread .*\\(handler\\) on node2\n(      "
        ".*\n)+  thread .*\\(service\\) on node2\n(      .*\n)+  Each waits for the next");

    act(two, "call\n");
    run_ok("pdsh -R exec -w 'node[1-2]' ./on %%h psample --collect -n service -o circle");
    json_object *report = fleet_judge("circle");
    assert_verdict(report, "blocked");
    assert_string_equal(report_text(report, "certainty"), "inferred");
    assert_string_equal(report_text(report, "headline"),
                        "4 threads on node[1-2] wait for each other in a circle");
    char *text = run_ok("psample-report --format hang circle");
    assert_contains(text, test_format("service.c:%d", line_of("service.c", "lock")));
    assert_contains(text, test_format("service.c:%d", line_of("service.c", "answer")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(a_rank_skips_a_collective),
        HANG_TEST(a_rank_is_stuck_in_a_read),
        HANG_TEST(every_rank_receives_first),
        HANG_TEST(a_python_rank_skips_a_collective),
        HANG_CASE("healthy: collectives only", a_healthy_job_is_not_hung, "none"),
        HANG_CASE("healthy: one rank computes", a_healthy_job_is_not_hung, "compute"),
        HANG_CASE("healthy: one rank sets the pace", a_healthy_job_is_not_hung, "pace"),
        HANG_TEST(ranks_on_one_host),
        HANG_TEST(services_call_each_other_under_a_lock),
    };
    return RUN_TESTS(tests);
}
