#include "report/view/trace_print.h"

#include "base/clock.h"

#include <inttypes.h>

enum { SLOW_INDENT = 12, ARGUMENTS_WIDTH = 200 };

const char *trace_name(const struct profile_recording *recording)
{
    return recording->header.source ? recording->header.source : recording->path;
}

struct short_text trace_time(const struct profile_recording *recording, int64_t time)
{
    struct short_text result;
    time = time > 0 ? time : 0;
    int64_t whole = time / NS_PER_SECOND, micros = time % NS_PER_SECOND / NS_PER_US;
    if (recording->header.time_base == TIME_ORDER_ONLY)
        snprintf(result.text, sizeof result.text, "#%" PRId64, time / NS_PER_US);
    else if (recording->header.time_base == TIME_OF_DAY)
        snprintf(result.text, sizeof result.text, "%02d:%02d:%02d.%06" PRId64,
                 (int)(whole / 3600 % 24), (int)(whole / 60 % 60), (int)(whole % 60), micros);
    else
        snprintf(result.text, sizeof result.text, "%" PRId64 ".%06" PRId64, whole, micros);
    return result;
}

void print_lifetime(FILE *out, const struct lifetime *thread)
{
    fprintf(out, "%d", thread->tid);
    if (!*thread->name)
        return;
    fputs(" (", out);
    print_text(out, thread->name);
    fputc(')', out);
}

void json_lifetime(struct json *json, const struct lifetime *thread)
{
    json_integer(json, "pid", thread->pid);
    json_integer(json, "tid", thread->tid);
    json_string(json, "name", thread->name);
}

void print_time_cell(FILE *out, bool known, int64_t duration)
{
    fprintf(out, " %9s", known ? format_duration(duration).text : "-");
}

void json_duration(struct json *json, const char *key, bool known, int64_t duration)
{
    if (known)
        json_time(json, key, duration, NS_PER_US);
    else
        json_null(json, key);
}

void print_heading(const struct view_context *context, const char *title)
{
    fprintf(context->out, "\n%s%s%s\n", view_style(context, STYLE_BOLD), title,
            view_style(context, STYLE_PLAIN));
}

static void print_slow_call(const struct view_context *context, const struct slow_call *call)
{
    FILE *out = context->out;
    print_time_cell(out, true, call->duration);
    fputs("  ", out);
    print_text(out, call->name);
    if (call->arguments) {
        fputc('(', out);
        print_clipped(out, call->arguments, ARGUMENTS_WIDTH);
        fputs(") = ", out);
        print_text(out, call->result);
    }
    if (call->mark)
        fprintf(out, " %s[%s]%s", view_style(context, STYLE_YELLOW), call->mark,
                view_style(context, STYLE_PLAIN));
    fprintf(out, "%s%*s%sthread ", call->arguments ? "\n" : "", call->arguments ? SLOW_INDENT : 2,
            "", view_style(context, STYLE_DIM));
    print_lifetime(out, &call->thread);
    const struct profile_recording *recording =
        &context->profile->recordings.items[call->recording];
    fprintf(out, " at %s", trace_time(recording, call->time).text);
    if (context->profile->recordings.count > 1) {
        fputs(" in ", out);
        print_text(out, trace_name(recording));
    }
    fprintf(out, "%s\n", view_style(context, STYLE_PLAIN));
    if (call->stack != PROFILE_NONE)
        print_stack(context, call->stack, SLOW_INDENT + 2);
}

void print_slowest(const struct view_context *context, const struct slowest *slowest)
{
    if (slowest->count)
        print_heading(context, "Slowest calls");
    for (size_t i = 0; i < slowest->count; i++)
        print_slow_call(context, &slowest->calls[i]);
}

void json_slowest(struct json *json, const struct profile *profile, const struct slowest *slowest)
{
    json_begin_array(json, "slowest");
    for (const struct slow_call *call = slowest->calls; call < slowest->calls + slowest->count;
         call++) {
        json_newline(json);
        json_begin_object(json, NULL);
        json_string(json, "name", call->name);
        json_time(json, "duration_us", call->duration, NS_PER_US);
        json_time(json, "time", call->time, NS_PER_SECOND);
        json_string(json, "trace", trace_name(&profile->recordings.items[call->recording]));
        json_integer(json, "pid", call->thread.pid);
        json_integer(json, "tid", call->thread.tid);
        json_string(json, "mark", call->mark);
        if (call->arguments) {
            json_string(json, "args", call->arguments);
            json_string(json, "retval", call->result);
        }
        if (call->stack != PROFILE_NONE)
            json_stack(json, "frames", profile, call->stack);
        json_end_object(json);
    }
    json_end_array(json);
}
