/* One HTML file that needs nothing else: the profile as JSON, and the page from web/page/. */
#include "base/clock.h"
#include "base/text.h"
#include "report/analysis/functions.h"
#include "report/analysis/stalls.h"
#include "report/analysis/summary.h"
#include "report/text/caption.h"
#include "report/view/html/page.h"
#include "report/view/view.h"

static const unsigned char styles[] = {
#include "web/page.css.inc"
};
static const unsigned char body[] = {
#include "web/page.html.inc"
};
static const unsigned char script[] = {
#include "web/page.js.inc"
};

PRINTF_LIKE(2) static void write_sentence(struct json *json, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP_FREE char *text = mem_vformat(format, arguments);
    va_end(arguments);
    if (*text)
        page_write_text(json, NULL, text);
}

/* The command line is left out: it often holds a password. */
static void write_facts(struct json *json, const struct profile *profile,
                        const struct summary *summary)
{
    CLEANUP_FREE char *sampling = caption_sampling(profile);
    json_begin_array(json, "facts");
    if (profile->begin > NS_PER_SECOND * 86400 * 365) /* some traces have no date */
        write_sentence(json, "%s", format_date(profile->begin).text);
    if (profile->recordings.count > 1)
        write_sentence(json, "%zu recordings", profile->recordings.count);
    else
        write_sentence(json, "%s", profile->recordings.items[0].header.host ?: "");
    write_sentence(json, "%s", sampling);
    if (profile->count)
        write_sentence(json, "%s of stacks whole",
                       format_percent(summary->whole, profile->count).text);
    if (summary->guessed)
        write_sentence(json, "%s guessed", format_percent(summary->guessed, profile->count).text);
    if (!profile_is_wall_clock(profile) && (page_has_states(profile) || summary->kernel))
        write_sentence(json, "hits: %s user, %s kernel, %s unknown",
                       format_count(summary->user).text, format_count(summary->kernel).text,
                       format_count(summary->unknown).text);
    if (profile->syscalls)
        write_sentence(json, "%s syscall%s", format_count(profile->syscalls).text,
                       plural(profile->syscalls));
    if (profile->calls)
        write_sentence(json, "%s call%s", format_count(profile->calls).text,
                       plural(profile->calls));
    if (profile->filtered_out)
        write_sentence(json, "%s samples filtered out", format_count(profile->filtered_out).text);
    json_end_array(json);
}

static void write_notes(struct json *json, const struct profile *profile,
                        const struct summary *summary, const struct page_trace *trace)
{
    json_begin_array(json, "notes");
    const struct probe_cost_record *probe = &profile->recordings.items[0].probe_cost;
    if (probe->engine)
        write_sentence(json, "Tracing added about %s to each call.",
                       format_duration(probe->cost).text);
    if (trace->spans.count > 1 && !profile->count && profile->end - profile->begin < NS_PER_US)
        write_sentence(json, "The trace has no times, so its calls cannot be placed on the "
                             "timeline. strace -ttt -T records them.");
    if (trace->dropped)
        write_sentence(
            json,
            "%s traced calls of %s or less are left out of this page; --from and --to narrow it.",
            format_count(trace->dropped).text, format_duration(trace->shortest).text);
    ARRAY_FOR_EACH(shortfall, &summary->shortfalls) {
        bool has_stop =
            text_ends_with(shortfall->text, ".") || text_ends_with(shortfall->text, ")");
        write_sentence(json, "%s%s%s%s", shortfall->text, has_stop ? "" : ".",
                       shortfall->advice ? " " : "", shortfall->advice ?: "");
    }
    json_end_array(json);
}

