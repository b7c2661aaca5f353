#include "report/text/changes.h"

#include "base/clock.h"

#include <math.h>

char *comparison_describe(const struct comparison *comparison, const char *base_name,
                          uint64_t base_samples)
{
    struct short_text before = format_duration(comparison->base.length);
    struct short_text after = format_duration(comparison->now.length);
    struct buffer text = {0};
    buffer_printf(&text, "Compared with %s (%s samples), %s", base_name,
                  format_count(base_samples).text,
                  comparison_is_by_seconds(comparison) ? "in seconds of all threads"
                                                       : "as shares of each one's total");
    switch (comparison->basis) {
    case COMPARE_WHOLE_RUNS:
        buffer_printf(
            &text,
            ". Both ran to their end, so they are taken to be the same work: %s then, %s now.",
            before.text, after.text);
        break;
    case COMPARE_SAME_LENGTH:
        buffer_printf(&text,
                      ". Both cover about %s, in which a thread that is never idle cannot show "
                      "that it got less done.",
                      after.text);
        break;
    case COMPARE_UNLIKE:
        buffer_append_string(&text, ", so one function's gain is the others' loss.");
        if (comparison->base.length && comparison->now.length)
            buffer_printf(&text,
                          " For seconds, record both to their end, or for equally long: these "
                          "cover %s and %s.",
                          before.text, after.text);
        break;
    case COMPARE_UNTIMED:
        buffer_append_string(&text, ", so one function's gain is the others' loss.");
        break;
    }
    return buffer_take(&text);
}

const char *function_change_remark(const struct function_change *change)
{
    if (change->base_total == 0)
        return "new";
    if (change->total == 0)
        return "gone";
    return function_change_is_idle(change) ? "waits throughout" : NULL;
}

struct short_text format_seconds(double seconds)
{
    const double longest = 9e18;
    return format_duration((int64_t)fmin(seconds * NS_PER_SECOND, longest));
}

static void json_seconds(struct json *json, const char *key, const struct comparison *comparison,
                         double seconds)
{
    if (comparison->basis == COMPARE_UNTIMED)
        json_null(json, key);
    else
        json_number(json, key, seconds);
}

static void json_change(struct json *json, const struct comparison *comparison,
                        const struct function_change *change)
{
    double before = comparison->base.seconds, after = comparison->now.seconds;
    json_newline(json);
    json_begin_object(json, NULL);
    json_string(json, "function", change->name);
    json_number(json, "base_self_share", change->base_self);
    json_number(json, "self_share", change->self);
    json_number(json, "base_total_share", change->base_total);
    json_number(json, "total_share", change->total);
    json_seconds(json, "base_self_seconds", comparison, change->base_self * before);
    json_seconds(json, "self_seconds", comparison, change->self * after);
    json_seconds(json, "base_total_seconds", comparison, change->base_total * before);
    json_seconds(json, "total_seconds", comparison, change->total * after);
    json_bool(json, "self_changed", change->self_change != 0);
    json_bool(json, "total_changed", change->total_change != 0);
    json_bool(json, "idle", function_change_is_idle(change));
    json_end_object(json);
}

void json_changes(struct json *json, const struct profile *profile, const struct profile *base,
                  bool as_called)
{
    const struct comparison comparison = comparison_of(profile, base);
    CLEANUP_ARRAY function_changes changes = {0};
    function_changes_find(&changes, profile, base, as_called);
    json_unsigned(json, "base_samples", base->count);
    json_time(json, "base_duration", comparison.base.length, NS_PER_SECOND);
    json_string(json, "ranked_by", comparison_is_by_seconds(&comparison) ? "seconds" : "share");
    json_begin_array(json, "functions");
    ARRAY_FOR_EACH(change, &changes)
        json_change(json, &comparison, change);
    json_end_array(json);
}
