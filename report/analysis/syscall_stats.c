#include "report/analysis/syscall_stats.h"

void syscall_stats_forget_threads(struct syscall_stats *stats)
{
    ARRAY_FOR_EACH(row, &stats->rows)
        durations_deinit(&row->durations);
    ARRAY_DEINIT(&stats->rows);
    ARRAY_DEINIT(&stats->threads);
    lifetimes_deinit(&stats->lifetimes);
    interner_deinit(&stats->row_keys);
    stats->row_keys = (struct interner){0};
}

void syscall_stats_deinit(struct syscall_stats *stats)
{
    syscall_stats_forget_threads(stats);
    ARRAY_FOR_EACH(row, &stats->overall)
        durations_deinit(&row->durations);
    ARRAY_DEINIT(&stats->overall);
    ARRAY_DEINIT(&stats->errors);
    interner_deinit(&stats->names);
    interner_deinit(&stats->error_keys);
    slowest_deinit(&stats->slowest);
}

/* The overall rows are indexed like the names. */
static struct syscall_total *overall_row(struct syscall_stats *stats, const char *name)
{
    bool added;
    uint32_t index = intern(&stats->names, name, strlen(name), &added);
    if (added)
        ARRAY_PUSH(&stats->overall,
                   (struct syscall_total){.name = stats->names.entries.items[index].bytes});
    return &stats->overall.items[index];
}

static struct syscall_total *thread_row(struct syscall_stats *stats, uint32_t thread,
                                        const char *name)
{
    const struct syscall_total *overall = overall_row(stats, name);
    uint32_t key[] = {thread, (uint32_t)(overall - stats->overall.items)};
    bool added;
    uint32_t index = intern(&stats->row_keys, key, sizeof key, &added);
    if (added)
        ARRAY_PUSH(&stats->rows, (struct syscall_total){.name = overall->name, .thread = thread});
    return &stats->rows.items[index];
}

static void count_error(struct syscall_stats *stats, const char *syscall, const char *error)
{
    CLEANUP(buffer_deinit) struct buffer key = {0};
    buffer_append(&key, &syscall, sizeof syscall);
    buffer_append_string(&key, error);
    bool added;
    uint32_t index = intern(&stats->error_keys, key.data, key.length, &added);
    const char *stored = stats->error_keys.entries.items[index].bytes;
    if (added)
        ARRAY_PUSH(&stats->errors,
                   (struct syscall_error_count){syscall, stored + sizeof syscall, 0});
    stats->errors.items[index].count++;
}

void syscall_stats_add(struct syscall_stats *stats, const struct profile *profile,
                       const struct syscall_record *syscall, uint32_t thread, uint32_t stack)
{
    if (syscall_is_lone_return(syscall)) {
        stats->lone_returns++;
        return;
    }
    uint32_t lifetime = lifetimes_use(&stats->lifetimes, profile, thread);
    struct syscall_total *row = thread_row(stats, lifetime, syscall->name);
    stats->count++;
    row->count++;
    if (syscall->error) {
        row->errors++;
        count_error(stats, row->name, syscall->error);
    }
    if (syscall->unfinished)
        row->unfinished++;
    else if (syscall->duration < 0)
        stats->untimed++;
    else
        durations_add(&row->durations, syscall->duration, 1);
    if (syscall->duration <= 0)
        return;
    struct slow_call slow = {.time = syscall->time,
                             .duration = syscall->duration,
                             .recording = profile_process_of(profile, thread)->recording,
                             .stack = stack,
                             .thread = stats->lifetimes.all.items[lifetime],
                             .name = syscall->name,
                             .arguments = syscall->arguments ? syscall->arguments : "",
                             .result = syscall->result ? syscall->result : "?",
                             .mark = syscall->unfinished  ? "unfinished"
                                     : syscall->under_way ? "under way"
                                                          : NULL};
    slowest_offer(&stats->slowest, &slow);
}

static int compare_rows(const void *left_pointer, const void *right_pointer)
{
    const struct syscall_total *left = left_pointer, *right = right_pointer;
    if (left->thread != right->thread)
        return COMPARE(left->thread, right->thread);
    if (left->times.total != right->times.total)
        return COMPARE(right->times.total, left->times.total);
    return left->count != right->count ? COMPARE(right->count, left->count)
                                       : strcmp(left->name, right->name);
}

static int compare_threads(const void *left_pointer, const void *right_pointer)
{
    const struct syscall_thread *left = left_pointer, *right = right_pointer;
    if (left->total != right->total)
        return COMPARE(right->total, left->total);
    return left->count != right->count ? COMPARE(right->count, left->count)
                                       : COMPARE(left->lifetime, right->lifetime);
}

void syscall_stats_close_threads(struct syscall_stats *stats)
{
    ARRAY_FOR_EACH(row, &stats->rows) {
        row->times = durations_summarize(&row->durations);
        struct syscall_total *overall = overall_row(stats, row->name);
        overall->count += row->count;
        overall->errors += row->errors;
        overall->unfinished += row->unfinished;
        durations_merge(&overall->durations, &row->durations);
        durations_deinit(&row->durations);
    }
    ARRAY_SORT(&stats->rows, compare_rows);
    ARRAY_FOR_EACH(row, &stats->rows) {
        if (row == stats->rows.items || row->thread != row[-1].thread)
            ARRAY_PUSH(&stats->threads,
                       (struct syscall_thread){.lifetime = &stats->lifetimes.all.items[row->thread],
                                               .rows = row});
        struct syscall_thread *thread = &stats->threads.items[stats->threads.count - 1];
        thread->row_count++;
        thread->count += row->count;
        thread->total = time_sum(thread->total, row->times.total);
    }
    ARRAY_SORT(&stats->threads, compare_threads);
}

static int compare_errors(const void *left_pointer, const void *right_pointer)
{
    const struct syscall_error_count *left = left_pointer, *right = right_pointer;
    if (left->count != right->count)
        return COMPARE(right->count, left->count);
    int order = strcmp(left->syscall, right->syscall);
    return order ? order : strcmp(left->error, right->error);
}

void syscall_stats_finish(struct syscall_stats *stats)
{
    ARRAY_FOR_EACH(row, &stats->overall)
        row->times = durations_summarize(&row->durations);
    ARRAY_SORT(&stats->overall, compare_rows);
    ARRAY_SORT(&stats->errors, compare_errors);
}
