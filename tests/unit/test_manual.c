/* What a program's --help lists is in its man page and in its bash completion. */
#include "tests/support/test.h"

#include <ctype.h>

/* "-p" and "--pid", a line for each. */
static char *flags_in_help(const char *program)
{
    char *flags =
        run_ok("%s --help | grep -oE '^  (-.,|   ) --[a-z0-9-]+' | grep -oE -- '-[^ ,]+'", program);
    assert_contains(flags, "-h\n--help\n");
    return flags;
}

static char *plain_page(const char *program)
{
    return run_ok("mandoc -T ascii -O width=1000 %s >page && sed 's/.\\x08//g' page",
                  source_path(test_format("man/%s.1", program)));
}

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character) || character == '-';
}

static bool has_word(const char *text, const char *word)
{
    for (const char *found = text; (found = strstr(found, word)); found++)
        if ((found == text || !is_word_character(found[-1])) &&
            !is_word_character(found[strlen(word)]))
            return true;
    return false;
}

static void every_flag_is_in_the_man_page(void **state)
{
    const char *program = *state, *page = plain_page(program), *missing = "";
    char *flags = flags_in_help(program);
    for (char *flag; *(flag = strsep(&flags, "\n"));)
        if (!has_word(page, flag))
            missing = test_format("%s %s", missing, flag);
    if (*missing)
        test_fail("man/%s.1 lacks%s", program, missing);
}

/* What bash offers for the last word, a line for each. */
static char *complete(const char *program, const char *words)
{
    run_ok("test -e script || %s bash %s >script", source_path("packaging/make-completion"),
           build_path(program));
    return run_ok("bash -c '. ./script; COMP_WORDS=(\"$@\"); COMP_CWORD=$(($# - 1)); "
                  "\"_${1//-/_}\"; printf \"%%s\\n\" \"${COMPREPLY[@]}\"' bash %s %s",
                  program, words);
}

static void every_flag_is_completed(void **state)
{
    const char *offered = complete(*state, "--");
    char *flags = flags_in_help(*state);
    for (char *flag; *(flag = strsep(&flags, "\n"));)
        if (flag[1] == '-' && !has_word(offered, flag))
            test_fail("%s is not among: %s", flag, offered);
}

static void views_are_completed_and_in_the_man_page(void **state UNUSED)
{
    assert_string_equal(complete("psample-report", "--format = fol"), "folded\n");
    const char *page = plain_page("psample-report");
    char *views = complete("psample-report", "--format ''");
    assert_contains(views, "summary\n");
    for (char *view; *(view = strsep(&views, "\n"));)
        if (!has_word(page, view))
            test_fail("man/psample-report.1 lacks the view %s", view);
}

static void processes_are_completed_and_their_names_never_run(void **state UNUSED)
{
    run_ok("cp \"$(command -v cat)\" 'zq$(>ran)' && cp \"$(command -v cat)\" zq-plain");
    struct child *hostile = child_start("'./zq$(>ran)'"), *plain = child_start("./zq-plain");
    child_send(hostile, "up\n");
    child_send(plain, "up\n");
    child_expect(hostile, "up");
    child_expect(plain, "up");
    assert_contains(complete("psample", "-n zq"), "zq-plain\n");
    run_ok("test ! -e ran");
    require(has_word(complete("psample", "-p ''"), test_format("%d", plain->pid)));
    assert_string_equal(complete("psample", "--unwinder c"), "cfi\n");
}

#define FOR_PROGRAM(program)                                                   \
    TEST_CASE("man page of " program, every_flag_is_in_the_man_page, program), \
        TEST_CASE("completion of " program, every_flag_is_completed, program)

int main(void)
{
    const struct CMUnitTest tests[] = {
        FOR_PROGRAM("psample"),
        FOR_PROGRAM("psample-report"),
        FOR_PROGRAM("psample-resolve"),
        TEST(views_are_completed_and_in_the_man_page),
        TEST(processes_are_completed_and_their_names_never_run),
    };
    return RUN_TESTS(tests);
}
