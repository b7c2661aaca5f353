/* Rust's locks have changed their layouts, and each compiler lays out cleanup code in its own way.
 */
#include "tests/support/holders.h"

static void rust(void **state)
{
    char *prefix = run_ok("$SOURCE/scripts/conda-prefix rust=%s", (const char *)*state);
    prefix = strsep(&prefix, "\n");
    for (char *all = test_format("-O,-Copt-level=0,-O -Cpanic=abort,-O -Clto=fat"), *flags;
         (flags = strsep(&all, ","));)
        check_rust_holders(
            test_format("%s/bin/rustc --edition 2021 -Clinker=gcc -Cstrip=symbols %s", prefix,
                        flags),
            kernel_writes_cores());
}

static void c(void **state)
{
    check_c_holders(*state, kernel_writes_cores());
}

static void cxx(void **state)
{
    check_cxx_holders(*state, kernel_writes_cores());
}

#define BUILD(function, how) HANG_CASE(#function " " how, function, how)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BUILD(rust, "1.70"),
        BUILD(rust, "1.82"),
        BUILD(rust, "1.90"),
        BUILD(c, "gcc -Os -fno-pie -no-pie"),
        BUILD(c, "gcc -O3 -fno-plt -fstack-protector-all"),
        BUILD(c, "gcc -O0"),
        BUILD(c, "clang -O0"),
        BUILD(c, "clang -O2 -s -fuse-ld=lld"),
        BUILD(cxx, "g++ -O0"),
        BUILD(cxx, "g++ -O2 -static -s"),
        BUILD(cxx, "g++ -O3 -flto -static-libstdc++ -s"),
        BUILD(cxx, "g++ -O2 -fno-exceptions"),
        BUILD(cxx, "clang++ -std=c++17 -O0"),
        BUILD(cxx, "clang++ -std=c++17 -O2 -s"),
    };
    return RUN_TESTS(tests);
}
