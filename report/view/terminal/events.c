/* Every sample, syscall, signal and call. The first three are printed as they are read. */
#include "base/clock.h"
#include "base/text.h"
#include "format/syscalls.h"
#include "report/view/terminal/events_samples.h"
#include "report/view/trace_print.h"

#include <inttypes.h>
#include <sys/wait.h>

/* A call is recorded when it ends, so a thread's calls are sorted before they are shown. */
struct nested_line {
    int64_t time, duration;
    uint32_t thread, stack;
    uint32_t depth; /* PROFILE_NONE for what is not a call */
    size_t order;
    const char *text;
};

struct events {
    struct sample_listing samples;
    ARRAY(struct nested_line) nested;
    struct interner texts;
    struct buffer text;
};

static const char *or_else(const char *text, const char *otherwise)
{
    return text ? text : otherwise;
}

static void describe_syscall(const struct syscall_record *syscall, struct buffer *out)
{
    buffer_printf(out, "%s(%s) = %s", or_else(syscall->name, "?"), or_else(syscall->arguments, ""),
                  or_else(syscall->result, "?"));
    if (syscall->duration >= 0)
        buffer_printf(out, " <%" PRId64 ".%06" PRId64 ">", syscall->duration / NS_PER_SECOND,
                      syscall->duration % NS_PER_SECOND / NS_PER_US);
    if (syscall->under_way)
        buffer_append_string(out, " (already under way)");
    bool never_returns = text_starts_with(or_else(syscall->name, ""), "exit");
    if (syscall->unfinished && !never_returns)
        buffer_append_string(out, " (unfinished)");
}

static void describe_exit(int status, struct buffer *out)
{
    const char *signal = WIFSIGNALED(status) ? signal_name(WTERMSIG(status)) : NULL;
    if (WIFEXITED(status))
        buffer_printf(out, "+++ exited with %d +++", WEXITSTATUS(status));
    else
        buffer_printf(out, "+++ killed by %s%s +++", or_else(signal, "a signal"),
                      WCOREDUMP(status) ? " (core dumped)" : "");
}

static void describe_call(const struct call_record *call, struct buffer *out)
{
    static const char *const endings[CALL_END_COUNT] = {
        [CALL_RETURNED] = "", [CALL_UNWOUND] = " (unwound)", [CALL_UNFINISHED] = " (unfinished)"};
    buffer_printf(out, "%s%s", or_else(call->function, "?"), endings[call->end]);
}

/* As strace -f -ttt -T would, or kept for later among the traced calls. */
static void take_trace_line(struct view_context *context, const struct record_place *place,
                            struct nested_line line)
{
    struct events *events = context->state;
    const struct profile *profile = context->profile;
    if (profile->calls || profile->recordings.items[place->recording].probe_cost.engine) {
        line.thread = place->thread;
        line.stack = place->stack;
        line.order = events->nested.count;
        line.text = intern_string(&events->texts, buffer_string(&events->text));
        ARRAY_PUSH(&events->nested, line);
        return;
    }
    fprintf(context->out, "%-5d ", profile->threads.items[place->thread].tid);
    const struct profile_recording *recording = &profile->recordings.items[place->recording];
    if (recording->header.time_base != TIME_ORDER_ONLY)
        fprintf(context->out, "%s ", trace_time(recording, line.time).text);
    print_text(context->out, buffer_string(&events->text));
    fputc('\n', context->out);
    if (place->stack != PROFILE_NONE)
        event_print_frames(context, place->stack, NULL);
}

static bool shows_exit(const struct view_context *context, const struct exit_record *exit,
                       const struct record_place *place)
{
    const struct profile *profile = context->profile;
    const struct profile_recording *recording = &profile->recordings.items[place->recording];
    return exit->has_status && profile->syscalls &&
           profile->threads.items[place->thread].selected && exit->time >= recording->from &&
           exit->time <= recording->to;
}

