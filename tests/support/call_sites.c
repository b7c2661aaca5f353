#include "tests/support/call_sites.h"

#include "base/text.h"

#include <fnmatch.h>

static struct resolver *current_resolver;

char *call_sites_build(const char *script)
{
    /* A cached object would name the folder of an earlier test. */
    run_ok("set -e; export CCACHE_DISABLE=1; S=\"$SOURCE/fixtures/programs\"\n"
           "build() {\n"
           "  $1 -D_GNU_SOURCE -c \"$S/call_sites.c\" -o first.o\n"
           "  ${2:-$1} -D_GNU_SOURCE -DSECOND_UNIT -c \"$S/call_sites.c\" -o second.o\n"
           "  ${3:-$1} first.o second.o -o program\n"
           "}\n%s",
           script);
    return run_ok("./program");
}

void call_sites_release(void)
{
    resolver_destroy(TAKE(current_resolver));
}

struct resolved_module *call_sites_module(const struct resolver_settings *settings,
                                          struct module_identity identity)
{
    call_sites_release();
    current_resolver = resolver_create(settings ? settings : &(struct resolver_settings){0});
    return resolver_module(current_resolver, &identity);
}

char *build_id_of(const char *path)
{
    char *id =
        run_ok("readelf -n '%s' | sed -n 's/.*Build ID: //p' | head -n 1 | tr -d '\\n'", path);
    require(id[0]);
    return id;
}

static char *describe(const char *function, const char *file, const char *line)
{
    return test_format("%s at %s:%s; ", function ? function : "nothing",
                       file ? text_base_name(file) : "nowhere", line);
}

static char *expected_frames(char *fields, enum call_sites_detail detail)
{
    char *all = test_format("%s", ""), *function = NULL, *first_file = NULL, *first_line = NULL;
    while (fields) {
        function = strsep(&fields, "\t");
        char *file = strsep(&fields, "\t"), *line = strsep(&fields, "\t");
        all = test_format(
            "%s%s", all,
            describe(detail == EXPECT_OUTERMOST && fields ? "*" : function, file, line));
        first_file = first_file ? first_file : file;
        first_line = first_line ? first_line : line;
    }
    return detail == EXPECT_FRAMES || detail == EXPECT_OUTERMOST ? all
           : detail == EXPECT_LINES
               ? describe(function, first_file, first_line)
               : describe(detail == EXPECT_SYMBOLS ? function : NULL, NULL, "0");
}

static void check_site(struct resolved_module *module, char *line, enum call_sites_detail detail)
{
    uint64_t return_address = strtoull(strsep(&line, "\t"), NULL, 16), site;
    enum call_site_kind kind = module_call_site(module, return_address, &site);
    assert_int_equal(kind,
                     module_status(module)->binary_path ? CALL_SITE_FOUND : CALL_SITE_NO_CODE);
    struct resolution resolution;
    module_resolve(module, site, &resolution);
    char *expected = expected_frames(line, detail), *found = test_format("%s", "");
    for (size_t i = 0; i < resolution.frame_count; i++) {
        const struct source_frame *frame = &resolution.frames[i];
        assert_int_equal(frame->inlined, i + 1 < resolution.frame_count);
        found = test_format("%s%s", found,
                            describe(frame->function, frame->file, test_format("%u", frame->line)));
    }
    if (fnmatch(expected, found, 0) != 0 ||
        count_occurrences(expected, "; ") != resolution.frame_count)
        test_fail("at %#jx\nexpected: %s\nfound:    %s", (uintmax_t)site, expected, found);
    if (detail != EXPECT_NOTHING)
        assert_in_range(site, resolution.function_start, resolution.function_end - 1);
}

void call_sites_check(struct resolved_module *module, const char *printed,
                      enum call_sites_detail detail)
{
    require(count_occurrences(printed, "\n") >= 2);
    for (char *rest = test_format("%s", printed); rest && *rest;)
        check_site(module, strsep(&rest, "\n"), detail);
}

static void test_variant(void **state)
{
    const struct build_variant *variant = *state;
    char *printed = call_sites_build(variant->script);
    struct resolved_module *module =
        call_sites_module(NULL, (struct module_identity){.path = "program"});
    call_sites_check(module, printed, variant->detail);
    const char *problem = module_status(module)->problem;
    if (variant->problem)
        assert_contains(problem ? problem : "", variant->problem);
    else if (problem)
        test_fail("%s", problem);
    call_sites_release();
}

int call_sites_run_variants(const struct build_variant *variants, size_t count)
{
    CLEANUP_FREE struct CMUnitTest *tests = mem_zalloc(count, sizeof *tests);
    for (size_t i = 0; i < count; i++)
        tests[i] = (struct CMUnitTest)TEST_CASE(variants[i].name, test_variant, &variants[i]);
    test_apply_filter();
    return _cmocka_run_group_tests("variants", tests, count, NULL, NULL);
}
