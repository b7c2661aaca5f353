/* Which files a module's names come from, and which they must not. */
#include "resolve/image/store.h"
#include "tests/support/call_sites.h"

#include <sys/stat.h>

#define BUILD "build 'gcc -O2 -g'; "
#define SEPARATE "objcopy --only-keep-debug program program.debug; strip program; "
#define LINK "objcopy --add-gnu-debuglink=program.debug program; "
#define NO_ID "build 'gcc -O2 -g -Wl,--build-id=none'; "

static const char *const debug_directories[] = {"debug"};
static const struct resolver_settings with_debug_directory = {
    debug_directories, 1, NULL, NULL, false, false};

static struct module_identity identify(void)
{
    return (struct module_identity){.path = test_own(realpath("program", NULL)),
                                    .build_id = build_id_of("program")};
}

static const struct module_status *check(const struct resolver_settings *settings,
                                         struct module_identity identity, const char *printed,
                                         enum call_sites_detail detail)
{
    struct resolved_module *module = call_sites_module(settings, identity);
    call_sites_check(module, printed, detail);
    return module_status(module);
}

static void a_debug_file_is_found(void **state)
{
    char *printed = call_sites_build(BUILD SEPARATE LINK "mv program.debug aside");
    struct module_identity identity = identify();
    assert_int_equal(check(&with_debug_directory, identity, printed, EXPECT_NOTHING)->detail,
                     DETAIL_NONE);
    char *path = run_ok("id=%s head=%.2s; place=%s; mkdir -p $(dirname $place); mv aside $place; "
                        "printf %%s ${place#./}",
                        identity.build_id, identity.build_id, (const char *)*state);
    const struct module_status *status =
        check(&with_debug_directory, identity, printed, EXPECT_FRAMES);
    assert_contains(status->source, "DWARF in ");
    assert_contains(status->debug_path, path);
    assert_null(status->problem);
}

static void without_a_build_id_the_crc_decides(void **state UNUSED)
{
    char *printed = call_sites_build(NO_ID SEPARATE LINK);
    struct module_identity identity = {.path = "program"};
    require(check(NULL, identity, printed, EXPECT_FRAMES)->unverified);
    run_ok("printf x >>program.debug");
    const struct module_status *status = check(NULL, identity, printed, EXPECT_NOTHING);
    require(status->mismatched);
    assert_contains(status->problem, "CRC");
}

static void a_stale_debug_file_is_refused(void **state UNUSED)
{
    char *printed = call_sites_build(
        BUILD SEPARATE LINK "mv program kept; build 'gcc -O1 -g';" SEPARATE "mv kept program");
    assert_contains(check(NULL, identify(), printed, EXPECT_NOTHING)->problem,
                    "program.debug is from another build");
}

/* The sampler may announce a file before it has saved it. */
static void reading_ahead_gives_up_on_no_file(void **state UNUSED)
{
    char *printed = call_sites_build(BUILD);
    struct resolved_module *module = call_sites_module(NULL, identify());
    run_ok("mv program aside");
    module_read_ahead(module);
    run_ok("mv aside program");
    call_sites_check(module, printed, EXPECT_FRAMES);
    assert_null(module_status(module)->problem);
}

static void reading_ahead_opens_an_installed_library(void **state UNUSED)
{
    run_ok("cp $(grep -m1 -o '/.*/libc.so.6' /proc/self/maps) program");
    struct module_identity identity = identify();
    if (run_shell("readelf -S /usr/lib/debug/.build-id/%.2s/%s.debug | grep -q debug_info",
                  identity.build_id, identity.build_id + 2)
            .status)
        test_skip("libc has no debug file");
    struct resolved_module *module = call_sites_module(NULL, identity);
    module_read_ahead(module);
    run_ok("rm program");
    require(module_status(module)->binary_path);
    assert_int_equal(module_status(module)->detail, DETAIL_LINES);
}

