#include "report/text/values.h"

#include "base/clock.h"
#include "base/text.h"
#include "report/text/json.h"

#include <inttypes.h>

PRINTF_LIKE(1) static struct short_text short_format(const char *format, ...)
{
    struct short_text result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

struct short_text format_duration(int64_t nanoseconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    const char *sign = nanoseconds < 0 ? "-" : "";
    double value = nanoseconds < 0 ? -(double)nanoseconds : (double)nanoseconds;
    if (value >= 59.95e9) {
        uint64_t seconds = (uint64_t)(value / 1e9 + 0.5);
        if (seconds < 3600)
            return short_format("%s%" PRIu64 "m %02" PRIu64 "s", sign, seconds / 60, seconds % 60);
        return short_format("%s%" PRIu64 "h %02" PRIu64 "m", sign, seconds / 3600,
                            seconds / 60 % 60);
    }
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1000;
    int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    return short_format("%s%.*f %s", sign, decimals, value, units[unit]);
}

struct short_text format_count(uint64_t count)
{
    struct short_text digits = short_format("%" PRIu64, count), result;
    char *next = result.text;
    for (size_t i = 0, length = strlen(digits.text); i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits.text[i];
    }
    *next = '\0';
    return result;
}

struct short_text format_percent(uint64_t part, uint64_t whole)
{
    return short_format("%.1f%%", 100 * share_of(part, whole));
}

struct short_text format_amount(const struct profile *profile, uint64_t amount)
{
    if (profile->unit == UNIT_NANOSECONDS)
        return format_duration((int64_t)amount);
    if (profile->unit == UNIT_SAMPLES)
        return short_format("%s sample%s", format_count(amount).text, plural(amount));
    CLEANUP_FREE char *event = text_printable(profile->event);
    return short_format("%s %s", format_count(amount).text, event);
}

struct short_text format_date(int64_t time)
{
    struct short_text result = {""};
    time_t seconds = time / NS_PER_SECOND;
    struct tm parts;
    if (gmtime_r(&seconds, &parts))
        strftime(result.text, sizeof result.text, "%Y-%m-%d %H:%M:%S UTC", &parts);
    return result;
}

void print_text(FILE *out, const char *text)
{
    print_clipped(out, text, 0);
}

static bool is_plain_ascii(const char *text)
{
    for (; *text; text++) {
        if (*text < ' ' || *text > '~')
            return false;
    }
    return true;
}

/* The bytes in the first `limit` characters of valid UTF-8. */
static size_t measure(const char *text, unsigned limit, unsigned *characters)
{
    size_t length = 0;
    for (*characters = 0; text[length] && *characters < limit; ++*characters) {
        while ((text[++length] & 0xc0) == 0x80)
            continue;
    }
    return length;
}

unsigned print_clipped(FILE *out, const char *text, unsigned width)
{
    if (!text)
        return 0;
    CLEANUP_FREE char *escaped = is_plain_ascii(text) ? NULL : text_printable(text);
    const char *safe = escaped ? escaped : text;
    unsigned columns;
    size_t length = measure(safe, width ? width : UINT32_MAX, &columns);
    bool has_dots = safe[length] && width > 3;
    fwrite(safe, 1, has_dots ? measure(safe, width - 3, &columns) : length, out);
    if (has_dots)
        fputs("...", out);
    return has_dots ? width : columns;
}

void print_column(FILE *out, const char *text, unsigned width)
{
    if (width)
        fprintf(out, "%*s", (int)(width - print_clipped(out, text, width)), "");
}

void frame_label(const struct profile *profile, const struct profile_frame *frame,
                 struct buffer *out)
{
    const struct profile_function *function = profile_function_of(profile, frame);
    buffer_append_string(out, function->name);
    if (frame->file && frame->line)
        buffer_printf(out, " at %s:%" PRIu32, text_base_name(frame->file), frame->line);
    else if (function->named)
        buffer_printf(out, " in %s", profile_module_of(profile, frame)->name);
    if (frame->inlined)
        buffer_append_string(out, " (inlined)");
    if (frame->recovered)
        buffer_append_string(out, " (recovered tail call)");
}

static void json_frame(struct json *json, const struct profile *profile,
                       const struct profile_frame *frame, bool guessed)
{
    json_begin_object(json, NULL);
    json_string(json, "function", profile_function_of(profile, frame)->name);
    json_string(json, "file", frame->file);
    if (frame->line)
        json_unsigned(json, "line", frame->line);
    else
        json_null(json, "line");
    json_bool(json, "inlined", frame->inlined);
    if (frame->recovered)
        json_bool(json, "recovered", true);
    if (guessed)
        json_bool(json, "guessed", true);
    json_string(json, "module", profile_module_of(profile, frame)->name);
    if (profile_module_of(profile, frame)->kind == MODULE_RUNTIME)
        json_string(json, "language", profile_module_of(profile, frame)->name);
    json_end_object(json);
}

void json_stack(struct json *json, const char *key, const struct profile *profile, uint32_t stack)
{
    json_begin_array(json, key);
    uint32_t entry_count = stack == PROFILE_NONE ? 0 : profile->stacks.items[stack].entry_count;
    for (uint32_t i = 0; i < entry_count; i++) {
        const struct stack_entry *entry = &profile->stacks.items[stack].entries[i];
        const struct profile_location *location = &profile->locations.items[entry->location];
        for (uint32_t j = 0; j < location->frame_count; j++) {
            const struct profile_frame *frame = &profile->frames.items[location->first_frame + j];
            if (!profile_frame_is_marker(profile, frame))
                json_frame(json, profile, frame, entry->flags & FRAME_GUESSED);
        }
    }
    json_end_array(json);
}

void append_whereabouts(struct buffer *out, const struct profile *profile,
                        const struct profile_process *process)
{
    const char *host = profile_host_label(profile, process);
    if (!host)
        return;
    if (process->launch.launcher)
        buffer_printf(out, " of rank %u", process->launch.rank);
    if (process->launch.pod)
        buffer_printf(out, " in pod %s", process->launch.pod);
    if (process->launch.pod != host)
        buffer_printf(out, " on %s", host);
}

void json_host(struct json *json, const struct profile *profile,
               const struct profile_process *process)
{
    if (profile->recordings.count < 2 && !profile->is_collection && !profile->unread.count)
        return;
    json_string(json, "host", profile_host_of(profile, process)->label);
    if (process->launch.launcher)
        json_unsigned(json, "rank", process->launch.rank);
    if (process->launch.pod)
        json_string(json, "pod", process->launch.pod);
    if (process->launch.unit)
        json_string(json, "unit", process->launch.unit);
}

void json_thread_id(struct json *json, const char *key, const struct profile *profile,
                    uint32_t thread)
{
    const struct profile_process *process = profile_process_of(profile, thread);
    json_begin_object(json, key);
    json_string(json, "host", profile_host_of(profile, process)->label);
    json_integer(json, "pid", process->pid);
    json_integer(json, "tid", profile->threads.items[thread].tid);
    json_end_object(json);
}
