/* The size of a minute of redis at 99 Hz, beside perf's DWARF recording of the same minute.
 * BENCH_SECONDS sets another length. */
#include "tests/support/bench.h"
#include "tests/support/perf.h"
#include "tests/support/target.h"

#include <stdlib.h>

static double kilobytes_of(const char *path)
{
    return strtod(run_ok("wc -c <%s", path), NULL) / 1e3;
}

/* The network namespace is the benchmark's own, so the port is free. */
static pid_t start_redis_on_loopback(void)
{
    pid_t server = child_start("unshare -n sh -c \"ip link set lo up && exec redis-server "
                               "--bind 127.0.0.1 --save '' --logfile log\"")
                       ->pid;
    WAIT_UNTIL(run_shell("grep -q 'Ready to accept' log").status == 0);
    child_start("nsenter -n -t %d redis-benchmark -l -q >/dev/null", server);
    WAIT_UNTIL(strstr(run_ok("nsenter -n -t %d redis-cli info keyspace", server), "db0"));
    return server;
}

static void a_minute_of_redis(void **state UNUSED)
{
    test_needs_root();
    test_needs_perf();
    long length = strtol(getenv("BENCH_SECONDS") ?: "60", NULL, 10);
    require(length > 0 && length < TEST_TIMEOUT_SECONDS);
    pid_t server = start_redis_on_loopback();
    enum { RECORDER_COUNT = 3 };
    struct child *recorders[RECORDER_COUNT] = {
        child_start("psample -q -p %d -d %ld -o all.smp.zst", server, length),
        child_start("psample -q -p %d -d %ld --no-registers -o bare.smp.zst", server, length),
        child_start("perf record -q -N -e cpu-clock -F 99 --call-graph dwarf -o perf.data -p %d -- "
                    "sleep %ld",
                    server, length)};
    for (size_t i = 0; i < RECORDER_COUNT; i++)
        assert_int_equal(child_wait(recorders[i]).status, 0);
    run_ok("zstd -q perf.data && zstd -qd all.smp.zst");

    const char *stacks = run_ok("psample-report --format folded bare.smp.zst");
    require(folded_count(stacks, "aeMain") >= (uint64_t)length * 90);
    bench_figure("samples of perf",
                 strtod(run_ok("perf script -i perf.data -G -F tid | wc -l"), NULL), "");
    bench_figure("samples of psample", strtod(run_ok("zstd -dc bare.* | grep -c ^E:"), NULL), "");
    double peer = kilobytes_of("perf.data.zst");
    bench_figure("perf.data", kilobytes_of("perf.data"), "kB");
    bench_figure("perf.data under zstd", peer, "kB");
    bench_figure("plain recording", kilobytes_of("all.smp"), "kB");
    bench_figure(".zst", kilobytes_of("all.smp.zst"), "kB");
    bench_figure(".zst with --no-registers", kilobytes_of("bare.smp.zst"), "kB");
    bench_figure(".zst / perf under zstd", kilobytes_of("all.smp.zst") / peer, "x");
    bench_at_most("with --no-registers", kilobytes_of("bare.smp.zst") / peer, 0.15, "x");
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(a_minute_of_redis)};
    return RUN_TESTS(tests);
}
