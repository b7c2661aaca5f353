/* Input past each stated limit is refused by name, under a memory cap, and without being read to
 * its end: none of these inputs has one. */
#include "tests/support/test.h"

/* ASan reserves terabytes of addresses, so there the cap is on resident memory. */
#ifdef __SANITIZE_ADDRESS__
#define MEMORY_CAP "export ASAN_OPTIONS=\"${ASAN_OPTIONS:-}:hard_rss_limit_mb=3000\""
#else
#define MEMORY_CAP "ulimit -v 1000000"
#endif

#define NUMBERED(format) "seq -f '" format "' 1 inf"

struct excess {
    const char *name, *producer, *message;
};

static const struct excess excesses[] = {
    {"line length", "yes E: | tr -d '\\n'", "stdin:1: the line is longer than the limit of 16 MiB"},
    {"frames", "yes 1 | head -n 262145 | tr '\\n' ' ' | sed 's/^/E: t=1\\t/'; echo; yes '#'",
     "stdin:1: the stack has more than the limit of 262144"},
    {"decompressed size", "{ echo 'T: 1'; yes \"#$(printf %09999d 0)\"; } | zstd -1",
     "expands to more than 1000 times its compressed size"},
    {"threads", NUMBERED("T: %.0f"), "stdin:1000001: more than 1000000 threads"},
    {"processes", NUMBERED("#: process pid=%.0f machine=x86_64 name=a"),
     "stdin:1000001: more than 1000000 processes"},
    {"threads of a strace log", NUMBERED("%.0f getpid() = 1"), "more than 1000000 "},
    {"recordings", "yes '#: header version=1'", "stdin:1000001: more than 1000000 recordings"},
    {"mappings", NUMBERED("%.0f") " | sed 's/.*/M: &0-&1 rw-p 0 0:0 0/'",
     "stdin:1000001: more than 1000000 mappings"},
    {"names of generated code", NUMBERED("#: code_name pid=1 start=%.0f0 size=1 name=a"),
     "stdin:4000001: more than 4000000 names"},
    {"inlined frames", "yes '#: symbol module=a inlined=1'",
     "stdin:1001: more than 1000 inlined frames"},
    {"weight of a sample", "yes 'E: t=1;p=1;n=1000000001\t1'", "limit of 1000000000"},
    {"samples", "yes 'E: t=1;p=1;n=1000000000\t1'",
     "stdin:1000001: more than 1000000000000000 samples"},
    {"time that samples stand for",
     "echo '#: header version=1 interval=100'; yes 'E: t=1;p=1;n=1000000000\t1'",
     "stdin:2: the samples stand for more than"},
    {"time", "yes '#: syscall t=-9200000000 pid=1 tid=1 name=a'", "stdin:1: a time before 1970"},
};

static void is_refused(void **state)
{
    const struct excess *excess = *state;
    struct run run = run_shell("{ %s; } | (%s; psample-report -)", excess->producer, MEMORY_CAP);
    assert_contains(run.err, excess->message);
    assert_int_equal(run.status, 1);
}

int main(void)
{
    enum { COUNT = sizeof excesses / sizeof *excesses };
    struct CMUnitTest tests[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        tests[i] = (struct CMUnitTest)TEST_CASE(excesses[i].name, is_refused, &excesses[i]);
    return RUN_TESTS(tests);
}
