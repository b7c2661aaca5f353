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
        .sample_records = view->flags & VIEW_SAMPLE_RECORDS,
        .live = view->flags & VIEW_LIVE,
        .forgets_threads = view->flags & VIEW_FORGETS_THREADS,
        .record = view->record ? pass_record : NULL,
        .span = view->span ? pass_span : NULL,
        .context = context,
    };
}
