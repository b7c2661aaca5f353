/* The programs of fixtures/corpus/ that need another language, a library or a server. */
#include "tests/support/corpus/score.h"
#include "tests/support/proc_view.h"

static bool needs_more_than_compilers(const struct corpus_row *row)
{
    return !corpus_row_needs_only_compilers(row);
}

static void each_program_gets_its_verdict(UNUSED void **state)
{
    /* Debian's interpreters, whatever the user has put before them. */
    setenv("PATH", test_format("%s:/usr/bin:%s", getenv("BUILT"), getenv("PATH")), 1);
    corpus_check(corpus_read(needs_more_than_compilers));
}

int main(UNUSED int argc, char **argv)
{
    tests_enter_whole_view(argv[0]);
    const struct CMUnitTest tests[] = {HANG_TEST(each_program_gets_its_verdict)};
    return RUN_TESTS(tests);
}