static void a_replaced_binary_gives_no_names_until_the_store_has_it(void **state UNUSED)
{
    char *printed = call_sites_build(BUILD "cp program old");
    struct module_identity identity = identify();
    call_sites_build("build 'gcc -O1 -g'");
    const struct module_status *status = check(NULL, identity, printed, EXPECT_NOTHING);
    require(status->mismatched && status->detail == DETAIL_NONE);
    assert_contains(status->problem, identity.build_id);
    assert_contains(status->problem, build_id_of("program"));

    run_ok("d=.cache/psample/store/%s; mkdir -p $d; mv old $d/executable", identity.build_id);
    status = check(NULL, identity, printed, EXPECT_FRAMES);
    require(status->binary_origin == ORIGIN_STORE && !status->mismatched && !status->problem);
}

static void without_a_build_id_size_and_time_decide(void **state UNUSED)
{
    char *printed = call_sites_build(NO_ID);
    struct stat file;
    require(stat("program", &file) == 0);
    struct module_identity identity = {.path = "program",
                                       .size = (uint64_t)file.st_size,
                                       .modified = ns_from_timespec(file.st_mtim)};
    require(!check(NULL, identity, printed, EXPECT_FRAMES)->unverified);
    run_ok("touch -d '1 hour ago' program");
    require(check(NULL, identity, printed, EXPECT_NOTHING)->mismatched);
    run_ok("d=store/%s; mkdir -p $d; cp program $d/executable",
           (char *)test_own(store_key(NULL, "program", identity.size, identity.modified)));
    check(&(struct resolver_settings){.store = "store"}, identity, printed, EXPECT_FRAMES);
}

static void a_debug_file_is_enough(void **state UNUSED)
{
    char *printed = call_sites_build(BUILD SEPARATE "mkdir debug; mv program.debug debug");
    struct module_identity identity = identify();
    run_ok("rm program");
    assert_null(check(&with_debug_directory, identity, printed, EXPECT_FRAMES)->binary_path);
    assert_contains(check(NULL, identity, printed, EXPECT_NOTHING)->problem,
                    "program was not found");
}

static void a_sysroot_holds_its_own_links_and_debug_files(void **state UNUSED)
{
    char *printed = call_sites_build(BUILD SEPARATE);
    struct module_identity identity = {.path = "/opt/current", .build_id = build_id_of("program")};
    run_ok(
        "d=root/usr/lib/debug/.build-id/%.2s; mkdir -p root/opt $d; mv program.debug $d/%s.debug;"
        "mv program root/opt/v2; ln -s /opt/v2 root/opt/current",
        identity.build_id, identity.build_id + 2);
    const struct module_status *status =
        check(&(struct resolver_settings){.sysroot = "root"}, identity, printed, EXPECT_FRAMES);
    assert_string_equal(status->binary_path, "root/opt/current");
    assert_int_equal(status->debug_origin, ORIGIN_SYSROOT);
}

static void a_bare_path_does_not_fall_out_of_the_sysroot(void **state UNUSED)
{
    char *printed = call_sites_build(BUILD "mkdir root");
    check(&(struct resolver_settings){.sysroot = "root"},
          (struct module_identity){.path = identify().path}, printed, EXPECT_NOTHING);
}

static void an_unstripped_copy_serves_as_the_debug_file(void **state UNUSED)
{
    char *printed = call_sites_build(BUILD "mkdir debug; cp program debug; strip program");
    assert_string_equal(check(&with_debug_directory, identify(), printed, EXPECT_FRAMES)->source,
                        "DWARF in debug/program");
}

static void a_renamed_binary_is_found_by_its_build_id(void **state UNUSED)
{
    char *printed = call_sites_build(
        "mkdir debug; build 'gcc -O1 -g'; mv program debug/program-1; mkfifo debug/fifo;"
        "ln -s . debug/loop;" BUILD);
    struct module_identity identity = identify();
    run_ok("mv program debug/program-2");
    assert_string_equal(check(&with_debug_directory, identity, printed, EXPECT_FRAMES)->binary_path,
                        "debug/program-2");
}

