/* The names that reports show, where they are not simply those of the DWARF. */
#include "tests/support/call_sites.h"

static char *build_fixture(void)
{
    return fixture_build("split_function.c", "gcc -O2 -g -no-pie");
}

/* The functions of the stack that split_function.c prints under a label, innermost first. */
static char *functions_of(const char *label)
{
    char *program = build_fixture();
    struct resolved_module *module =
        call_sites_module(NULL, (struct module_identity){.path = program});
    char *addresses = run_ok("%s | sed -n 's/^%s//p'", program, label);
    char *names = test_format("%s", "");
    for (uint64_t address; (address = strtoull(addresses, &addresses, 16));) {
        struct resolution resolution;
        if (module_call_site(module, address, &address) != CALL_SITE_FOUND)
            break;
        module_resolve(module, address, &resolution);
        for (size_t i = 0; i < resolution.frame_count; i++)
            names = test_format("%s%s;", names, resolution.frames[i].function);
    }
    call_sites_release();
    return names;
}

static void a_split_function_shows_once(void **state UNUSED)
{
    if (!strstr(run_ok("nm %s", build_fixture()), "guarded.part."))
        test_skip("this gcc does not split the function");
    assert_string_equal(functions_of("split"), "guarded;main;");
}

static void inlined_recursion_keeps_each_frame(void **state UNUSED)
{
    assert_string_equal(functions_of("recursion"), "descend;descend;descend;main;");
}

static const char *outermost_at(struct resolved_module *module, uint64_t address)
{
    struct resolution resolution;
    module_resolve(module, address, &resolution);
    return resolution.frames[resolution.frame_count - 1].function;
}

static void lambdas_of_one_function_differ(void **state UNUSED)
{
    write_text("program.cc", "int main(int count, char **) {\n"
                             "    auto first = [](int n) { return n + 1; };\n"
                             "    auto second = [](int n) { return n + 2; };\n"
                             "    return first(count) + second(count);\n"
                             "}\n");
    char *addresses =
        run_ok("g++ -g program.cc -o program; nm -n program | awk '/_ZZ4main/ { print $1 }'");
    struct resolved_module *module =
        call_sites_module(NULL, (struct module_identity){.path = "program"});
    for (int line = 2; line <= 3; line++)
        assert_string_equal(outermost_at(module, strtoull(addresses, &addresses, 16)),
                            test_format("main::{lambda:%d}::operator()", line));
    call_sites_release();
}

static void minimal_dwarf_does_not_lose_scopes(void **state)
{
    write_text("program.cc", "#define KEPT __attribute__((noinline))\n"
                             "volatile int sink;\n"
                             "static inline __attribute__((always_inline)) void add() { sink++; }\n"
                             "namespace shop {\n"
                             "KEPT static void open() { add(); }\n"
                             "struct Cart { KEPT static void fill() { add(); add(); } };\n"
                             "}\n"
                             "int main() { shop::open(); shop::Cart::fill(); }\n");
    char *addresses = run_ok("%s -O2 program.cc -o program; nm program | sort -k3 |"
                             "awk '/_ZN4shop/ { print $1 }'",
                             (const char *)*state);
    struct resolved_module *module =
        call_sites_module(NULL, (struct module_identity){.path = "program"});
    assert_string_equal(outermost_at(module, strtoull(addresses, &addresses, 16)),
                        "shop::Cart::fill");
    assert_string_equal(outermost_at(module, strtoull(addresses, &addresses, 16)), "shop::open");
    call_sites_release();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_split_function_shows_once),
        TEST(inlined_recursion_keeps_each_frame),
        TEST(lambdas_of_one_function_differ),
        TEST_CASE("clang -gmlt", minimal_dwarf_does_not_lose_scopes, "clang++ -gmlt"),
        TEST_CASE("clang -gmlt with LTO", minimal_dwarf_does_not_lose_scopes,
                  "clang++ -gmlt -flto -fuse-ld=lld"),
        TEST_CASE("gcc -g1", minimal_dwarf_does_not_lose_scopes, "g++ -g1"),
    };
    return RUN_TESTS(tests);
}
