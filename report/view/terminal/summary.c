/* One screen: what was recorded, where the time went, what is missing, and where to look next. */
#include "base/clock.h"
#include "base/text.h"
#include "report/view/terminal/summary_json.h"
#include "report/view/terminal/summary_tables.h"
#include "report/view/view.h"

#include <ctype.h>

enum { SHORTFALL_ROWS = 4 };

/* Breaks at spaces. Lines after the first start at `indent`, as the first is taken to. */
static void print_wrapped(const struct view_context *context, const char *text, unsigned indent)
{
    CLEANUP_FREE char *safe = text_printable(text);
    size_t room = summary_width(context) - indent;
    const char *rest = safe;
    while (strlen(rest) > room) {
        const char *space = memrchr(rest, ' ', room + 1);
        space = space ? space : strchr(rest, ' ');
        if (!space)
            break;
        fprintf(context->out, "%.*s\n%*s", (int)(space - rest), rest, (int)indent, "");
        rest = space + 1;
    }
    fputs(rest, context->out);
}

static void print_line(const struct view_context *context, enum style style, struct buffer *line)
{
    fputs(view_style(context, style), context->out);
    print_wrapped(context, buffer_string(line), 0);
    fprintf(context->out, "%s\n", view_style(context, STYLE_PLAIN));
    line->length = 0;
}

static void append_counted(struct buffer *line, uint64_t count, const char *one, const char *many)
{
    buffer_printf(line, "%s %s", format_count(count).text, count == 1 ? one : many);
}

static void describe_target(const struct profile *profile, const struct summary *summary,
                            struct buffer *line)
{
    const struct profile_process *process =
        summary->process_groups.count
            ? profile_process_of(profile, summary->process_groups.items[0].first_thread)
            : NULL;
    if (profile->machine_wide)
        buffer_append_string(line, "The whole machine: ");
    else if (process && process->name[0])
        buffer_printf(line, "%s%s", process->name,
                      summary->process_groups.count > 1 ? " and others: " : ": ");
    if (summary->process_count > 1) {
        append_counted(line, summary->process_count, "process", "processes");
        buffer_append_string(line, ", ");
    } else if (process && process->pid) {
        buffer_printf(line, "pid %d, ", process->pid);
    }
    append_counted(line, summary->thread_count, "thread", "threads");
    if (summary->duration)
        buffer_printf(line, ", %s", format_duration(summary->duration).text);
}

static void describe_rate(const struct profile *profile, int64_t interval, struct buffer *line)
{
    const double asked = (double)NS_PER_SECOND / (double)interval, notable = 0.9;
    double rounds = 0, intervals = 0;
    ARRAY_FOR_EACH(recording, &profile->recordings) {
        rounds += (double)recording->rounds;
        intervals += (double)recording->intervals;
    }
    if (rounds < notable * intervals)
        buffer_printf(line, ", at %.3g Hz in place of %.6g", asked * rounds / intervals, asked);
    else
        buffer_printf(line, ", at %.4g Hz", asked);
}

static void describe_method(const struct profile *profile, struct buffer *line)
{
    const struct profile_recording *first = profile->recordings.items;
    const struct header_record *header = &first->header;
    bool one_host = true, one_rate = true;
    ARRAY_FOR_EACH(recording, &profile->recordings) {
        one_host &= recording->header.host == header->host;
        one_rate &= recording->header.interval == header->interval &&
                    recording->header.period == header->period;
    }
    if (profile->recordings.count > 1)
        buffer_printf(line, "%s recordings by ", format_count(profile->recordings.count).text);
    else
        buffer_append_string(line, "Recorded by ");
    buffer_append_string(line, header->tool ? header->tool : "a classic sampler");
    if (header->engine)
        buffer_printf(line, " (%s)", header->engine);
    if (!one_host || header->host)
        buffer_printf(line, " on %s", one_host ? header->host : "several hosts");
    if (profile->begin && header->time_base == TIME_UNIX)
        buffer_printf(line, ", %s", format_date(profile->begin).text);
    if (one_rate && header->interval > 0 && profile->count)
        describe_rate(profile, header->interval, line);
    else if (one_rate && header->period > 1 && profile->count)
        buffer_printf(line, ", every %s", format_amount(profile, header->period).text);
}

