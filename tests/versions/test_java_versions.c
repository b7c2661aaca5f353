/* Every known HotSpot, with each collector, compiler and size of pointer. */
#include "base/array.h"
#include "tests/support/corpus/score.h"
#include "tests/support/java.h"

struct variant {
    unsigned version;
    const char *flags;
    void (*check)(struct java java);
};

static void hangs(struct java java)
{
    java_check_hangs(java, false);
}

static void hangs_and_core(struct java java)
{
    java_check_hangs(java, true);
}

static void corpus(struct java java)
{
    corpus_check_toolchain(".java", java.bin);
}

static void unknown(struct java java)
{
    struct run run = run_shell("psample --dump -p %d", java_start_hangs(java, "monitors")->pid);
    assert_int_equal(run.status, 0);
    assert_int_equal(count_occurrences(run.out, "is not among the known versions"), 1);
    assert_contains(run.out, "in libjvm.so");
    assert_lacks(run.out, "Hangs.");
}

#define EXPERIMENTAL "-XX:+UnlockExperimentalVMOptions "

static const struct plan {
    const char *name;
    void (*check)(struct java java);
    unsigned first, last;
    const char *flags;
} plans[] = {
    {"hangs", hangs_and_core, 8, 25, "-XX:+UseG1GC"},
    {"hangs", hangs, 8, 25, "-XX:+UseSerialGC -XX:TieredStopAtLevel=1"},
    {"hangs", hangs, 8, 25, "-XX:+UseParallelGC -XX:-TieredCompilation -XX:-UseCompressedOops"},
    {"hangs", hangs, 8, 25, "-Xint -XX:-UseCompressedClassPointers"},
    {"hangs", hangs, 8, 25, "-XX:+PreserveFramePointer -XX:HeapBaseMinAddress=64g"},
    {"hangs", hangs, 11, 25, EXPERIMENTAL "-XX:+UseZGC"},
    {"hangs", hangs, 21, 21, "-XX:+UseZGC -XX:+ZGenerational"},
    {"hangs", hangs, 17, 25, "-XX:+UseShenandoahGC"},
    {"hangs", hangs, 21, 21, EXPERIMENTAL "-XX:LockingMode=2"},
    {"hangs", hangs, 25, 25, "-XX:LockingMode=1"},
    {"hangs", hangs, 25, 25, "-XX:+UseCompactObjectHeaders"},
    {"running", java_check_running_stacks, 8, 25, ""},
    {"running", java_check_running_stacks, 8, 25, "-Xint"},
    {"running", java_check_running_stacks, 8, 25, "-XX:TieredStopAtLevel=1"},
    {"unloading", java_check_unloading, 8, 25, ""},
    {"unloading", java_check_unloading, 17, 25, "-XX:+UseZGC"},
    {"unloading", java_check_unloading, 17, 25, "-XX:+UseShenandoahGC"},
    {"safepoint", java_check_safepoint, 8, 25, ""},
    {"virtual", java_check_virtual_thread, 21, 25, ""},
    {"virtual", java_check_virtual_thread, 21, 25, "-Xcomp -XX:TieredStopAtLevel=1"},
    {"corpus", corpus, 8, 25, ""},
    {"unknown", unknown, 20, 20, ""},
};

static void run_variant(void **state)
{
    const struct variant *variant = *state;
    char *prefix = run_ok("$SOURCE/scripts/conda-prefix openjdk=%u", variant->version);
    variant->check((struct java){test_format("%s/bin/", strsep(&prefix, "\n")), variant->flags});
}

int main(void)
{
    static const unsigned versions[] = {8, 11, 17, 21, 25};
    static struct variant variants[COUNT_OF(plans) * COUNT_OF(versions)];
    static struct CMUnitTest tests[COUNT_OF(variants)];
    static char names[COUNT_OF(variants)][128];
    size_t count = 0;
    for (const struct plan *plan = plans; plan < plans + COUNT_OF(plans); plan++) {
        for (size_t i = 0; i < (plan->first == plan->last ? 1 : COUNT_OF(versions)); i++) {
            unsigned version = plan->first == plan->last ? plan->first : versions[i];
            if (version < plan->first || version > plan->last)
                continue;
            variants[count] = (struct variant){version, plan->flags, plan->check};
            snprintf(names[count], sizeof names[count], "%s %u %s", plan->name, version,
                     plan->flags);
            tests[count] =
                (struct CMUnitTest)HANG_CASE(names[count], run_variant, &variants[count]);
            count++;
        }
    }
    test_apply_filter();
    return _cmocka_run_group_tests("java", tests, count, NULL, NULL);
}
