/* What holds for every picture and export. tests/integration opens them in their real readers. */
#include "base/file.h"
#include "base/text.h"
#include "pprof.pb-c.h"
#include "tests/support/scripted.h"

#include <fcntl.h>
#include <json-c/json.h>

#define REPORT "psample-report --no-debuginfod "

static uint64_t number_after(const char *text, const char *marker)
{
    assert_contains(text, marker);
    return strtoull(strstr(text, marker) + strlen(marker), NULL, 10);
}

/* Adds every `step`th number of the array under `key` in each item of a list. */
static uint64_t sum_json(const char *text, const char *list, const char *key, size_t first,
                         size_t step)
{
    json_object *root = json_tokener_parse(text), *items = json_object_object_get(root, list);
    require(items);
    uint64_t sum = 0;
    for (size_t i = 0; i < json_object_array_length(items); i++) {
        json_object *numbers = json_object_object_get(json_object_array_get_idx(items, i), key);
        for (size_t at = first; at < json_object_array_length(numbers); at += step)
            sum += json_object_get_uint64(json_object_array_get_idx(numbers, at));
    }
    json_object_put(root);
    return sum;
}

static uint64_t sum_pprof(const char *arguments)
{
    run_ok(REPORT "--format pprof -o out.gz %s && gzip -dc out.gz >out.pb", arguments);
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    require(file_read_at(AT_FDCWD, "out.pb", SIZE_MAX / 2, &bytes));
    Pprof__Profile *profile =
        pprof__profile__unpack(NULL, bytes.length, (const uint8_t *)bytes.data);
    require(profile);
    uint64_t sum = 0;
    for (size_t i = 0; i < profile->n_samples; i++)
        sum += (uint64_t)profile->samples[i]->values[0];
    for (size_t i = 0; i < profile->n_strings; i++)
        assert_string_equal(profile->strings[i], test_own(text_printable(profile->strings[i])));
    pprof__profile__free_unpacked(profile, NULL);
    return sum;
}

static char *report(const char *format, const char *arguments)
{
    char *out = run_ok(REPORT "--format %s %s", format, arguments);
    for (const char *at = out; *at;) {
        uint32_t letter;
        size_t size = text_decode_utf8(at, &letter);
        if (!size || (letter < ' ' && letter != '\n' && letter != '\t'))
            test_fail("%s has the raw byte %#x", format, (unsigned char)*at);
        at += size;
    }
    return out;
}

static uint64_t sum_lines(const char *text, const char *program)
{
    write_text("lines", text);
    return strtoull(run_ok("awk '%s END { print sum + 0 }' lines", program), NULL, 10);
}

static void assert_totals(const char *arguments, uint64_t total)
{
    assert_int_equal(sum_lines(report("folded", arguments), "{ sum += $NF }"), total);
    char *source = report("source", arguments);
    assert_int_equal(number_after(source, "Total: "), total);
    assert_int_equal(sum_lines(source, "/^[0-9]+ / || /^  [0-9].*unknown/ { sum += $1 }"), total);
    assert_int_equal(number_after(report("disasm", arguments), "Total: "), total);
    assert_int_equal(number_after(report("flamegraph", arguments), "<title>all&#10;"), total);
    char *callgrind = report("callgrind", arguments);
    assert_int_equal(number_after(callgrind, "\nsummary: "), total);
    assert_int_equal(sum_lines(callgrind, "/^0x/ && !call { sum += $3 } { call = /^calls=/ }"),
                     total);
    assert_int_equal(sum_json(report("speedscope", arguments), "profiles", "weights", 0, 1), total);
    assert_int_equal(
        sum_json(strstr(report("html", arguments), "{\"title\""), "threads", "runs", 2, 5), total);
    assert_int_equal(sum_pprof(arguments), total);
}

static void totals_agree_under_filters(UNUSED void **state)
{
    scripted_self_recording("");
    assert_totals("self.smp", 100);
    assert_totals("--state blocked self.smp", 7);
    assert_totals("--focus crunch self.smp self.smp", 120);
}

static void totals_agree_on_random_stacks(UNUSED void **state)
{
    scripted_crowd("crowd.smp", 7, 60, 1);
    assert_totals("crowd.smp", 420);
}

static void totals_agree_on_held_cut_and_empty_stacks(UNUSED void **state)
{
    write_text("odd.smp",
               "#: header version=1 t=1 event=wall interval=1\n"
               "#: round t=1\nE: t=1.0;p=1;s=S;h=1\t10 * *+ 20 *\nE: t=1.0;p=2;s=R;end=missed\t*\n"
               "#: round t=2 n=3\n#: round t=5\n#: totals t=6\n");
    assert_totals("odd.smp", 6);
    write_text("classic.smp", "E: 1300000000.005123\tb7fe1424 b7550a10\n");
    assert_totals("classic.smp", 1);
}

