/* Corrupt and cut files give a warning and what can still be known, never a crash. */
#include "base/random.h"
#include "tests/support/call_sites.h"
#include "tests/support/elf_exercise.h"

static uint8_t *load_program(size_t *size)
{
    DESTROY(image) struct image *image = NULL;
    require(!image_from_path("program", &image));
    *size = image_info(image)->file_size;
    return test_own(mem_copy(image_contents(image), *size));
}

static void a_file_cut_anywhere_is_reported(void **state UNUSED)
{
    call_sites_build("build 'gcc -O2 -g'");
    size_t size;
    const uint8_t *bytes = load_program(&size);
    struct elf_exercise whole = exercise_elf(bytes, size);
    require(whole.lines && !whole.complained);
    for (size_t length = 0; length < size; length += length < 200 ? 1 : 397)
        require(exercise_elf(bytes, length).complained);

    struct run run =
        run_shell("head -c %zu program >cut; psample-resolve -afpe cut 0x1100", size / 2);
    assert_int_equal(run.status, 0);
    assert_contains(run.err, "cut is cut short");
    assert_string_equal(run.out, "0x0000000000001100: ?? ??:0\n");
}

static void fill_section(const char *name, size_t from)
{
    DESTROY(image) struct image *image = NULL;
    GElf_Shdr header;
    require(!image_from_path("program", &image) && image_section(image, name, &header));
    run_ok("head -c %ju /dev/zero | tr '\\0' '\\377' | dd of=program bs=1 seek=%ju conv=notrunc",
           (uintmax_t)(header.sh_size - from), (uintmax_t)(header.sh_offset + from));
}

static void a_ruined_section_leaves_the_symbols(void **state)
{
    call_sites_build("build 'gcc -O2 -g'");
    fill_section(*state, 0);
    struct run run = run_shell("psample-resolve -fie program outer second_unit");
    assert_int_equal(run.status, 0);
    assert_matches(run.out, "^outer$");
    assert_matches(run.out, "^second_unit$");
    assert_contains(run.err, "program: damaged DWARF");
    assert_int_equal(count_occurrences(run.err, "\n"), 1);
}

static void a_section_that_claims_to_be_huge_is_refused(void **state UNUSED)
{
    char *printed = call_sites_build("build 'gcc -O2 -g -gz'");
    fill_section(".debug_info", offsetof(Elf64_Chdr, ch_size));
    struct resolved_module *module =
        call_sites_module(NULL, (struct module_identity){.path = "program"});
    call_sites_check(module, printed, EXPECT_SYMBOLS);
    assert_contains(module_status(module)->problem, ".debug_info claims a size beyond the limit");
    call_sites_release();
}

static void one_address_reads_only_its_own_unit(void **state UNUSED)
{
    call_sites_build("build 'gcc -O2 -g'");
    char *second = run_ok("readelf --debug-dump=info program | sed -n 's/.*Compilation Unit @ "
                          "offset \\(.*\\):/\\1/p' | tail -n 1");
    fill_section(".debug_info", strtoul(second, NULL, 0));
    struct run run = run_shell("psample-resolve -fe program outer");
    assert_string_equal(run.err, "");
    assert_matches(run.out, "call_sites.c:[0-9]+");
    assert_contains(run_shell("psample-resolve -fe program second_unit").err, "damaged DWARF");
}

static void shared_range_lists_have_a_limit(void **state UNUSED)
{
    run_ok("gcc -nostdlib -static \"$SOURCE/fixtures/programs/shared_ranges.s\" -o program");
    struct run run = run_shell("psample-resolve -fe program _start");
    assert_contains(run.err, "range lists beyond the limit");
    assert_matches(run.out, "^_start$");
}

static void a_file_that_changes_while_open_gives_no_more_names(void **state)
{
    call_sites_build("build 'gcc -O1 -g'; mv program other; build 'gcc -O2 -g'");
    char *address = run_ok("nm program | awk '/ second_unit$/ { print $1 }'");
    struct child *child = child_start("psample-resolve -fpe program");
    child_send(child, "outer\n");
    child_expect(child, "outer at ");
    run_ok("%s", (const char *)*state);
    child_send(child, test_format("%souter\n", address));
    struct run run = child_wait(child);
    assert_int_equal(run.status, 0);
    assert_string_equal(run.out, "?? ??:0\n?? ??:0\n");
    assert_contains(run.err, "program changed while it was being read");
}

static void random_damage_is_survived(void **state)
{
    call_sites_build(*state);
    size_t size, complaints = 0, answers = 0;
    const uint8_t *original = load_program(&size);
    uint8_t *bytes = test_own(mem_alloc(size));
    uint64_t seed = 5;
    for (int round = 0; round < 300; round++) {
        memcpy(bytes, original, size);
        for (uint64_t changes = 1 + random_below(&seed, 60); changes; changes--)
            bytes[random_below(&seed, size)] = changes % 3 ? (uint8_t)random_next(&seed) : 0xff;
        struct elf_exercise result = exercise_elf(bytes, size);
        complaints += result.complained;
        answers += result.named > 0;
    }
    require(complaints && answers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_file_cut_anywhere_is_reported),
        TEST_CASE("ruined .debug_info", a_ruined_section_leaves_the_symbols, ".debug_info"),
        TEST_CASE("ruined .debug_abbrev", a_ruined_section_leaves_the_symbols, ".debug_abbrev"),
        TEST_CASE("ruined .debug_line", a_ruined_section_leaves_the_symbols, ".debug_line"),
        TEST_CASE("ruined .debug_rnglists", a_ruined_section_leaves_the_symbols, ".debug_rnglists"),
        TEST_CASE("ruined .debug_str", a_ruined_section_leaves_the_symbols, ".debug_str"),
        TEST(a_section_that_claims_to_be_huge_is_refused),
        TEST(one_address_reads_only_its_own_unit),
        TEST(shared_range_lists_have_a_limit),
        TEST_CASE("emptied while open", a_file_that_changes_while_open_gives_no_more_names,
                  ": >program"),
        TEST_CASE("cut while open", a_file_that_changes_while_open_gives_no_more_names,
                  "truncate -s 8192 program"),
        TEST_CASE("overwritten while open", a_file_that_changes_while_open_gives_no_more_names,
                  "cp other program"),
        TEST_CASE("random damage to gcc's output", random_damage_is_survived,
                  "g++ -O2 -g $S/call_sites.cc -o program"),
        TEST_CASE("random damage to clang's output", random_damage_is_survived,
                  "build 'clang -O2 -g'"),
    };
    return RUN_TESTS(tests);
}
