/* Any records make a profile whose totals agree, and that the views can show. */
#include "format/reader.h"
#include "report/model/builder.h"
#include "report/view/view.h"
#include "resolve/resolver.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct error *build(const uint8_t *data, size_t size, struct view_context *context,
                           struct profile *profile)
{
    struct builder_options options = view_builder_options(context);
    options.timeline = true;
    DESTROY(builder) struct builder *builder = builder_create(profile, &options);
    DESTROY(lines) struct lines *lines = lines_from_memory("input", data, size);
    DESTROY(reader)
    struct reader *reader = reader_create(lines, options.sample_records ? 0 : READER_LAZY_STACKS);
    TRY(builder_begin_input(builder, "input"));
    for (;;) {
        const struct record *record;
        TRY(reader_next(reader, &record));
        if (!record)
            return builder_finish(builder);
        TRY(builder_add(builder, record, options.sample_records ? NULL : reader));
    }
}

static void check_totals(const struct profile *profile)
{
    uint64_t buckets = 0, spans = 0, threads = 0;
    ARRAY_FOR_EACH(bucket, &profile->buckets)
        buckets += bucket->count;
    ARRAY_FOR_EACH(span, &profile->timeline)
        spans += span->count;
    ARRAY_FOR_EACH(thread, &profile->threads)
        threads += thread->running + thread->blocked;
    if (spans != profile->count)
        abort();
    if (profile->recordings.count == 1 && (buckets != profile->count || threads != profile->count))
        abort();
}

static struct error *show(const uint8_t *data, size_t size, struct view_context *context,
                          struct profile *profile)
{
    const struct view *view = context->settings->view;
    if (view->begin)
        TRY(view->begin(context));
    TRY(build(data, size, context, profile));
    check_totals(profile);
    return profile->count || !(view->flags & VIEW_NEEDS_SAMPLES) ? view->render(context) : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct view *const views[] = {
        &summary_view,   &events_view,     &folded_view,     &tree_view,     &modules_view,
        &symbolize_view, &hang_view,       &flamegraph_view, &html_view,     &pprof_view,
        &callgrind_view, &speedscope_view, &chrome_view,     &syscalls_view, &positions_view,
        &calls_view,     &perun_view,
    };
    const struct view *view = views[size % COUNT_OF(views)];
    struct report_settings settings = {.view = view,
                                       .json = size & 1 && view->flags & VIEW_JSON,
                                       .context_lines = -1,
                                       .no_source = true,
                                       .window = 10};
    if (size & 2 && !(view->flags & VIEW_RECORDING)) {
        settings.filters.from = (struct time_bound){.given = true, .time = 1};
        settings.filters.to = (struct time_bound){.given = true, .time = 2000000000};
    }
    DESTROY(resolver)
    struct resolver *resolver = resolver_create(&(struct resolver_settings){.no_debuginfod = true});
    CLEANUP(profile_deinit) struct profile profile = {0};
    CLEANUP_FREE void *state = mem_zalloc(1, view->state_size + 1);
    CLEANUP_FILE FILE *out = fopen("/dev/null", "w");
    struct view_context context = {.settings = &settings,
                                   .profile = &profile,
                                   .resolver = resolver,
                                   .out = out,
                                   .state = state};
    error_destroy(show(data, size, &context, &profile));
    if (view->deinit)
        view->deinit(state);
    return 0;
}
