/* One verdict on the dumps of many hosts. They are copies of two real ranks' dumps. */
#include "tests/support/bench.h"
#include "tests/support/fleet.h"

enum { ODD_RANK = 417, REPEATS = 3, MIB = 1 << 20 };

static struct run judge(unsigned hosts)
{
    char *folder = test_format("of%u", hosts);
    fleet_multiply(folder, hosts, "dumps/node1.smp", "dumps/node2.smp", ODD_RANK);
    struct run run = bench_median(REPEATS, "psample-report --format hang %s", folder);
    assert_matches(run.out, "^Blocked: .* rank 417 in MPI_Barrier .*\\[inferred\\]");
    assert_contains(run.out, test_format("ranks 0-416,418-%u on node[00000-00416,00418-%05u]",
                                         hosts - 1, hosts - 1));
    return run;
}

static void many_hosts(UNUSED void **state)
{
    char *program = ranks_program();
    struct child *cluster = cluster_start(2);
    cluster_run_job("node1,node2", 2, test_format("%s skip", program));
    run_ok(MPIRUN " -H node1,node2 psample --collect -n ranks -o dumps");
    child_wait(cluster);
    bench_figure("one host's dump", (double)strlen(read_text("dumps/node1.smp")) / 1024, "KiB");

    struct run thousand = judge(1000), ten_thousand = judge(10000);
    bench_at_most("1,000 hosts", seconds(thousand.elapsed), 2, "s");
    bench_figure("1,000 hosts, memory", (double)thousand.peak_memory / MIB, "MiB");
    bench_at_most("1,000 hosts, report", (double)count_occurrences(thousand.out, "\n"), 50,
                  "lines");
    bench_figure("10,000 hosts", seconds(ten_thousand.elapsed), "s");
    bench_figure("10,000 hosts, memory", (double)ten_thousand.peak_memory / MIB, "MiB");
    bench_at_most("10,000 against 1,000, time",
                  seconds(ten_thousand.elapsed) / seconds(thousand.elapsed), 10, "x");
    bench_at_most("10,000 against 1,000, memory",
                  (double)ten_thousand.peak_memory / (double)thousand.peak_memory, 10, "x");
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(many_hosts)};
    return RUN_TESTS(tests);
}
