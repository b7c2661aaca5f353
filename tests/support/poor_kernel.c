#include "tests/support/poor_kernel.h"

#include "tests/support/test.h"

char *poor_kernel(const char *words)
{
    run_ok("cp -n %s poor.so", fixture_build("poor_kernel.c", "gcc -O2 -shared -fPIC"));
    /* The search for leaks needs ptrace. */
    return test_format("env LD_PRELOAD=$PWD/poor.so POOR_KERNEL='%s' "
                       "ASAN_OPTIONS=\"${ASAN_OPTIONS-}:verify_asan_link_order=0%s\"",
                       words, strstr(words, "no-ptrace") ? ":detect_leaks=0" : "");
}
