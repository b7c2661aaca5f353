/* The programs of fixtures/corpus/ that need only the C and C++ compilers. */
#include "tests/support/corpus/score.h"
#include "tests/support/proc_view.h"

static void each_program_gets_its_verdict(UNUSED void **state)
{
    corpus_check(corpus_read(corpus_row_needs_only_compilers));
}

int main(UNUSED int argc, char **argv)
{
    tests_enter_whole_view(argv[0]);
    const struct CMUnitTest tests[] = {HANG_TEST(each_program_gets_its_verdict)};
    return RUN_TESTS(tests);
}
