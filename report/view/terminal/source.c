/* Source files with the hits of each line. */
#include "base/message.h"
#include "report/analysis/summary.h"
#include "report/view/listing.h"
#include "report/view/terminal/source_tree.h"
#include "report/view/view.h"

#include <inttypes.h>

struct annotator {
    const struct view_context *context;
    struct line_hits hits;
    struct source_tree tree; /* zeroed without -o */
    uint64_t hottest_line;
    size_t files_done, files_missing;
};

static void print_file_heading(const struct view_context *context, const struct file_hits *file,
                               const struct source_text *text)
{
    FILE *out = context->out;
    fputs(view_style(context, STYLE_BOLD), out);
    print_text(out, file->path);
    fprintf(out, "%s: %" PRIu64 " hit%s (%s) on %zu line%s, in ", view_style(context, STYLE_PLAIN),
            file->hits, plural(file->hits),
            format_percent(file->hits, context->profile->count).text, file->lines.count,
            plural(file->lines.count));
    print_text(out, context->profile->modules.items[file->module].name);
    if (text->problem)
        fprintf(out, " [%s]", text->problem);
    fputc('\n', out);
}

static struct error *write_to_tree(struct annotator *annotator, const struct file_hits *file,
                                   const struct source_text *text)
{
    const struct view_context *context = annotator->context;
    const struct profile_module *module = &context->profile->modules.items[file->module];
    struct hit_listing listing = {0};
    const char *relative;
    TRY(source_tree_create_file(&annotator->tree,
                                *module->build_id ? module->build_id : module->name, file->path,
                                &listing.out, &relative));
    listing_print_source(&listing, context, file, text);
    bool failed = ferror(listing.out);
    if (fclose(listing.out) != 0 || failed)
        return error_from_errno(errno, "cannot write %s/%s", annotator->tree.path, relative);
    fputs("  written to ", context->out);
    print_text(context->out, annotator->tree.path);
    fprintf(context->out, "/%s\n", relative);
    return NULL;
}

static struct error *annotate_file(struct annotator *annotator, const struct file_hits *file)
{
    const struct view_context *context = annotator->context;
    message_status("reading source %zu of %zu", ++annotator->files_done,
                   annotator->hits.files.count);
    CLEANUP(source_text_deinit) struct source_text text;
    source_text_init(&text, context, file->module, file->recorded_path, SOURCE_FOR_USER);
    message_status_clear();
    if (text.newer)
        message_warning("%s is newer than %s, so hits may stand beside the wrong lines", file->path,
                        context->profile->modules.items[file->module].name);
    annotator->files_missing += text.problem != NULL;
    print_file_heading(context, file, &text);
    if (annotator->tree.path)
        return write_to_tree(annotator, file, &text);
    listing_print_source(
        &(struct hit_listing){context->out, context->color, annotator->hottest_line}, context, file,
        &text);
    fputc('\n', context->out);
    return NULL;
}

static struct error *annotate_module(struct annotator *annotator, const struct module_hits *module)
{
    const struct view_context *context = annotator->context;
    uint64_t hits = module->known + module->unknown_source;
    bool headed = false;
    ARRAY_FOR_EACH(file, &annotator->hits.files) {
        if (file->module != module->module)
            continue;
        if (!headed) {
            fprintf(context->out, "%s== ", view_style(context, STYLE_CYAN));
            listing_print_module(context->out, &context->profile->modules.items[module->module]);
            fprintf(context->out, ": %" PRIu64 " hit%s (%s) ==%s\n", hits, plural(hits),
                    format_percent(hits, context->profile->count).text,
                    view_style(context, STYLE_PLAIN));
            headed = true;
        }
        TRY(annotate_file(annotator, file));
    }
    return NULL;
}

static void begin_total(const struct view_context *context, uint64_t hits, const char *what)
{
    fprintf(context->out, "  %-9" PRIu64 " %6s  %s", hits,
            format_percent(hits, context->profile->count).text, what);
}

