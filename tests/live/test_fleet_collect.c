/* psample --collect on real processes. It is run from where no psample-report is. */
#include "tests/support/fleet.h"

#define COLLECT "PATH=/none ./psample --collect -d 0.05"

static struct child *start_cat(const char *environment)
{
    struct child *cat = child_start("env -i %s cat", environment);
    child_send(cat, "up\n");
    child_expect(cat, "up");
    return cat;
}

static void only_the_launchers_labels_are_recorded(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 RANK=5 WORLD_SIZE=8", "torchrun rank=5 ranks=8"},
        {"PMI_RANK=2 PMI_SIZE=3 RANK=secret WORLD_SIZE=3", "pmi rank=2 ranks=3"},
        {"SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=77", "slurm job=77 rank=1 ranks=2"},
        {"KUBERNETES_SERVICE_HOST=secret HOSTNAME=web-1 SLURM_PROCID=0", "[0-9] pod=web-1"},
    };
    run_ok("cp %s .", build_path("psample"));
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        pid_t pid = start_cat(test_format("TOKEN=secret RANK_KEY=secret %s", cases[i][0]))->pid;
        run_ok(COLLECT " -p %d -o %zu", pid, i);
        char *recording = run_ok("cat %zu/*.smp", i);
        assert_matches(recording, test_format("^#: launch .*%s", cases[i][1]));
        assert_lacks(recording, "secret");
    }
    assert_contains(run_ok("psample-report --format hang 3"), " in pod web-1 on ");
}

/* Two containers in turn, with one hostile name and equal pids, and a third with no such process.
 */
static void containers_of_one_name_share_a_folder(UNUSED void **state)
{
    test_needs_root();
    if (run_shell("unshare --uts --pid --fork --mount-proc true").status != 0)
        test_skip("pid namespaces are not allowed");
    run_ok("cp %s .", build_path("psample"));
    write_text("container",
               "printf '../x y' >/proc/sys/kernel/hostname\n"
               "sleep 99 & sleep 99 &\n"
               "until [ \"$(grep -lx sleep /proc/[0-9]*/comm | wc -l)\" = 2 ]; do :; done\n" COLLECT
               " -n \"$1\" -o \"$2\"\n");
    const char *container = "unshare --uts --pid --fork --mount-proc sh container";
    run_ok("%s sleep dumps && %s sleep dumps && %s sleep - >dumps/piped && %s other dumps",
           container, container, container, container);
    assert_string_equal(run_ok("LC_ALL=C ls dumps"),
                        "_._x_y+2.smp\n_._x_y+3.smp\n_._x_y.smp\npiped\n");
    char *text = run_ok("psample-report --format hang dumps");
    assert_contains(text, "6 processes on 3 hosts");
    assert_matches(text, "Not seen on \\.\\./x y(#.)?: no process is named 'other'");

    assert_contains(
        run_ok("head -n -1 dumps/piped | psample-report --format hang dumps/_._x_y.smp -"),
        "Cut short: stdin (recording 1), of ../x y#2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_the_launchers_labels_are_recorded),
        TEST(containers_of_one_name_share_a_folder),
    };
    return RUN_TESTS(tests);
}
