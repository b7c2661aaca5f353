/* Functions that share their code, in builds where the function that ran is known. */
#include "tests/support/call_sites.h"

#include <fnmatch.h>

#define FOLD(linker) \
    " -fno-ipa-icf -fno-section-anchors -ffunction-sections -fuse-ld=" linker " -Wl,--icf=all"
#define ALL_FOLDED                                                                            \
    "across: across_idle or across_used\nhidden: hidden_idle or hidden_used\n"                \
    "local: local_idle or local_used\nalike: _step or _step2\nlong: long_idle or long_used\n" \
    "single: single\n"
#define FOLDED_IN_ONE_UNIT                                                          \
    "across: *across_used\nhidden: *hidden_used\nlocal: local_idle or local_used\n" \
    "alike: _step or _step2\nlong: long_idle or long_used\nsingle: single\n"

struct folding {
    const char *compiler;
    const char *expected; /* a glob */
};

/* For each line "LABEL RETURN-ADDRESS" that ./program prints, its frames, innermost first. */
static char *resolve_printed(bool with_lines)
{
    struct resolved_module *module =
        call_sites_module(NULL, (struct module_identity){.path = "program"});
    char *text = test_format("%s", "");
    for (char *rest = run_ok("./program"); rest && *rest;) {
        text = test_format("%s%s:", text, strsep(&rest, " "));
        struct resolution resolution;
        module_resolve(module, strtoull(strsep(&rest, "\n"), NULL, 16) - 1, &resolution);
        for (size_t i = 0; i < resolution.frame_count; i++) {
            const struct source_frame *frame = &resolution.frames[i];
            text = test_format("%s %s%s", text, frame->function,
                               with_lines ? test_format(":%u", frame->line) : "");
        }
        text = test_format("%s\n", text);
    }
    call_sites_release();
    return text;
}

static void names_are_as_expected(void **state)
{
    const struct folding *folding = *state;
    run_ok("C='%s -w -O2 -fno-pie -no-pie'; S=$SOURCE/fixtures/programs/same_code.c;"
           "$C -c $S -o first.o && $C -DSECOND_UNIT -c $S -o second.o &&"
           "$C first.o second.o -o program",
           folding->compiler);
    char *found = resolve_printed(false);
    if (fnmatch(folding->expected, found, 0) != 0)
        test_fail("expected:\n%s\nfound:\n%s", folding->expected, found);
}

static void only_instances_of_one_template_keep_their_line(void **state UNUSED)
{
    write_text("program.cc",
               "#include <cstdio>\n"
               "#define KEPT __attribute__((noinline))\n"
               "volatile int sink;\n"
               "KEPT void note(int n) { printf(\"%d %p\\n\", n, __builtin_return_address(0)); }\n"
               "template <int N> KEPT void get() { note(1); sink++; }\n"
               "namespace a { KEPT void run() { note(2); sink++; } }\n"
               "namespace b { KEPT void run() { note(2); sink++; } }\n"
               "void (*volatile all[])() = {get<1>, get<2>, get<3>, get<4>, get<5>, a::run};\n"
               "int main() { get<6>(); b::run(); return !all[0]; }\n");
    run_ok("g++ -O2 -g -fno-pie -no-pie" FOLD("lld") " program.cc -o program");
    assert_string_equal(resolve_printed(true),
                        "1: get<1> or get<2> or get<3> or get<4> or 2 more:5\n"
                        "2: a::run or b::run:0\n");
}

#define BUILD(name, compiler, expected) \
    TEST_CASE(name, names_are_as_expected, (&(const struct folding){compiler, expected}))

int main(void)
{
    const struct CMUnitTest tests[] = {
        BUILD("no folding", "gcc -g -fno-ipa-icf",
              "across: across_used\nhidden: hidden_used\nlocal: used_part local_used\n"
              "alike: _step2\nlong: long_used\nsingle: single\n"),
        BUILD("gcc and lld", "gcc -g" FOLD("lld"), ALL_FOLDED),
        BUILD("lld, symbols only", "gcc" FOLD("lld"), ALL_FOLDED),
        BUILD("clang and lld", "clang -g -ffunction-sections -fuse-ld=lld -Wl,--icf=all",
              ALL_FOLDED),
        BUILD("gold", "gcc -g" FOLD("gold"), ALL_FOLDED),
        BUILD("gcc by itself", "gcc -g", FOLDED_IN_ONE_UNIT),
        BUILD("gcc LTO", "gcc -g -flto -fno-inline", FOLDED_IN_ONE_UNIT),
        TEST(only_instances_of_one_template_keep_their_line),
    };
    return RUN_TESTS(tests);
}
