/* Every CPython of conda-forge that psample knows, and one that it does not. */
#include "tests/support/corpus/score.h"
#include "tests/support/proc_view.h"
#include "tests/support/python.h"

static char *bin_folder(const char *package)
{
    char *prefix = run_ok("$SOURCE/scripts/conda-prefix %s", package);
    return test_format("%.*s/bin", (int)strcspn(prefix, "\n"), prefix);
}

static void frames_are_the_interpreters_own(void **state)
{
    const char *python = test_format("%s/python3", bin_folder(*state));
    python_check_stacks(python);
    require(python_profile(python, "flicker 100000", "psample").samples > 0);
    assert_contains(python_profile(python, "made 400", "psample").folded, "made_one");
    assert_matches(python_profile(python, "native 500", "psample").folded,
                   ";run;squeeze;.*deflate");
}

static void corpus_gets_its_verdicts(void **state)
{
    /* Some cases are about the GIL. */
    setenv("PYTHON_GIL", "1", 1);
    corpus_check_toolchain(".py", bin_folder(*state));
    unsetenv("PYTHON_GIL");
}

static void unknown_version_has_native_frames_and_a_note(UNUSED void **state)
{
    struct child *program = start_hung("%s/python3 -c 'print(\"ready\", flush=True); input()'",
                                       bin_folder("python=3.7"));
    char *text = run_ok("psample --dump -p %d", program->pid);
    assert_int_equal(count_occurrences(text, "psample knows 3.8 to 3.15"), 1);
    assert_contains(text, "_PyEval_EvalFrameDefault");
    assert_lacks(text, "<module>");
}

/* The comments name patch releases, which move on. */
static void layouts_are_those_of_the_headers(UNUSED void **state)
{
    const char *words = "tr -s ' \\n' '\\n' | grep =";
    assert_string_equal(
        run_ok("$SOURCE/scripts/python-layouts | %s", words),
        run_ok("cat $SOURCE/sampler/inspect/runtime/python/layouts.inc | %s", words));
}

#define VERSION(package)                                                    \
    HANG_CASE("frames " package, frames_are_the_interpreters_own, package), \
        HANG_CASE("corpus " package, corpus_gets_its_verdicts, package)

int main(UNUSED int argc, char **argv)
{
    tests_enter_whole_view(argv[0]);
    const struct CMUnitTest tests[] = {
        VERSION("python=3.8"),
        VERSION("python=3.9"),
        VERSION("python=3.10"),
        VERSION("python=3.11"),
        VERSION("python=3.12"),
        VERSION("python=3.13"),
        VERSION("python=3.14"),
        VERSION("python=3.15"),
        VERSION("python-freethreading=3.13"),
        VERSION("python-freethreading=3.14"),
        HANG_TEST(unknown_version_has_native_frames_and_a_note),
        HANG_TEST(layouts_are_those_of_the_headers),
    };
    return RUN_TESTS(tests);
}
