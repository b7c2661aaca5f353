/* With --diff, the functions that changed by more than sampling noise, the most telling first. */
#include "report/text/changes.h"

#include "base/text.h"
#include "report/analysis/functions.h"
#include "report/view/html/page.h"

static void write_changes(struct json *json, const struct comparison *comparison,
                          const function_changes *changes, bool by_self)
{
    bool by_seconds = comparison_is_by_seconds(comparison);
    json_begin_array(json, by_self ? "self" : "total");
    ARRAY_FOR_EACH(change, changes) {
        double difference = by_self ? change->self_change : change->total_change;
        if (difference == 0 || (!by_self && function_is_startup_code(change->name)))
            continue;
        double before = by_self ? change->base_self : change->base_total;
        double after = by_self ? change->self : change->total;
        json_begin_object(json, NULL);
        page_write_text(json, "name", change->name);
        json_string(json, "remark", function_change_remark(change) ?: "");
        json_bool(json, "idle", function_change_is_idle(change));
        json_number(json, "base", by_seconds ? before * comparison->base.seconds : before);
        json_number(json, "now", by_seconds ? after * comparison->now.seconds : after);
        json_number(json, "change", difference);
        json_number(json, "baseShare", before);
        json_number(json, "share", after);
        json_end_object(json);
    }
    json_end_array(json);
}

void page_write_changes(struct json *json, const struct view_context *context)
{
    if (!context->base) {
        json_null(json, "diff");
        return;
    }
    const struct comparison comparison = comparison_of(context->profile, context->base);
    CLEANUP_FREE char *text = comparison_describe(
        &comparison, text_base_name(context->settings->diff_base), context->base->count);
    CLEANUP_ARRAY function_changes changes = {0};
    function_changes_find(&changes, context->profile, context->base, true);
    json_begin_object(json, "diff");
    page_write_text(json, "text", text);
    json_bool(json, "bySeconds", comparison_is_by_seconds(&comparison));
    write_changes(json, &comparison, &changes, true);
    ARRAY_SORT(&changes, function_change_compare_total);
    write_changes(json, &comparison, &changes, false);
    json_end_object(json);
}
