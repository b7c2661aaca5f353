#include "report/analysis/call_stats.h"

void call_stats_forget_threads(struct call_stats *stats)
{
    ARRAY_FOR_EACH(thread, &stats->threads) {
        ARRAY_FOR_EACH(level, &thread->levels)
            ARRAY_DEINIT(&level->times);
        ARRAY_DEINIT(&thread->levels);
    }
    ARRAY_DEINIT(&stats->threads);
    lifetimes_deinit(&stats->lifetimes);
}

void call_stats_deinit(struct call_stats *stats)
{
    call_stats_forget_threads(stats);
    ARRAY_FOR_EACH(row, &stats->rows)
        durations_deinit(&row->durations);
    ARRAY_DEINIT(&stats->rows);
    interner_deinit(&stats->names);
    slowest_deinit(&stats->slowest);
}

static struct inner_time *time_at_level(struct call_level *level, uint32_t function)
{
    size_t low = 0, high = level->times.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (level->times.items[middle].function < function)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == level->times.count || level->times.items[low].function != function) {
        ARRAY_PUSH(&level->times, (struct inner_time){0});
        struct inner_time *place = &level->times.items[low];
        memmove(place + 1, place, (level->times.count - 1 - low) * sizeof *place);
        *place = (struct inner_time){.function = function};
    }
    return &level->times.items[low];
}

/* Leaves the sum in `into`, and frees the other. The smaller is the one that is walked. */
static void merge_levels(struct call_level *into, struct call_level from)
{
    if (from.times.count > into->times.count) {
        struct call_level smaller = *into;
        into->times = from.times;
        from = smaller;
    }
    ARRAY_FOR_EACH(inner, &from.times) {
        struct inner_time *sum = time_at_level(into, inner->function);
        sum->time = time_sum(sum->time, inner->time);
    }
    ARRAY_DEINIT(&from.times);
}

/* Returns the time of the same function's calls inside this one, which is counted already. */
static int64_t close_level(struct call_levels *thread, const struct call_record *call,
                           uint32_t function, int64_t duration)
{
    struct call_level own = {.depth = call->depth};
    while (thread->levels.count &&
           thread->levels.items[thread->levels.count - 1].depth > call->depth)
        merge_levels(&own, thread->levels.items[--thread->levels.count]);
    struct inner_time *same = time_at_level(&own, function);
    int64_t counted = same->time < duration ? same->time : duration;
    same->time = duration;
    if (thread->levels.count && thread->levels.items[thread->levels.count - 1].depth == call->depth)
        merge_levels(&thread->levels.items[thread->levels.count - 1], own);
    else
        ARRAY_PUSH(&thread->levels, own);
    return counted;
}

void call_stats_add(struct call_stats *stats, const struct profile *profile,
                    const struct call_record *call, uint32_t thread)
{
    bool added;
    uint32_t function = intern(&stats->names, call->function, strlen(call->function), &added);
    if (added)
        ARRAY_PUSH(&stats->rows,
                   (struct function_row){.name = stats->names.entries.items[function].bytes});
    uint32_t lifetime = lifetimes_use(&stats->lifetimes, profile, thread);
    ARRAY_EXTEND_TO(&stats->threads, stats->lifetimes.all.count);
    int64_t duration = call->duration > 0 ? call->duration : 0;
    int64_t counted = close_level(&stats->threads.items[lifetime], call, function, duration);
    struct function_row *row = &stats->rows.items[function];
    stats->count++;
    row->count++;
    row->unwound += call->end == CALL_UNWOUND;
    row->unfinished += call->end == CALL_UNFINISHED;
    row->total = time_sum(row->total, duration - counted);
    row->self = time_sum(row->self, call->self > 0 ? call->self : 0);
    if (call->end != CALL_UNFINISHED)
        durations_add(&row->durations, duration, 1);
    struct slow_call slow = {.time = call->time,
                             .duration = duration,
                             .recording = profile_process_of(profile, thread)->recording,
                             .stack = PROFILE_NONE,
                             .thread = stats->lifetimes.all.items[lifetime],
                             .name = call->function,
                             .mark = call->end == CALL_UNWOUND      ? "unwound"
                                     : call->end == CALL_UNFINISHED ? "unfinished"
                                                                    : NULL};
    slowest_offer(&stats->slowest, &slow);
}

static int compare_rows(const void *left_pointer, const void *right_pointer)
{
    const struct function_row *left = left_pointer, *right = right_pointer;
    return left->total != right->total ? COMPARE(right->total, left->total)
                                       : strcmp(left->name, right->name);
}

void call_stats_finish(struct call_stats *stats)
{
    ARRAY_FOR_EACH(row, &stats->rows)
        row->times = durations_summarize(&row->durations);
    ARRAY_SORT(&stats->rows, compare_rows);
}

int64_t histogram_bound(unsigned bucket)
{
    static const int64_t steps[] = {1, 2, 5};
    if (bucket == 0)
        return 0;
    int64_t bound = steps[(bucket - 1) % COUNT_OF(steps)];
    for (size_t tens = (bucket - 1) / COUNT_OF(steps); tens; tens--)
        if (__builtin_mul_overflow(bound, 10, &bound))
            return INT64_MAX;
    return bound;
}

void function_row_histogram(const struct function_row *row, uint64_t buckets[HISTOGRAM_BUCKETS])
{
    memset(buckets, 0, HISTOGRAM_BUCKETS * sizeof *buckets);
    unsigned bucket = 0;
    int64_t next = histogram_bound(1);
    ARRAY_FOR_EACH(run, &row->durations.runs) {
        while (run->duration >= next && next < INT64_MAX)
            next = histogram_bound(++bucket + 1);
        buckets[bucket] += run->count;
    }
}