static void hostile_names_stay_text(UNUSED void **state)
{
    assert_totals("hostile.smp", scripted_hostile());
    char *html = report("html", "hostile.smp"), *svg = report("flamegraph", "hostile.smp");
    assert_int_equal(count_occurrences(html, "<script"), 2);
    assert_int_equal(count_occurrences(svg, "<script"), 1);
    assert_lacks(html, "<img");
    assert_contains(svg, "<title>&lt;img src=x");
}

static void a_comparison_shows_what_grew_and_what_went(UNUSED void **state)
{
    const char *paths[] = {"before.smp", "after.smp"};
    for (unsigned i = 0; i < 2; i++) {
        struct scripted script = scripted_begin(paths[i], "app", NULL);
        scripted_thread(&script, SCRIPTED_PID, "app");
        scripted_function(&script, 1, "steady", NULL, 0);
        scripted_function(&script, 2, i ? "fresh" : "gone", NULL, 0);
        for (unsigned round = 0; round < (i ? 40 : 10); round++) {
            scripted_round(&script);
            scripted_sample(&script, SCRIPTED_PID, 'R', STACK(1 + round % 2));
        }
        scripted_end(&script);
    }
    char *svg = report("flamegraph", "--diff before.smp after.smp");
    assert_matches(
        svg, "steady&#10;20 samples, 50.0%; was 50.0%, \\+0.0 points.*width=\"587.00\".*#dee1e7");
    assert_matches(svg, "fresh&#10;20 samples, 50.0%; was 0.0%, \\+50.0 points.*#f46862");
    assert_matches(svg,
                   "gone&#10;0 samples, 0.0%; was 50.0%, -50.0 points.*width=\"293.00\".*#609cf0");
}

static void the_page_keeps_the_longest_calls(UNUSED void **state)
{
    struct scripted script = scripted_begin("calls.smp", "app", NULL);
    for (int64_t i = 0; i < 260000; i++)
        scripted_write(&script, (struct record){RECORD_CALL,
                                                .call = {SCRIPTED_START + i * 10, i < 10000 ? 1 : 2,
                                                         1, SCRIPTED_PID, SCRIPTED_PID, "tick", 0,
                                                         CALL_RETURNED}});
    scripted_end(&script);
    char *html = report("html", "calls.smp");
    assert_contains(html, "10,000 traced calls of 2 ns or less are left out");
    assert_int_equal(sum_json(strstr(html, "{\"title\""), "threads", "spans", 1, 6), 2 * 250000);
}

static void a_machine_wide_profile_is_rooted_in_processes(UNUSED void **state)
{
    struct header_record header = {
        .event = "cpu-clock", .interval = SCRIPTED_INTERVAL, .machine_wide = true};
    struct scripted script = scripted_begin("all.smp", "daemon", &header);
    scripted_thread(&script, SCRIPTED_PID, "worker");
    scripted_function(&script, 1, "spin", "a.c", 1);
    scripted_sample(&script, SCRIPTED_PID, 'R', STACK(1));
    scripted_end(&script);
    assert_totals("all.smp", 1);
    assert_contains(report("html", "all.smp"), "\"functions\":[{\"name\":\"daemon\"");
    assert_contains(report("flamegraph", "all.smp"), "\"0 1 1\"><title>daemon&#10;");
    assert_matches(report("callgrind", "all.smp"), "^c?fn=\\([0-9]\\) daemon$");
}

static void samples_with_one_time_do_not_overlap(UNUSED void **state)
{
    write_text("same.smp",
               "#: header version=1 t=1 event=wall interval=1\n#: round t=1\nE: t=1.0;p=1;s=R\t10\n"
               "#: round t=2\nE: t=1.0;p=1;s=R\t20\n#: round t=3\nE: t=3.0;p=1;s=R\t30\n");
    /* Each run's distance from the one before, its duration, count, stack and state. */
    assert_matches(report("html", "same.smp"),
                   "\"runs\":\\[0,([1-9][0-9]*),1,0,0,\\1,([1-9][0-9]*),1,1,0,\\2,");
}

static void nothing_to_show_is_said(UNUSED void **state)
{
    scripted_hostile();
    struct run run = run_shell(REPORT "--state blocked -o page.html hostile.smp");
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "the filters leave none");
    run_ok("test ! -e page.html");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(totals_agree_under_filters),
        TEST(totals_agree_on_random_stacks),
        TEST(totals_agree_on_held_cut_and_empty_stacks),
        TEST(hostile_names_stay_text),
        TEST(a_comparison_shows_what_grew_and_what_went),
        TEST(the_page_keeps_the_longest_calls),
        TEST(a_machine_wide_profile_is_rooted_in_processes),
        TEST(samples_with_one_time_do_not_overlap),
        TEST(nothing_to_show_is_said),
    };
    return RUN_TESTS(tests);
}
