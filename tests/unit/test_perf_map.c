#include "sampler/target/space/perf_map.h"
#include "tests/support/test.h"

#include <fcntl.h>
#include <inttypes.h>

struct fixture {
    struct perf_map map;
    struct module_cache cache;
    struct buffer sent;
};

static struct error *describe(void *context, const struct record *record)
{
    const struct code_name_record *name = &record->code_name;
    if (record->kind == RECORD_CODE_NAME)
        buffer_printf(context, "%" PRIx64 "+%" PRIx64 "=%s;", name->start, name->size, name->name);
    else
        buffer_printf(context, "%s;", record->note.topic);
    return NULL;
}

static void fixture_init(struct fixture *fixture, const char *text)
{
    write_text("map", text);
    *fixture = (struct fixture){.cache.sink = {describe, &fixture->sent}};
    perf_map_init(&fixture->map);
    fixture->map.fd = open("map", O_RDONLY | O_CLOEXEC);
}

static void fixture_deinit(struct fixture *fixture)
{
    perf_map_deinit(&fixture->map);
    buffer_deinit(&fixture->sent);
}

static const char *news(struct fixture *fixture)
{
    fixture->sent.length = 0;
    perf_map_send(&fixture->map, 7, &fixture->cache);
    return buffer_string(&fixture->sent);
}

static void reads_what_jits_write_and_skips_the_rest(UNUSED void **state)
{
    CLEANUP(fixture_deinit) struct fixture fixture;
    fixture_init(&fixture, "10 8 JS:*f a.js:1\n\n0x20\t0x8  Java::run\r\nnonsense\n30 0 empty\n"
                           "40 8\nffffffffffffffff 2 wraps\n10 4 later\n");
    assert_string_equal(news(&fixture), "10+8=JS:*f a.js:1;20+8=Java::run;10+4=later;");
}

static void sends_each_line_once_when_it_is_whole(UNUSED void **state)
{
    CLEANUP(fixture_deinit) struct fixture fixture;
    fixture_init(&fixture, "10 8 first\n20 8 sec");
    assert_string_equal(news(&fixture), "10+8=first;");
    assert_string_equal(news(&fixture), "");
    run_ok("echo ond >>map");
    assert_string_equal(news(&fixture), "20+8=second;");
    perf_map_rewind(&fixture.map);
    assert_string_equal(news(&fixture), "10+8=first;20+8=second;");
}

static void starts_over_when_the_file_is_rewritten(UNUSED void **state)
{
    CLEANUP(fixture_deinit) struct fixture fixture;
    fixture_init(&fixture, "10 8 first\n");
    news(&fixture);
    run_ok("echo '30 8 a longer line' >map");
    assert_string_equal(news(&fixture), "30+8=a longer line;");
    run_ok("echo '40 8 x' >map");
    assert_string_equal(news(&fixture), "40+8=x;");
}

static void skips_a_line_that_is_too_long(UNUSED void **state)
{
    CLEANUP(fixture_deinit) struct fixture fixture;
    fixture_init(&fixture,
                 test_format("10 8 %*s 18 8 tail\n20 8 next\n", 3 * PERF_MAP_LINE_LIMIT, ""));
    assert_string_equal(news(&fixture), "20+8=next;");
}

static void refuses_a_huge_file_once(UNUSED void **state)
{
    CLEANUP(fixture_deinit) struct fixture fixture;
    fixture_init(&fixture, "10 8 first\n");
    require(truncate("map", JIT_MAP_SIZE_LIMIT + 1) == 0);
    assert_string_equal(news(&fixture), "perf-map;");
    assert_string_equal(news(&fixture), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(reads_what_jits_write_and_skips_the_rest),
        TEST(sends_each_line_once_when_it_is_whole),
        TEST(starts_over_when_the_file_is_rewritten),
        TEST(skips_a_line_that_is_too_long),
        TEST(refuses_a_huge_file_once),
    };
    return RUN_TESTS(tests);
}