static void describe_cpu_waits(const struct summary *summary, struct buffer *line)
{
    enum { NOTABLE_WAITING_SHARE = 20 };
    uint64_t waiting = summary->running - summary->on_cpu;
    if (waiting * NOTABLE_WAITING_SHARE > summary->running)
        buffer_printf(line, "Of the running samples, %s were on a CPU and %s waiting for one",
                      format_percent(summary->on_cpu, summary->running).text,
                      format_percent(waiting, summary->running).text);
}

static void describe_samples(const struct profile *profile, const struct summary *summary,
                             struct buffer *line)
{
    bool counts_events = profile->unit == UNIT_EVENTS;
    if (!counts_events || profile->amount != profile->count)
        append_counted(line, profile->count, "sample", "samples");
    if (counts_events)
        buffer_printf(line, "%s%s", line->length ? " for " : "",
                      format_amount(profile, profile->amount).text);
    else if (!profile_is_wall_clock(profile))
        buffer_printf(line, " of %s", profile->event);
    if (profile->filtered_out)
        buffer_printf(line, " (%s more filtered out)", format_count(profile->filtered_out).text);
    if (profile_is_wall_clock(profile))
        buffer_printf(line, ": %s running, %s blocked",
                      format_percent(summary->running, profile->count).text,
                      format_percent(summary->blocked, profile->count).text);
    if (!profile_is_wall_clock(profile) || profile->machine_wide || summary->kernel)
        buffer_printf(line, "%s %s user, %s kernel, %s unknown",
                      profile_is_wall_clock(profile) ? ";" : ":", format_count(summary->user).text,
                      format_count(summary->kernel).text, format_count(summary->unknown).text);
    buffer_printf(line, "; %s whole stacks", format_percent(summary->whole, profile->count).text);
    if (summary->guessed)
        buffer_printf(line, ", %s guessed", format_percent(summary->guessed, profile->count).text);
}

static void describe_trace(const struct profile *profile, struct buffer *line)
{
    const struct {
        uint64_t count;
        const char *one, *many;
    } parts[] = {{profile->syscalls, "syscall", "syscalls"},
                 {profile->signals, "signal", "signals"},
                 {profile->calls, "function call", "function calls"}};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!parts[i].count)
            continue;
        buffer_append_string(line, line->length ? ", " : "Traced: ");
        append_counted(line, parts[i].count, parts[i].one, parts[i].many);
    }
}

static void print_introduction(const struct view_context *context, const struct summary *summary)
{
    const struct profile *profile = context->profile;
    CLEANUP(buffer_deinit) struct buffer line = {0};
    describe_target(profile, summary, &line);
    print_line(context, STYLE_BOLD, &line);
    if (profile->recordings.count) {
        describe_method(profile, &line);
        print_line(context, STYLE_DIM, &line);
    }
    if (profile->count) {
        describe_samples(profile, summary, &line);
        print_line(context, STYLE_PLAIN, &line);
    }
    describe_cpu_waits(summary, &line);
    if (line.length)
        print_line(context, STYLE_PLAIN, &line);
    describe_trace(profile, &line);
    if (!line.length && !profile->count)
        buffer_append_string(&line, report_filters_any(&context->settings->filters)
                                        ? "No samples pass the filters."
                                        : "No samples were recorded.");
    if (line.length)
        print_line(context, STYLE_PLAIN, &line);
    if (context->base) {
        buffer_printf(&line, "Compared with %s (%s samples), as shares of each one's total",
                      context->settings->diff_base, format_count(context->base->count).text);
        print_line(context, STYLE_PLAIN, &line);
    }
}

static void print_hang(const struct view_context *context, const struct hang *hang)
{
    CLEANUP(buffer_deinit) struct buffer line = {0};
    fputc('\n', context->out);
    CLEANUP_FREE char *headline = hang_headline(hang, context->profile);
    buffer_printf(&line, "Hang (%s): %s.", verdict_name(hang->verdict), headline);
    print_line(context, STYLE_RED, &line);
    buffer_append_string(&line, "Add --format hang to see who waits for whom.");
    print_line(context, STYLE_PLAIN, &line);
}