static struct error *take_record(struct view_context *context, const struct record *record,
                                 const struct record_place *place)
{
    struct events *events = context->state;
    sample_listing_take(&events->samples, context, record, place);
    struct nested_line line = {.duration = -1, .depth = PROFILE_NONE};
    events->text.length = 0;
    if (record->kind == RECORD_SYSCALL) {
        line.time = record->syscall.time;
        line.duration = record->syscall.duration;
        describe_syscall(&record->syscall, &events->text);
    } else if (record->kind == RECORD_SIGNAL) {
        const char *details = record->signal.details;
        line.time = record->signal.time;
        buffer_printf(&events->text, "--- %s%s%s ---", or_else(record->signal.name, "?"),
                      details ? " " : "", or_else(details, ""));
    } else if (record->kind == RECORD_EXIT && shows_exit(context, &record->exit, place)) {
        line.time = record->exit.time;
        describe_exit(record->exit.status, &events->text);
    } else if (record->kind == RECORD_CALL) {
        line = (struct nested_line){record->call.time, record->call.duration,
                                    .depth = record->call.depth};
        describe_call(&record->call, &events->text);
    } else {
        return NULL;
    }
    take_trace_line(context, place, line);
    return NULL;
}

static int compare_nested(const void *left_pointer, const void *right_pointer)
{
    const struct nested_line *left = left_pointer, *right = right_pointer;
    if (left->thread != right->thread)
        return COMPARE(left->thread, right->thread);
    if (left->time != right->time)
        return COMPARE(left->time, right->time);
    return left->depth != right->depth ? COMPARE(left->depth, right->depth)
                                       : COMPARE(left->order, right->order);
}

static void print_nested(const struct view_context *context)
{
    enum { DEEPEST_INDENT = 100 };
    struct events *events = context->state;
    FILE *out = context->out;
    ARRAY_SORT(&events->nested, compare_nested);
    CLEANUP_ARRAY ARRAY(const struct nested_line *) open_calls = {0};
    ARRAY_FOR_EACH(line, &events->nested) {
        if (line == events->nested.items || line->thread != line[-1].thread) {
            open_calls.count = 0;
            fprintf(out, "\n%sCalls of ", view_style(context, STYLE_BOLD));
            event_print_thread(context, line->thread);
            fprintf(out, "%s\n", view_style(context, STYLE_PLAIN));
        }
        for (; open_calls.count; open_calls.count--) {
            const struct nested_line *outer = open_calls.items[open_calls.count - 1];
            if (outer->depth < line->depth && line->time - outer->time <= outer->duration)
                break;
        }
        int indent =
            2 * (int)(open_calls.count < DEEPEST_INDENT ? open_calls.count : DEEPEST_INDENT);
        fputs(event_time(context->profile, line->thread, line->time).text, out);
        fprintf(out, " %9s  %*s", line->duration < 0 ? "" : format_duration(line->duration).text,
                indent, "");
        print_text(out, line->text);
        fputc('\n', out);
        if (line->stack != PROFILE_NONE)
            event_print_frames(context, line->stack, NULL);
        if (line->depth != PROFILE_NONE)
            ARRAY_PUSH(&open_calls, line);
    }
}

static struct error *render(struct view_context *context)
{
    sample_listing_finish(&((struct events *)context->state)->samples, context);
    print_nested(context);
    ARRAY_FOR_EACH(recording, &context->profile->recordings) {
        if (recording->probe_cost.engine && context->profile->calls)
            fprintf(context->out, "\nTracing adds about %s to each call.\n",
                    format_duration(recording->probe_cost.cost).text);
    }
    return NULL;
}

static void deinit(void *state)
{
    struct events *events = state;
    sample_listing_deinit(&events->samples);
    ARRAY_DEINIT(&events->nested);
    interner_deinit(&events->texts);
    buffer_deinit(&events->text);
}

const struct view events_view = {
    .name = "events",
    .help = "each sample, syscall, signal and call",
    .flags = VIEW_SAMPLE_RECORDS,
    .state_size = sizeof(struct events),
    .record = take_record,
    .render = render,
    .deinit = deinit,
};
