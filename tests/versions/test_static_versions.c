/* The static recorder among the files of an old enterprise distribution. */
#include "tests/support/packages.h"

static void the_static_program_runs_on_a_glibc_2_17_root(UNUSED void **state)
{
    char *prefix = run_ok("$SOURCE/scripts/conda-prefix sysroot_linux-64=2.17");
    char *sysroot = test_format("%s/x86_64-conda-linux-gnu/sysroot", strsep(&prefix, "\n"));
    run_ok("mkdir -p root/lib64 && cp -P %s/lib64/ld-* %s/lib64/lib[cp]*.so* root/lib64", sysroot,
           sysroot);
    const char *command = test_format("gcc -O2 -g --sysroot=%s -B%s/usr/lib64 -L%s/usr/lib64",
                                      sysroot, sysroot, sysroot);
    check_static_recorder(command, "libpthread-2.17", "deadlock");
}

int main(void)
{
    const struct CMUnitTest tests[] = {HANG_TEST(the_static_program_runs_on_a_glibc_2_17_root)};
    return RUN_TESTS(tests);
}
