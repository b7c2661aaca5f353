#include "report/analysis/shortfalls.h"
#include "report/analysis/syscall_stats.h"
#include "report/view/trace_print.h"

enum { THREADS_ON_TERMINAL = 5, ROWS_ON_TERMINAL = 5, ERRORS_SHOWN = 10 };

struct syscalls_state {
    struct syscall_stats stats;
    uint32_t recording; /* whose threads the stats hold */
    bool threads_begun; /* those of each recording are written when it ends, and then forgotten */
    struct json json;
};

static void print_rows(const struct view_context *context, const struct syscall_total *rows,
                       size_t count)
{
    FILE *out = context->out;
    fprintf(out, "%s%11s %9s %9s %9s %9s %9s  syscall%s\n", view_style(context, STYLE_DIM), "count",
            "errors", "total", "median", "p99", "max", view_style(context, STYLE_PLAIN));
    for (size_t i = 0; i < count; i++) {
        const struct syscall_total *row = &rows[i];
        fprintf(out, "%11s %9s", format_count(row->count).text, format_count(row->errors).text);
        print_time_cell(out, row->times.count, row->times.total);
        print_time_cell(out, row->times.count, row->times.median);
        print_time_cell(out, row->times.count, row->times.p99);
        print_time_cell(out, row->times.count, row->times.maximum);
        fputs("  ", out);
        print_text(out, row->name);
        if (row->unfinished)
            fprintf(out, " (%s unfinished)", format_count(row->unfinished).text);
        fputc('\n', out);
    }
}

static void print_threads(const struct view_context *context, const struct syscalls_state *state)
{
    FILE *out = context->out;
    const struct profile *profile = context->profile;
    size_t count = state->stats.threads.count;
    bool brief = context->width && count > THREADS_ON_TERMINAL;
    for (size_t i = 0; i < (brief ? THREADS_ON_TERMINAL : count); i++) {
        const struct syscall_thread *thread = &state->stats.threads.items[i];
        fprintf(out, "\n%sThread ", view_style(context, STYLE_BOLD));
        print_lifetime(out, thread->lifetime);
        fprintf(out, "%s of process %d", view_style(context, STYLE_PLAIN), thread->lifetime->pid);
        if (profile->recordings.count > 1) {
            fputs(" in ", out);
            print_text(out, trace_name(&profile->recordings.items[state->recording]));
        }
        fprintf(out, ": %s syscall%s\n", format_count(thread->count).text, plural(thread->count));
        print_rows(context, thread->rows,
                   brief && thread->row_count > ROWS_ON_TERMINAL ? ROWS_ON_TERMINAL
                                                                 : thread->row_count);
    }
    if (brief)
        fprintf(out, "\nThese are the top rows of %s threads. --tid N or a pipe shows all.\n",
                format_count(count).text);
}

static void print_errors(const struct view_context *context, const struct syscall_stats *stats)
{
    if (stats->errors.count)
        print_heading(context, "Commonest errors");
    for (size_t i = 0; i < stats->errors.count && i < ERRORS_SHOWN; i++) {
        const struct syscall_error_count *error = &stats->errors.items[i];
        fprintf(context->out, "%10s  ", format_count(error->count).text);
        print_text(context->out, error->error);
        fputs(" from ", context->out);
        print_text(context->out, error->syscall);
        fputc('\n', context->out);
    }
}

static bool makes_counts_low(const struct shortfall *shortfall)
{
    static const char *const topics[] = {NOTE_FILTERED, NOTE_LOST_CALLS, NOTE_LOST_RECORDS,
                                         NOTE_SKIPPED_EVENTS};
    for (size_t i = 0; i < COUNT_OF(topics); i++) {
        if (strcmp(shortfall->topic, topics[i]) == 0)
            return true;
    }
    return false;
}

/* The table is often kept, and stderr seldom. Returns whether there are any. */
static bool print_omissions(const struct view_context *context)
{
    bool has_any = false;
    CLEANUP(shortfalls_deinit) shortfall_list shortfalls = {0};
    shortfalls_find(&shortfalls, context->profile);
    ARRAY_FOR_EACH(shortfall, &shortfalls) {
        if (!makes_counts_low(shortfall))
            continue;
        print_text(context->out, shortfall->text);
        fputc('\n', context->out);
        has_any = true;
    }
    return has_any;
}

static void json_omissions(struct json *json, const struct profile *profile)
{
    CLEANUP(shortfalls_deinit) shortfall_list shortfalls = {0};
    shortfalls_find(&shortfalls, profile);
    bool has_any = false;
    ARRAY_FOR_EACH(shortfall, &shortfalls) {
        if (!makes_counts_low(shortfall))
            continue;
        if (!has_any)
            json_begin_array(json, "omissions");
        has_any = true;
        json_begin_object(json, NULL);
        json_string(json, "topic", shortfall->topic);
        json_unsigned(json, "count", shortfall->count);
        json_string(json, "text", shortfall->text);
        json_end_object(json);
    }
    if (has_any)
        json_end_array(json);
}

