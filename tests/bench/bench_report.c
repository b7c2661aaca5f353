/* Folding a million samples, beside awk counting the same lines. */
#include "base/random.h"
#include "format/writer.h"
#include "tests/support/bench.h"
#include "tests/support/target.h"

enum { REPEATS = 5, THREADS = 16, DEEPEST = 30, CALL_SITES = 2000 };

/* mawk is several times faster than gawk, and so the harder peer. */
#define AWK "LC_ALL=C mawk -F'\\t' '{n[$2]++}'"

struct shape {
    const char *name;
    bool classic;
    unsigned stacks;
};

/* Stacks that share their outer frames, as real ones do. */
static size_t make_stack(uint64_t id, uint64_t base, struct stack_frame *frames)
{
    uint64_t seed = id;
    size_t depth = DEEPEST / 2 + random_below(&seed, DEEPEST / 2);
    for (size_t i = 0; i < depth; i++) {
        uint64_t site_seed = (id >> 2 * (i < 10 ? i : 10)) * DEEPEST + depth - i;
        frames[i] = (struct stack_frame){base + 16 * random_below(&site_seed, CALL_SITES), 0};
    }
    return depth;
}

static void write_recording(const char *path, const struct shape *shape, unsigned samples)
{
    const uint64_t base = shape->classic ? 0x8048000 : 0x7f3a12400000;
    FILE *file = fopen(path, "w");
    require(file);
    fprintf(file, "T: 100\nM: %jx-%jx r-xp 00000000 08:01 42 /gone/server\n", base,
            base + 0x100000);
    struct buffer text = {0};
    uint64_t seed = 1;
    for (unsigned i = 0; i < samples; i++) {
        struct stack_frame frames[DEEPEST];
        struct record record = {
            RECORD_SAMPLE,
            .sample = {
                .time = 1700000000 * NS_PER_SECOND + i * NS_PER_MS,
                .tid = (pid_t)(100 + i % THREADS),
                .state = shape->classic ? 0 : 'R',
                .syscall = NO_SYSCALL,
                .count = 1,
                .machine = shape->classic ? MACHINE_I386 : MACHINE_X86_64,
                .stack = {frames, make_stack(random_below(&seed, shape->stacks), base, frames),
                          STACK_WHOLE},
            }};
        const struct machine_info *machine = machine_info(record.sample.machine);
        for (unsigned number = 0; number < (shape->classic ? 1 : machine->register_count); number++)
            registers_set(&record.sample.registers, number,
                          random_next(&seed) >> (number % 3 ? 17 : 50) &
                              (shape->classic ? UINT32_MAX : UINT64_MAX));
        text.length = 0;
        record_write(&record, &text);
        fwrite(text.data, 1, text.length, file);
    }
    buffer_deinit(&text);
    require(fclose(file) == 0);
}

#define FOLD "psample-report --format folded "

static void a_million_samples(void **state)
{
    const struct shape *shape = *state;
    write_recording("run.smp", shape, 1000000);
    struct run runs[2];
    bench_in_turn(REPEATS, 2, (const char *[]){FOLD "run.smp", AWK " run.smp"}, runs);
    struct run ours = runs[0], awk = runs[1];
    assert_int_equal(folded_count(ours.out, ""), 1000000);
    bench_figure(test_format("folded, a million samples, %s", shape->name), seconds(ours.elapsed),
                 "s");
    bench_figure("mawk", seconds(awk.elapsed), "s");
    bench_at_most("folded against mawk", seconds(ours.elapsed) / seconds(awk.elapsed), 2,
                  "x the time");
    bench_figure("peak memory", (double)ours.peak_memory / 1e6, "MB");
}

static void ten_times_the_samples(void **state)
{
    write_recording("small.smp", *state, 500000);
    struct run runs[2];
    bench_in_turn(REPEATS, 2,
                  (const char *[]){FOLD "small.smp", FOLD "$(yes small.smp | head -n 10)"}, runs);
    struct run small = runs[0], large = runs[1];
    assert_int_equal(folded_count(large.out, ""), 5000000);
    bench_at_most("ten recordings against one", seconds(large.elapsed) / seconds(small.elapsed), 12,
                  "x the time");
    bench_figure("peak memory, ten recordings", (double)large.peak_memory / 1e6, "MB");
}

static void held_samples_cost_nothing(UNUSED void **state)
{
    run_ok("{ echo '#: header version=1 event=wall interval=0.01'; echo '#: round t=1';"
           " seq -f 'E: t=1;p=%%.0f;s=S;h=1\t1000' 10000; seq -f '#: round t=%%.0f' 2 100000; } "
           ">idle.smp");
    struct run run = bench_median(REPEATS, FOLD "idle.smp");
    assert_int_equal(folded_count(run.out, ""), 1000000000);
    bench_figure("folded, 10,000 idle threads for 100,000 rounds", seconds(run.elapsed), "s");
}

int main(void)
{
    static const struct shape classic = {"classic, 2,000 stacks", true, 2000},
                              registers = {"all registers, 2,000 stacks", false, 2000},
                              varied = {"classic, 50,000 stacks", true, 50000};
    const struct CMUnitTest tests[] = {
        TEST_CASE("classic", a_million_samples, &classic),
        TEST_CASE("all registers", a_million_samples, &registers),
        TEST_CASE("many stacks", a_million_samples, &varied),
        TEST_CASE("ten times the samples", ten_times_the_samples, &classic),
        TEST(held_samples_cost_nothing),
    };
    return RUN_TESTS(tests);
}