/* A note is worded as a warning. One that starts with a file's name keeps its case. */
static char *as_sentence(const char *note)
{
    CLEANUP_FREE char *text = mem_strdup(note);
    if (text[strspn(text, "abcdefghijklmnopqrstuvwxyz")] == ' ')
        text[0] = (char)toupper((unsigned char)text[0]);
    return mem_format("%s%s", text,
                      text_ends_with(text, ".") || text_ends_with(text, ")") ? "" : ".");
}

static void print_shortfalls(const struct view_context *context, const shortfall_list *shortfalls)
{
    if (!shortfalls->count)
        return;
    fprintf(context->out, "\n%sIncomplete%s\n", view_style(context, STYLE_YELLOW),
            view_style(context, STYLE_PLAIN));
    const char *last_advice = NULL;
    size_t rows = 0, hidden = 0;
    ARRAY_FOR_EACH(shortfall, shortfalls) {
        /* The recorder's notes are few, and are found nowhere else. */
        bool is_note = (size_t)(shortfall - shortfalls->items) < context->profile->notes.count;
        if (!is_note && ++rows > SHORTFALL_ROWS) {
            hidden++;
            continue;
        }
        bool advises = shortfall->advice && shortfall->advice != last_advice;
        CLEANUP_FREE char *cause =
            is_note ? as_sentence(shortfall->text) : mem_strdup(shortfall->text);
        CLEANUP_FREE char *text =
            mem_format("%s%s%s", cause, advises ? " " : "", advises ? shortfall->advice : "");
        last_advice = shortfall->advice;
        fputs("- ", context->out);
        print_wrapped(context, text, 2);
        fputc('\n', context->out);
    }
    if (hidden)
        fprintf(context->out, "- %zu more: see --modules, or --json for all.\n", hidden);
}

static void print_next_steps(const struct view_context *context, const struct summary *summary)
{
    const struct profile *profile = context->profile;
    CLEANUP(buffer_deinit) struct buffer line = {0};
    buffer_append_string(&line, "Next: ");
    if (profile->calls)
        buffer_append_string(&line, "--format calls for latencies; ");
    if (profile->syscalls)
        buffer_append_string(&line, "--format syscalls for counts and times; ");
    if (profile->calls || profile->syscalls)
        buffer_append_string(&line, "--format events or chrome for the order.");
    else if (context->base)
        buffer_append_string(&line, "-o diff.svg for a flame graph of the changes.");
    else if (profile->count)
        buffer_printf(&line, "%s--format source -w 3 for lines; -o report.html for everything.",
                      summary->on_cpu && summary->on_cpu < profile->count
                          ? "--state cpu for CPU time; "
                          : "");
    else
        return;
    fputc('\n', context->out);
    print_line(context, STYLE_DIM, &line);
}

static void print_screen(const struct view_context *context, const struct summary *summary,
                         const struct hang *hang)
{
    print_introduction(context, summary);
    if (hang)
        print_hang(context, hang);
    if (context->profile->count) {
        summary_print_threads(context, summary);
        if (context->base) {
            summary_print_changes(context);
        } else {
            summary_print_functions(context, summary);
            summary_print_stacks(context, summary);
        }
    }
    print_shortfalls(context, &summary->shortfalls);
    print_next_steps(context, summary);
}

static struct error *render(struct view_context *context)
{
    if (context->base && !context->profile->count)
        return error_create("no samples to compare with %s", context->settings->diff_base);
    CLEANUP(summary_deinit) struct summary summary;
    if (context->settings->json)
        summary_init(&summary, context->profile);
    else
        summary_init_as_called(&summary, context->profile);
    CLEANUP(hang_deinit) struct hang hang;
    hang_init(&hang, context->profile);
    const struct hang *found = verdict_is_hang(hang.verdict) ? &hang : NULL;
    if (context->settings->json)
        summary_print_json(context, &summary, found);
    else
        print_screen(context, &summary, found);
    return NULL;
}

const struct view summary_view = {
    .name = "summary",
    .help = "one screen: threads, hot functions, what is missing",
    .flags = VIEW_JSON | VIEW_DIFF,
    .render = render,
};