static void a_fifo_is_not_opened(void **state UNUSED)
{
    run_ok("mkfifo program");
    struct resolved_module *module =
        call_sites_module(NULL, (struct module_identity){.path = "program"});
    assert_contains(module_status(module)->problem, "not a regular file");
    assert_int_equal(module_open_source(module, "program"), -1);
}

static void stripped_code_is_grouped_by_function(void **state UNUSED)
{
    call_sites_build("build 'gcc -O2 -rdynamic'; nm -S program >symbols; strip program");
    char *size, *found = run_ok("grep ' outer$' symbols");
    uint64_t start = strtoull(found, &size, 16), end = start + strtoull(size, NULL, 16);
    struct resolved_module *module = call_sites_module(NULL, identify());
    assert_int_equal(module_status(module)->detail, DETAIL_EXPORTS);
    for (uint64_t address = start; address < end; address++) {
        struct resolution resolution;
        module_resolve(module, address, &resolution);
        assert_null(resolution.frames[0].function);
        require(resolution.function_start == start && resolution.function_end == end);
    }
}

static void declarations_variables_and_sources_are_found(void **state UNUSED)
{
    call_sites_build("build 'gcc -O2 -g -flto'");
    struct resolved_module *module = call_sites_module(NULL, identify());
    uint64_t address, offset;
    struct resolution resolution;
    require(module_symbol_address(module, "outer", &address));
    module_resolve(module, address, &resolution);
    const struct source_frame *frame = &resolution.frames[resolution.frame_count - 1];
    assert_string_equal(frame->declaration_file, source_path("fixtures/programs/call_sites.c"));
    assert_int_equal(frame->declaration_line,
                     source_line_of("fixtures/programs/call_sites.c", "the declaration of outer"));
    CLEANUP_FD int source = module_open_source(module, frame->file);
    require(source >= 0);
    require(module_symbol_address(module, "indirect", &address));
    assert_string_equal(module_data_symbol(module, address + 4, &offset), "indirect");
    assert_int_equal(offset, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_CASE("debuglink beside the binary", a_debug_file_is_found, "./program.debug"),
        TEST_CASE("debuglink in .debug", a_debug_file_is_found, ".debug/program.debug"),
        TEST_CASE("debuglink under a debug directory", a_debug_file_is_found,
                  "debug$(pwd -P)/program.debug"),
        TEST_CASE("build-id in a debug directory", a_debug_file_is_found,
                  "debug/.build-id/$head/${id#??}.debug"),
        TEST_CASE("any name below a debug directory", a_debug_file_is_found, "debug/v1.2/symbols"),
        TEST_CASE("a file for a debug directory", a_debug_file_is_found, "./debug"),
        TEST(a_renamed_binary_is_found_by_its_build_id),
        TEST_CASE("debug file in the store", a_debug_file_is_found,
                  ".cache/psample/store/$id/debuginfo"),
        TEST(without_a_build_id_the_crc_decides),
        TEST(a_stale_debug_file_is_refused),
        TEST(reading_ahead_gives_up_on_no_file),
        TEST(reading_ahead_opens_an_installed_library),
        TEST(a_replaced_binary_gives_no_names_until_the_store_has_it),
        TEST(without_a_build_id_size_and_time_decide),
        TEST(a_debug_file_is_enough),
        TEST(a_sysroot_holds_its_own_links_and_debug_files),
        TEST(a_bare_path_does_not_fall_out_of_the_sysroot),
        TEST(an_unstripped_copy_serves_as_the_debug_file),
        TEST(a_fifo_is_not_opened),
        TEST(stripped_code_is_grouped_by_function),
        TEST(declarations_variables_and_sources_are_found),
    };
    int failures = RUN_TESTS(tests);
    call_sites_release();
    return failures;
}
