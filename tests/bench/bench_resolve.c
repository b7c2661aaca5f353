/* psample-resolve beside addr2line and llvm-addr2line: time, memory and agreement. Each run is a
 * new process with no cache of its own; the file is in the page cache. */
#include "base/array.h"
#include "base/random.h"
#include "resolve/image/image.h"
#include "tests/support/bench.h"

enum { OURS, BINUTILS, LLVM, TOOL_COUNT, REPEATS = 5 };
static const char *const tools[TOOL_COUNT] = {"psample-resolve", "addr2line", "llvm-addr2line"};

static void write_addresses(const char *path, size_t count)
{
    DESTROY(image) struct image *image = NULL;
    GElf_Shdr text;
    require(!image_from_path(path, &image) && image_section(image, ".text", &text));
    CLEANUP_FILE FILE *out = fopen("addresses", "w");
    require(out);
    for (uint64_t seed = 1; count; count--)
        fprintf(out, "0x%jx\n", (uintmax_t)(text.sh_addr + random_below(&seed, text.sh_size)));
}

/* One answer to a line, without the differences of notation. */
static char *answers_of(int tool)
{
    return run_ok("sed -E 's/^0x0*/@/; s/ \\(discriminator [0-9]+\\)//; s/:\\?$/:0/' %s.out |"
                  "tr '\\n' '\\t' | sed 's/\\t@/\\n/g'",
                  tools[tool]);
}

static void check_agreement(size_t count)
{
    char *ours = answers_of(OURS), *binutils = answers_of(BINUTILS), *llvm = answers_of(LLVM);
    size_t agreed = 0;
    for (size_t i = 0; i < count; i++) {
        const char *our = strsep(&ours, "\n"), *one = strsep(&binutils, "\n"),
                   *other = strsep(&llvm, "\n");
        require(our && one && other);
        if (strcmp(one, other) != 0)
            continue;
        if (strcmp(our, one) != 0)
            test_fail("both peers say\n%s\nand we say\n%s", one, our);
        agreed++;
    }
    require(agreed > count / 2);
    bench_figure("answers on which the peers agree, and we with them", (double)agreed, "");
}

static void compare(const char *path, size_t count, double speed_goal)
{
    write_addresses(path, count);
    double time[TOOL_COUNT], memory[TOOL_COUNT];
    const char *commands[TOOL_COUNT];
    struct run runs[TOOL_COUNT];
    for (int tool = 0; tool < TOOL_COUNT; tool++)
        commands[tool] =
            test_format("exec %s -afiC -e %s <addresses >%s.out", tools[tool], path, tools[tool]);
    bench_in_turn(REPEATS, TOOL_COUNT, commands, runs);
    for (int tool = 0; tool < TOOL_COUNT; tool++) {
        time[tool] = seconds(runs[tool].elapsed);
        memory[tool] = (double)runs[tool].peak_memory / 1e6;
        bench_figure(test_format("%s, %zu addresses", tools[tool], count), time[tool], "s");
        bench_figure(test_format("%s, peak memory", tools[tool]), memory[tool], "MB");
    }
    int faster = time[LLVM] < time[BINUTILS] ? LLVM : BINUTILS;
    int smaller = memory[LLVM] < memory[BINUTILS] ? LLVM : BINUTILS;
    bench_at_least("speed against the faster peer", time[faster] / time[OURS], speed_goal, "x");
    bench_at_most("memory against the smaller peer", memory[OURS] / memory[smaller], 1, "x");
}

static void many_addresses(void **state)
{
    enum { COUNT = 100000 };
    compare(*state, COUNT, 6);
    check_agreement(COUNT);
}

static void one_address(void **state)
{
    compare(*state, 1, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_CASE("python3.11d", many_addresses, "/usr/bin/python3.11d"),
        TEST_CASE("libstdc++ with debug information", many_addresses,
                  "/usr/lib/x86_64-linux-gnu/debug/libstdc++.so.6"),
        TEST_CASE("one address of python3.11d", one_address, "/usr/bin/python3.11d"),
        TEST_CASE("one address of libc, compressed", one_address,
                  "/usr/lib/x86_64-linux-gnu/libc.so.6"),
    };
    return RUN_TESTS(tests);
}
