/* The installed strace, in each mode, with whatever interleaving this run has. */
#include "base/array.h"
#include "tests/support/imported.h"

static void every_mode_imports(void **state UNUSED)
{
    static const char *const logs[] = {
        "f.log",        "f-t.log",          "f-ttt-T.log", "f-r-y.log",
        "f-tt-qq.log",  "f-everything.log", "ff",          "ff-no-times",
        "stderr-f.log", "stderr-f-tt-q.log"};
    run_ok("cp %s family && cp family helper && %s .",
           fixture_build("family.c", "gcc -O1 -static -pthread"),
           source_path("fixtures/strace/record"));
    assert_family_imported("plain.log", false);
    assert_family_imported("stderr.log", false);
    for (size_t i = 0; i < COUNT_OF(logs); i++)
        assert_family_imported(logs[i], true);
    if (run_shell("strace -V | grep -q stack-trace").status == 0)
        assert_family_imported("f-k.log", true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(every_mode_imports)};
    return RUN_TESTS(tests);
}
