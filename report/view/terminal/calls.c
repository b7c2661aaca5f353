#include "report/analysis/call_stats.h"
#include "report/view/trace_print.h"

enum { BAR_WIDTH = 40, HISTOGRAMS_ON_TERMINAL = 5 };

/* The buckets from the first to the last that is not empty. */
struct histogram {
    uint64_t counts[HISTOGRAM_BUCKETS], largest;
    unsigned first, end;
};

static struct histogram histogram_of(const struct function_row *row)
{
    struct histogram histogram = {0};
    function_row_histogram(row, histogram.counts);
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (!histogram.counts[i])
            continue;
        histogram.first = histogram.end ? histogram.first : i;
        histogram.end = i + 1;
        if (histogram.counts[i] > histogram.largest)
            histogram.largest = histogram.counts[i];
    }
    return histogram;
}

/* The costliest, if the recordings differ. NULL when none was measured. */
static const struct probe_cost_record *probe_cost(const struct profile *profile)
{
    const struct probe_cost_record *costliest = NULL;
    ARRAY_FOR_EACH(recording, &profile->recordings)
        if (recording->probe_cost.engine &&
            (!costliest || recording->probe_cost.cost > costliest->cost))
            costliest = &recording->probe_cost;
    return costliest;
}

static void print_row(FILE *out, const struct function_row *row)
{
    fprintf(out, "%11s", format_count(row->count).text);
    print_time_cell(out, true, row->total);
    print_time_cell(out, true, row->self);
    print_time_cell(out, row->times.count, row->times.minimum);
    print_time_cell(out, row->times.count, row->times.median);
    print_time_cell(out, row->times.count, row->times.p99);
    print_time_cell(out, row->times.count, row->times.maximum);
    fputs("  ", out);
    print_text(out, row->name);
    if (row->unwound)
        fprintf(out, " (%s unwound)", format_count(row->unwound).text);
    if (row->unfinished)
        fprintf(out, " (%s unfinished)", format_count(row->unfinished).text);
    fputc('\n', out);
}

static void print_histogram(const struct view_context *context, const struct function_row *row)
{
    FILE *out = context->out;
    struct histogram histogram = histogram_of(row);
    if (!histogram.largest)
        return;
    fprintf(out, "\n%sLatency of ", view_style(context, STYLE_BOLD));
    print_text(out, row->name);
    fprintf(out, "%s\n", view_style(context, STYLE_PLAIN));
    for (unsigned i = histogram.first; i < histogram.end; i++) {
        fprintf(out, "%10s to %-8s %11s", format_duration(histogram_bound(i)).text,
                format_duration(histogram_bound(i + 1)).text,
                format_count(histogram.counts[i]).text);
        uint64_t length =
            (histogram.counts[i] * BAR_WIDTH + histogram.largest - 1) / histogram.largest;
        for (fputs(length ? "  " : "", out); length; length--)
            fputc('#', out);
        fputc('\n', out);
    }
}

static void print_calls(const struct view_context *context, const struct call_stats *stats)
{
    FILE *out = context->out;
    if (!stats->count) {
        fputs("No function calls. Record them with psample --func PATTERN.\n", out);
        return;
    }
    fprintf(out, "%s%s call%s of %s function%s%s\n", view_style(context, STYLE_BOLD),
            format_count(stats->count).text, plural(stats->count),
            format_count(stats->rows.count).text, plural(stats->rows.count),
            view_style(context, STYLE_PLAIN));
    const struct probe_cost_record *probe = probe_cost(context->profile);
    if (probe) {
        fprintf(out, "Probe cost: about %s a call (engine ", format_duration(probe->cost).text);
        print_text(out, probe->engine);
        fputs("), which is not subtracted from the times\n", out);
    }
    fprintf(out, "%s%11s %9s %9s %9s %9s %9s %9s  function%s\n", view_style(context, STYLE_DIM),
            "count", "total", "self", "min", "median", "p99", "max",
            view_style(context, STYLE_PLAIN));
    ARRAY_FOR_EACH(row, &stats->rows)
        print_row(out, row);
    bool brief = context->width && stats->rows.count > HISTOGRAMS_ON_TERMINAL;
    for (size_t i = 0; i < (brief ? HISTOGRAMS_ON_TERMINAL : stats->rows.count); i++)
        print_histogram(context, &stats->rows.items[i]);
    if (brief)
        fputs("\nA pipe shows the other histograms too.\n", out);
    print_slowest(context, &stats->slowest);
}

static void json_row(struct json *json, const struct function_row *row)
{
    json_newline(json);
    json_begin_object(json, NULL);
    json_string(json, "name", row->name);
    json_unsigned(json, "count", row->count);
    json_unsigned(json, "unwound", row->unwound);
    json_unsigned(json, "unfinished", row->unfinished);
    json_duration(json, "total_us", true, row->total);
    json_duration(json, "self_us", true, row->self);
    json_duration(json, "min_us", row->times.count, row->times.minimum);
    json_duration(json, "median_us", row->times.count, row->times.median);
    json_duration(json, "p99_us", row->times.count, row->times.p99);
    json_duration(json, "max_us", row->times.count, row->times.maximum);
    json_begin_array(json, "histogram");
    struct histogram histogram = histogram_of(row);
    for (unsigned i = histogram.first; i < histogram.end; i++) {
        json_begin_object(json, NULL);
        json_duration(json, "from_us", true, histogram_bound(i));
        json_duration(json, "to_us", true, histogram_bound(i + 1));
        json_unsigned(json, "count", histogram.counts[i]);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void json_calls(const struct view_context *context, const struct call_stats *stats)
{
    struct json json = {.out = context->out};
    const struct probe_cost_record *probe = probe_cost(context->profile);
    json_begin_object(&json, NULL);
    json_unsigned(&json, "count", stats->count);
    json_string(&json, "engine", probe ? probe->engine : NULL);
    json_duration(&json, "probe_cost_us", probe, probe ? probe->cost : 0);
    json_begin_array(&json, "functions");
    ARRAY_FOR_EACH(row, &stats->rows)
        json_row(&json, row);
    json_end_array(&json);
    json_slowest(&json, context->profile, &stats->slowest);
    json_end_object(&json);
}

static struct error *take_record(struct view_context *context, const struct record *record,
                                 const struct record_place *place)
{
    struct call_stats *stats = context->state;
    if (record->kind == RECORD_HEADER)
        call_stats_forget_threads(stats);
    lifetimes_observe(&stats->lifetimes, context->profile, record, place->thread);
    if (record->kind == RECORD_CALL)
        call_stats_add(stats, context->profile, &record->call, place->thread);
    return NULL;
}

static struct error *render(struct view_context *context)
{
    call_stats_finish(context->state);
    (context->settings->json ? json_calls : print_calls)(context, context->state);
    return NULL;
}

static void deinit(void *state)
{
    call_stats_deinit(state);
}

const struct view calls_view = {
    .name = "calls",
    .help = "count and latency of each function traced with --func",
    .flags = VIEW_JSON | VIEW_FORGETS_THREADS,
    .state_size = sizeof(struct call_stats),
    .record = take_record,
    .render = render,
    .deinit = deinit,
};