static void write_data(const struct view_context *context, const struct page_trace *trace)
{
    const struct profile *profile = context->profile;
    CLEANUP(summary_deinit) struct summary summary;
    summary_init(&summary, profile);
    CLEANUP(line_hits_deinit) struct line_hits lines;
    const struct report_settings *settings = context->settings;
    line_hits_init(&lines, profile,
                   &(struct hit_options){true, settings->modules.items, settings->modules.count});
    CLEANUP_FREE char *title = caption_title(profile);
    CLEANUP(page_stacks_deinit) struct page_stacks stacks = {0};

    struct json json = {.out = context->out, .script_safe = true, .compact = true};
    json_begin_object(&json, NULL);
    page_write_text(&json, "title", title);
    write_facts(&json, profile, &summary);
    write_notes(&json, profile, &summary, trace);
    json_integer(&json, "duration", (profile->end - profile->begin) / NS_PER_US);
    bool is_only_sums = !trace->spans.count && recording_is_imported(profile->recordings.items) &&
                        !stalls_can_be_seen(profile);
    json_bool(&json, "hasTimes", !is_only_sums);
    json_bool(&json, "hasStates", profile->count && page_has_states(profile));
    bool is_timed = profile->count && profile->unit == UNIT_NANOSECONDS;
    json_unsigned(&json, "interval", is_timed ? profile->amount / profile->count / NS_PER_US : 0);
    page_write_stacks(&json, profile, &lines, &stacks);
    page_write_sources(&json, context, &lines);
    CLEANUP_FREE uint32_t *thread_index = page_write_threads(&json, profile, &stacks, trace);
    page_write_verdict(&json, profile, thread_index);
    page_write_locks(&json, profile);
    page_write_stalls(&json, profile, thread_index);
    page_write_changes(&json, context);
    json_end_object(&json);
}

static struct error *take_record(struct view_context *context, const struct record *record,
                                 const struct record_place *place)
{
    if (place->thread != PROFILE_NONE)
        page_trace_add(context->state, record, place->thread);
    return NULL;
}

static struct error *render_html(struct view_context *context)
{
    struct page_trace *trace = context->state;
    if (!context->profile->count && !trace->spans.count)
        return error_create("there are no samples, syscalls or calls to show%s",
                            context->profile->filtered_out ? ": the filters leave none" : "");
    if (context->base && !context->profile->count)
        return error_create("no samples to compare with %s", context->settings->diff_base);
    page_trace_finish(trace);
    fprintf(context->out,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
            "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<title>psample</title>\n<style>\n%s</style>\n</head>\n<body>\n%s"
            "<script id=\"data\" type=\"application/json\">\n",
            styles, body);
    write_data(context, trace);
    fprintf(context->out, "</script>\n<script>\n\"use strict\";\n%s</script>\n</body>\n</html>\n",
            script);
    return NULL;
}

static void release_trace(void *state)
{
    page_trace_deinit(state);
}

const struct view html_view = {
    .name = "html",
    .help = "one offline page: verdict, timeline, flame graph, functions and source",
    .suffixes = {".html", ".htm"},
    .flags = VIEW_JUDGES | VIEW_TIMELINE | VIEW_DIFF,
    .state_size = sizeof(struct page_trace),
    .record = take_record,
    .render = render_html,
    .deinit = release_trace,
};

void page_write_text(struct json *json, const char *key, const char *text)
{
    CLEANUP_FREE char *printable = text_printable(text);
    json_string(json, key, printable);
}

void page_write_frames(struct json *json, const char *key, const struct profile *profile,
                       uint32_t stack, uint32_t depth)
{
    enum { FRAME_LIMIT = 30 };
    uint32_t count = stack == PROFILE_NONE ? 0 : profile->stacks.items[stack].frame_count;
    json_begin_array(json, key);
    for (uint32_t end = depth + FRAME_LIMIT; depth < count && depth < end; depth++) {
        const struct profile_frame *frame = profile_stack_frame(profile, stack, depth);
        if (function_is_startup_code(profile_function_of(profile, frame)->name))
            continue;
        CLEANUP(buffer_deinit) struct buffer label = {0};
        frame_label(profile, frame, &label);
        page_write_text(json, NULL, buffer_string(&label));
    }
    if (depth < count)
        write_sentence(json, "and %u more", count - depth);
    json_end_array(json);
}

void page_shorten(struct buffer *text, size_t limit)
{
    if (text->length <= limit)
        return;
    text->length = limit;
    for (int i = 0; i < 3 && (text->data[text->length] & 0xc0) == 0x80; i++)
        text->length--;
    buffer_append_string(text, "…");
}
