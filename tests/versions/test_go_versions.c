/* Every Go from 1.18 on, built in each way. */
#include "base/array.h"
#include "tests/support/corpus/score.h"
#include "tests/support/go.h"

enum { FIRST_VERSION = 18, LAST_VERSION = 26 };

static void corpus(UNUSED const char *flags)
{
    corpus_check_toolchain(".go", run_ok("dirname $(command -v go) | tr -d '\\n'"));
}

static const struct plan {
    const char *name;
    void (*check)(const char *flags);
    const char *flags;
} plans[] = {
    {"stripped", go_check_live, GO_STRIPPED},
    {"pie", go_check_live, GO_PIE},
    {"external", go_check_live, GO_EXTERNAL},
    {"unoptimised", go_check_waits, "-gcflags='-N -l'"},
    {"core", go_check_core, GO_STRIPPED},
    {"waits", go_check_waits, GO_STRIPPED},
    {"switches", go_check_switches, ""},
    {"switches with stops", go_check_switches, "--engine ptrace"},
    {"corpus", corpus, ""},
};

struct variant {
    unsigned version;
    const struct plan *plan;
    char name[64];
};

static void run_variant(void **state)
{
    const struct variant *variant = *state;
    char *prefix = run_ok("$SOURCE/scripts/conda-prefix go-nocgo=1.%u", variant->version);
    require(setenv("PATH", test_format("%s/bin:%s", strsep(&prefix, "\n"), getenv("PATH")), 1) ==
            0);
    assert_contains(run_ok("go version"), test_format("go1.%u", variant->version));
    variant->plan->check(variant->plan->flags);
}

int main(void)
{
    static struct variant variants[COUNT_OF(plans) * (LAST_VERSION - FIRST_VERSION + 1)];
    static struct CMUnitTest tests[COUNT_OF(variants)];
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        struct variant *variant = &variants[i];
        variant->version = FIRST_VERSION + (unsigned)(i / COUNT_OF(plans));
        variant->plan = &plans[i % COUNT_OF(plans)];
        snprintf(variant->name, sizeof variant->name, "1.%u %s", variant->version,
                 variant->plan->name);
        tests[i] = (struct CMUnitTest)HANG_CASE(variant->name, run_variant, variant);
    }
    return RUN_TESTS(tests);
}
