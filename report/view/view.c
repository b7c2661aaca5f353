#include "report/view/view.h"

static struct error *pass_record(void *pointer, const struct record *record,
                                 const struct record_place *place)
{
    struct view_context *context = pointer;
    return context->settings->view->record(context, record, place);
}

static struct error *pass_span(void *pointer, const struct profile_span *span)
{
    struct view_context *context = pointer;
    return context->settings->view->span(context, span);
}

struct builder_options view_builder_options(struct view_context *context)
{
    const struct report_settings *settings = context->settings;
    const struct view *view = settings->view;
    return (struct builder_options){
        .filters = &settings->filters,
        .resolver = context->resolver,
        .timeline = view->flags & VIEW_TIMELINE,
        .native = settings->native || view->flags & VIEW_NATIVE,
        .sample_records = view->flags & VIEW_SAMPLE_RECORDS,
        .live = view->flags & VIEW_LIVE,
        .connections = view->flags & VIEW_JUDGES,
        .reads_ahead = view == &hang_view && settings->inputs.count == 1 &&
                       strcmp(settings->inputs.items[0], "-") == 0,
        .forgets_threads = view->flags & VIEW_FORGETS_THREADS,
        .record = view->record ? pass_record : NULL,
        .span = view->span ? pass_span : NULL,
        .context = context,
    };
}

const char *view_style(const struct view_context *context, enum style style)
{
    static const char *const codes[] = {
        [STYLE_PLAIN] = "\033[0m",  [STYLE_BOLD] = "\033[1m",    [STYLE_DIM] = "\033[2m",
        [STYLE_RED] = "\033[1;31m", [STYLE_YELLOW] = "\033[33m", [STYLE_GREEN] = "\033[32m",
        [STYLE_CYAN] = "\033[36m",
    };
    return context->color ? codes[style] : "";
}

void print_stack(const struct view_context *context, uint32_t index, unsigned indent)
{
    const struct profile *profile = context->profile;
    const struct profile_stack *stack = &profile->stacks.items[index];
    CLEANUP(buffer_deinit) struct buffer label = {0};
    for (uint32_t i = 0; i < stack->entry_count; i++) {
        const struct profile_location *location =
            &profile->locations.items[stack->entries[i].location];
        for (uint32_t j = 0; j < location->frame_count; j++) {
            label.length = 0;
            frame_label(profile, &profile->frames.items[location->first_frame + j], &label);
            fprintf(context->out, "%*s", (int)indent, "");
            print_text(context->out, buffer_string(&label));
            fputs(stack->entries[i].flags & FRAME_GUESSED ? " (guessed)\n" : "\n", context->out);
        }
    }
}
