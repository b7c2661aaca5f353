/* Random recordings: every view adds up to what a plain replay of the rounds gives. */
#include "base/buffer.h"
#include "base/random.h"
#include "tests/support/target.h"

#include <stdlib.h>

enum { SEEDS = 12, THREADS = 5, ROUNDS = 30, FUNCTIONS = 6, DEEPEST = 7 };

struct sample {
    bool present, held, running, has_focus;
};

struct filters {
    int from, to, tid;
    bool running_only, focus;
};

struct replay {
    uint64_t seed;
    struct filters filters;
    struct buffer text;
    struct sample samples[THREADS];
    uint64_t total;
};

static void write_sample(struct replay *replay, int round, int thread, uint64_t count)
{
    struct sample *sample = &replay->samples[thread];
    *sample = (struct sample){.present = true};
    sample->held = random_below(&replay->seed, 2);
    sample->running = random_below(&replay->seed, 2);
    uint64_t depth = random_below(&replay->seed, DEEPEST);
    bool whole = depth && random_below(&replay->seed, 4);
    buffer_printf(&replay->text, "E: t=%d.001;p=%d;%s;n=%ju%s\t", 1000 + round, 100 + thread,
                  sample->running ? "s=R" : "s=S;sc=0", count, sample->held ? ";h=1" : "");
    for (uint64_t i = 0; i < depth; i++) {
        /* Two past the last function: a file that is not here, and no mapping at all. */
        uint64_t function = random_below(&replay->seed, FUNCTIONS + 2);
        sample->has_focus |= function == 0;
        buffer_printf(&replay->text, "%jx ",
                      0x1010 + function * 0x100 + random_below(&replay->seed, 3));
    }
    buffer_append_string(&replay->text, whole ? "\n" : "*\n");
}

static bool passes(const struct replay *replay, int round, int thread)
{
    const struct filters *filters = &replay->filters;
    const struct sample *sample = &replay->samples[thread];
    return sample->present && round >= filters->from && round <= filters->to &&
           (!filters->tid || filters->tid == 100 + thread) &&
           (!filters->running_only || sample->running) && (!filters->focus || sample->has_focus);
}

static void write_round(struct replay *replay, int round)
{
    uint64_t count = random_below(&replay->seed, 4) ? 1 : 2 + random_below(&replay->seed, 5);
    buffer_printf(&replay->text, "#: round t=%d n=%ju\n", 1000 + round, count);
    for (int thread = 0; thread < THREADS; thread++) {
        struct sample *sample = &replay->samples[thread];
        sample->present &= sample->held;
        uint64_t choice = random_below(&replay->seed, 12);
        if (choice < 4) {
            write_sample(replay, round, thread, count);
        } else if (choice == 4) {
            buffer_printf(&replay->text, "#: wake tid=%d\n", 100 + thread);
            sample->present = false;
        } else if (choice == 5) {
            buffer_printf(&replay->text, "#: exit t=%d pid=100 tid=%d\n#: thread pid=100 tid=%d\n",
                          1000 + round, 100 + thread, 100 + thread);
            sample->present = false;
        }
        replay->total += passes(replay, round, thread) ? count : 0;
    }
}

static void write_recording(struct replay *replay)
{
    memset(replay->samples, 0, sizeof replay->samples);
    buffer_append_string(&replay->text, "#: header version=1 t=1000 event=wall interval=1\n"
                                        "#: process pid=100 machine=x86_64 name=random\n");
    buffer_printf(&replay->text, "#: mapping pid=100\nM: %x-%x r-xp 0 0:0 1 /gone/library\n",
                  0x1000 + FUNCTIONS * 0x100, 0x1100 + FUNCTIONS * 0x100);
    for (int i = 0; i < THREADS; i++)
        buffer_printf(&replay->text, "#: thread pid=100 tid=%d name=pool\n", 100 + i);
    for (int i = 0; i < FUNCTIONS; i++)
        buffer_printf(&replay->text, "#: code_name pid=100 start=%x size=100 name=f%d\n",
                      0x1000 + i * 0x100, i);
    for (int round = 0; round < ROUNDS; round++)
        write_round(replay, round);
}

static const char *choose_filters(struct replay *replay)
{
    struct filters *filters = &replay->filters;
    *filters = (struct filters){.to = ROUNDS};
    if (random_below(&replay->seed, 2)) {
        filters->from = (int)random_below(&replay->seed, ROUNDS / 3);
        filters->to = ROUNDS - (int)random_below(&replay->seed, ROUNDS / 3);
    }
    filters->tid = random_below(&replay->seed, 4) ? 0 : 101;
    filters->running_only = !random_below(&replay->seed, 4);
    filters->focus = !random_below(&replay->seed, 4);
    return test_format(
        "--from %d --to %d %s %s %s", filters->from, filters->to, filters->tid ? "--tid 101" : "",
        filters->running_only ? "--state running" : "", filters->focus ? "--focus ^f0$" : "");
}

/* The sum of the numbers after each marker; a list with commas counts in full. */
static uint64_t sum_after(const char *text, const char *marker)
{
    uint64_t sum = 0;
    for (char *next = strstr(text, marker); next; next = strstr(next, marker)) {
        next += strlen(marker) - 1;
        do {
            sum += strtoull(next + 1, &next, 10);
        } while (*next == ',');
    }
    return sum;
}

static uint64_t count_events(const char *events)
{
    /* A heading ends in xN where it counts for more than 1. */
    return count_occurrences(events, " thread ") - count_occurrences(events, " x") +
           sum_after(events, " x");
}

static void totals_agree_across_views(UNUSED void **state)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct replay replay = {.seed = seed};
        const char *filters = choose_filters(&replay);
        write_recording(&replay);
        write_recording(&replay);
        write_text("run.smp", test_own(buffer_take(&replay.text)));
        require(replay.total > 0 && replay.total < 1000);
#define VIEW(options) run_ok("psample-report %s --format %s run.smp", filters, options)
        const char *folded = VIEW("folded");
        const struct {
            const char *name;
            uint64_t total;
        } views[] = {
            {"folded", folded_count(folded, "")},
            {"summary", sum_after(VIEW("summary --json"), "\"self\": ")},
            {"events", count_events(VIEW("events"))},
            {"modules", sum_after(VIEW("modules --json"), "{\"samples\": ")},
            {"flamegraph", sum_after(VIEW("flamegraph"), "<title>all&#10;")},
            {"callgrind", sum_after(VIEW("callgrind"), "\nsummary: ")},
            {"speedscope", sum_after(VIEW("speedscope"), "\"weights\":[")},
            {"source", sum_after(VIEW("source"), "Total: ")},
        };
        for (size_t i = 0; i < sizeof views / sizeof views[0]; i++) {
            if (views[i].total != replay.total)
                test_fail("seed %ju, %s: %s has %ju samples, not %ju", seed, filters, views[i].name,
                          views[i].total, replay.total);
        }
        assert_matches(VIEW("tree"), test_format(" %ju  all$", replay.total));
        assert_string_equal(
            run_ok("psample-report --symbolize run.smp | psample-report %s --format folded -",
                   filters),
            folded);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(totals_agree_across_views)};
    return RUN_TESTS(tests);
}
