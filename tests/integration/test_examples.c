/* Every shell example in the docs runs. */
#include "tests/support/perf.h"
#include "tests/support/target.h"

#include <glob.h>

/* These need another program's server, or would run this test. */
#define NEEDS_MORE "docker|kubectl|mpirun|pdsh|curl|make "
/* Examples run for minutes, or for ever. */
#define SHORTEN "s/-d [0-9]+/-d 0.2/; s/until-hang [0-9]+/until-hang 0.2/; s/--rotate/-d 0.2 &/"
#define LOCALIZE "s/ PID/ $pid/; s| /tmp/| ./|; s|/usr/share/man|fixtures/|"

static size_t run_examples_in(const char *path)
{
    size_t count = 0;
    for (char *start = read_text(path); (start = strstr(start, "\n```sh\n"));) {
        start += strlen("\n```sh\n");
        const char *end = strstr(start, "\n```\n");
        require(end);
        char *example = test_format("%.*s\n", (int)(end - start), start);
        write_text("example", example);
        if (run_shell("grep -qE '" NEEDS_MORE "' example").status == 0)
            continue;
        struct child *target = target_start("bank.c", strstr(example, "hang") ? "" : "busy");
        run_ok("psample -q -p %d -s 3 -o run.smp", target->pid);
        /* Status 3 is how --until-hang succeeds. */
        run_ok("sed -E '" SHORTEN "; " LOCALIZE "; s/^psample .*until-hang.*/& || test $? = 3/;"
               " s/^test \\$\\? = 3 && //' example >example.sh && pid=%d sh -ex example.sh",
               target->pid);
        child_kill(target);
        count++;
    }
    return count;
}

static void examples_run(void **state UNUSED)
{
    test_needs_root();
    test_needs_machine_wide_perf();
    run_ok("ln -s \"$SOURCE/fixtures\" .");
    glob_t pages;
    require(glob(source_path("docs/*.md"), 0, NULL, &pages) == 0);
    size_t count = run_examples_in(source_path("README.md"));
    for (size_t i = 0; i < pages.gl_pathc; i++)
        count += run_examples_in(pages.gl_pathv[i]);
    globfree(&pages);
    assert_true(count >= 15);
}

int main(int argc UNUSED, char **argv)
{
    tests_enter_pid_namespace(argv[0]);
    const struct CMUnitTest tests[] = {TEST(examples_run)};
    return RUN_TESTS(tests);
}
