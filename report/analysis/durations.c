#include "report/analysis/durations.h"

enum { SMALLEST_BATCH = 64 };

void durations_deinit(struct durations *durations)
{
    ARRAY_DEINIT(&durations->runs);
}

static int compare_runs(const void *left, const void *right)
{
    return COMPARE(((const struct duration_run *)left)->duration,
                   ((const struct duration_run *)right)->duration);
}

static void compact(struct durations *durations)
{
    if (durations->sorted == durations->runs.count)
        return;
    ARRAY_SORT(&durations->runs, compare_runs);
    struct duration_run *last = durations->runs.items;
    for (size_t i = 1; i < durations->runs.count; i++) {
        if (durations->runs.items[i].duration == last->duration)
            last->count += durations->runs.items[i].count;
        else
            *++last = durations->runs.items[i];
    }
    durations->sorted = durations->runs.count = (size_t)(last - durations->runs.items) + 1;
}

void durations_add(struct durations *durations, int64_t duration, uint64_t count)
{
    int64_t amount;
    if (__builtin_mul_overflow(duration, count, &amount))
        amount = INT64_MAX;
    durations->total = time_sum(durations->total, amount);
    durations->count += count;
    struct duration_run run = {duration, count};
    struct duration_run *same =
        durations->sorted
            ? bsearch(&run, durations->runs.items, durations->sorted, sizeof run, compare_runs)
            : NULL;
    if (same) {
        same->count += count;
        return;
    }
    ARRAY_PUSH(&durations->runs, run);
    if (durations->runs.count >= 2 * durations->sorted + SMALLEST_BATCH)
        compact(durations);
}

void durations_merge(struct durations *into, const struct durations *from)
{
    ARRAY_FOR_EACH(run, &from->runs)
        durations_add(into, run->duration, run->count);
}

static int64_t percentile(const struct durations *durations, uint64_t percent)
{
    uint64_t rank = (durations->count * percent + 99) / 100;
    const struct duration_run *run = durations->runs.items;
    for (; rank > run->count; run++)
        rank -= run->count;
    return run->duration;
}

struct duration_summary durations_summarize(struct durations *durations)
{
    if (!durations->count)
        return (struct duration_summary){0};
    compact(durations);
    return (struct duration_summary){durations->count,          durations->total,
                                     percentile(durations, 0),  percentile(durations, 50),
                                     percentile(durations, 99), percentile(durations, 100)};
}