static void print_total(const struct view_context *context, uint64_t hits, const char *what)
{
    begin_total(context, hits, what);
    fputc('\n', context->out);
}

static void print_totals(const struct view_context *context, const struct line_hits *hits)
{
    const struct profile *profile = context->profile;
    fprintf(context->out, "Total: %" PRIu64 " hit%s%s\n", profile->count, plural(profile->count),
            context->settings->inclusive ? ", not counting call sites" : "");
    print_total(context, hits->known, "on known lines");
    ARRAY_FOR_EACH(module, &hits->modules) {
        if (!module->unknown_source)
            continue;
        begin_total(context, module->unknown_source, "with unknown source in ");
        listing_print_module(context->out, &profile->modules.items[module->module]);
        fputc('\n', context->out);
    }
    if (hits->other_modules)
        print_total(context, hits->other_modules, "in modules that --module leaves out");
    print_total(context, hits->unknown, "unknown");
}

static void print_origins(const struct view_context *context)
{
    CLEANUP(summary_deinit) struct summary summary;
    summary_init(&summary, context->profile);
    fputs("Hits of ", context->out);
    print_text(context->out, context->profile->event);
    fprintf(context->out, ": %" PRIu64 " user, %" PRIu64 " kernel, %" PRIu64 " unknown",
            summary.user, summary.kernel, summary.unknown);
    if (summary.blocked)
        fprintf(context->out, ", %" PRIu64 " blocked", summary.blocked);
    fputc('\n', context->out);
}

static void advise(const struct annotator *annotator)
{
    const struct report_settings *settings = annotator->context->settings;
    const struct profile *profile = annotator->context->profile;
    uint64_t blocked = 0;
    ARRAY_FOR_EACH(thread, &profile->threads)
        blocked += thread->blocked;
    if (annotator->files_missing && !settings->no_source)
        message_info(
            "no text for %zu of %zu source files: --source-map OLD=NEW says where they are",
            annotator->files_missing, annotator->hits.files.count);
    if (!annotator->hits.modules.count && settings->modules.count)
        message_warning("no hits in a module that --module names; --modules lists them");
    else if (!settings->inclusive && blocked > profile->count / 2)
        message_info("most hits are in blocked threads: --inclusive shows the calls that they wait "
                     "in, and --state running leaves them out");
    else if (!annotator->hits.files.count)
        message_info(
            "no hit has a source line: --modules shows which debug information is missing");
}

static struct error *render_source(struct view_context *context)
{
    const struct profile *profile = context->profile;
    struct annotator *annotator = context->state;
    struct hit_options options = listing_options(context->settings);
    annotator->context = context;
    line_hits_init(&annotator->hits, profile, &options);
    ARRAY_FOR_EACH(file, &annotator->hits.files)
        ARRAY_FOR_EACH(line, &file->lines)
            if (line->hits > annotator->hottest_line)
                annotator->hottest_line = line->hits;
    if (context->settings->output && strcmp(context->settings->output, "-") != 0)
        TRY(source_tree_init(&annotator->tree, context->settings->output));

    bool by_module = profile->machine_wide || !profile_is_wall_clock(profile);
    if (by_module) {
        ARRAY_FOR_EACH(module, &annotator->hits.modules)
            TRY(annotate_module(annotator, module));
    } else {
        ARRAY_FOR_EACH(file, &annotator->hits.files)
            TRY(annotate_file(annotator, file));
    }
    print_totals(context, &annotator->hits);
    if (by_module)
        print_origins(context);
    fflush(context->out);
    advise(annotator);
    return NULL;
}

static void annotator_deinit(void *state)
{
    struct annotator *annotator = state;
    line_hits_deinit(&annotator->hits);
    source_tree_deinit(&annotator->tree);
}

const struct view source_view = {
    .name = "source",
    .help = "source files with the hits of each line",
    .flags = VIEW_NEEDS_SAMPLES | VIEW_DIRECTORY,
    .state_size = sizeof(struct annotator),
    .render = render_source,
    .deinit = annotator_deinit,
};