static void print_overall(const struct view_context *context, const struct syscall_stats *stats)
{
    FILE *out = context->out;
    bool is_partial = print_omissions(context);
    if (!stats->count) {
        fputs(is_partial ? "No syscall was kept.\n"
                         : "No syscalls. Record them with psample --syscalls, strace or LTTng.\n",
              out);
        return;
    }
    fprintf(out, "%s%s syscall%s in all threads%s\n", view_style(context, STYLE_BOLD),
            format_count(stats->count).text, plural(stats->count),
            view_style(context, STYLE_PLAIN));
    print_rows(context, stats->overall.items, stats->overall.count);
    if (stats->untimed)
        fprintf(out, "Calls with no duration (strace needs -T), left out of the times: %s\n",
                format_count(stats->untimed).text);
    if (stats->lone_returns)
        fprintf(out, "Returns with no entry, such as a new thread's from clone, not counted: %s\n",
                format_count(stats->lone_returns).text);
    print_errors(context, stats);
    print_slowest(context, &stats->slowest);
}

static void json_rows(struct json *json, const struct syscall_total *rows, size_t count)
{
    json_begin_array(json, "syscalls");
    for (size_t i = 0; i < count; i++) {
        const struct syscall_total *row = &rows[i];
        json_newline(json);
        json_begin_object(json, NULL);
        json_string(json, "name", row->name);
        json_unsigned(json, "count", row->count);
        json_unsigned(json, "errors", row->errors);
        json_unsigned(json, "unfinished", row->unfinished);
        json_duration(json, "total_us", row->times.count, row->times.total);
        json_duration(json, "median_us", row->times.count, row->times.median);
        json_duration(json, "p99_us", row->times.count, row->times.p99);
        json_duration(json, "max_us", row->times.count, row->times.maximum);
        json_end_object(json);
    }
    json_end_array(json);
}

static void json_threads(const struct view_context *context, struct syscalls_state *state)
{
    struct json *json = &state->json;
    if (!state->threads_begun) {
        json->out = context->out;
        json_begin_object(json, NULL);
        json_begin_array(json, "threads");
    }
    ARRAY_FOR_EACH(thread, &state->stats.threads) {
        json_newline(json);
        json_begin_object(json, NULL);
        json_string(json, "trace",
                    trace_name(&context->profile->recordings.items[state->recording]));
        json_lifetime(json, thread->lifetime);
        json_unsigned(json, "count", thread->count);
        json_rows(json, thread->rows, thread->row_count);
        json_end_object(json);
    }
}

static void json_overall(struct json *json, const struct profile *profile,
                         const struct syscall_stats *stats)
{
    json_end_array(json);
    json_newline(json);
    json_unsigned(json, "count", stats->count);
    json_omissions(json, profile);
    json_unsigned(json, "untimed", stats->untimed);
    json_unsigned(json, "lone_returns", stats->lone_returns);
    json_rows(json, stats->overall.items, stats->overall.count);
    json_begin_array(json, "errors");
    ARRAY_FOR_EACH(error, &stats->errors) {
        json_newline(json);
        json_begin_object(json, NULL);
        json_string(json, "syscall", error->syscall);
        json_string(json, "error", error->error);
        json_unsigned(json, "count", error->count);
        json_end_object(json);
    }
    json_end_array(json);
    json_slowest(json, profile, &stats->slowest);
    json_end_object(json);
}

static void write_threads(const struct view_context *context, struct syscalls_state *state)
{
    if (context->settings->json)
        json_threads(context, state);
    else
        print_threads(context, state);
    state->threads_begun = true;
    syscall_stats_forget_threads(&state->stats);
}

static struct error *take_record(struct view_context *context, const struct record *record,
                                 const struct record_place *place)
{
    struct syscalls_state *state = context->state;
    if (place->recording != state->recording && state->stats.rows.count) {
        syscall_stats_close_threads(&state->stats);
        write_threads(context, state);
    }
    state->recording = place->recording;
    lifetimes_observe(&state->stats.lifetimes, context->profile, record, place->thread);
    if (record->kind == RECORD_SYSCALL)
        syscall_stats_add(&state->stats, context->profile, &record->syscall, place->thread,
                          place->stack);
    return NULL;
}

static struct error *render(struct view_context *context)
{
    struct syscalls_state *state = context->state;
    syscall_stats_close_threads(&state->stats);
    syscall_stats_finish(&state->stats);
    if (context->settings->json) {
        write_threads(context, state);
        json_overall(&state->json, context->profile, &state->stats);
    } else if (state->threads_begun) {
        write_threads(context, state);
        fputc('\n', context->out);
        print_overall(context, &state->stats);
    } else {
        print_overall(context, &state->stats);
        write_threads(context, state);
    }
    return NULL;
}

static void deinit(void *state)
{
    syscall_stats_deinit(&((struct syscalls_state *)state)->stats);
}

const struct view syscalls_view = {
    .name = "syscalls",
    .help = "count, errors and latency of each syscall, and the slowest calls",
    .flags = VIEW_JSON | VIEW_FORGETS_THREADS,
    .state_size = sizeof(struct syscalls_state),
    .record = take_record,
    .render = render,
    .deinit = deinit,
};
