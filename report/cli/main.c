#include "base/message.h"
#include "report/analysis/shortfalls.h"
#include "report/cli/destination.h"
#include "report/cli/options.h"
#include "report/model/load.h"
#include "report/view/view.h"
#include "resolve/resolver.h"

#include <sys/ioctl.h>
#include <sys/stat.h>

static struct error *load_base(const struct view_context *context, struct profile *base)
{
    const struct report_settings *settings = context->settings;
    char *path = (char *)settings->diff_base;
    /* Ids mean nothing in another run. */
    struct report_filters filters = settings->filters;
    filters.pids.count = filters.tids.count = filters.host_globs.count = 0;
    const struct load_request request = {
        .settings = settings,
        .paths = &path,
        .path_count = 1,
        .builder = {.filters = &filters, .resolver = context->resolver, .native = settings->native},
        .show_progress = true,
    };
    TRY(load_profile(&request, base));
    return base->count ? NULL : error_create("%s: no samples to compare with", path);
}

static struct error *load_inputs(struct view_context *context, struct profile *profile)
{
    const struct report_settings *settings = context->settings;
    const struct view *view = settings->view;
    bool streams_to_terminal = context->width && (view->record || view->span);
    const struct load_request request = {
        .settings = settings,
        .paths = settings->inputs.items,
        .path_count = settings->inputs.count,
        .builder = view_builder_options(context),
        .show_progress = !(view->flags & VIEW_LIVE) && !streams_to_terminal,
        .skips_damage = view == &hang_view,
    };
    if (settings->expected.hosts.entries.count || settings->expected.ranks)
        profile->expected = &settings->expected;
    return load_profile(&request, profile);
}

static struct error *explain_no_samples(const struct view_context *context)
{
    const struct profile *profile = context->profile;
    if (profile->filtered_out)
        return error_create("none of the %s samples passes the filters",
                            format_count(profile->filtered_out).text);
    if (report_filters_any(&context->settings->filters))
        return error_create("no sample passes the filters");
    const char *view = profile->calls ? "calls" : profile->syscalls ? "syscalls" : NULL;
    if (view)
        return error_create("%s needs samples, and the input is a trace: try --format %s",
                            context->settings->view->name, view);
    return error_create("the input has no samples");
}

/* These skew a profile, and take nothing from a verdict. */
static bool is_about_shares(const struct shortfall *shortfall)
{
    return strcmp(shortfall->topic, NOTE_CPU_WAIT) == 0 ||
           strcmp(shortfall->topic, NOTE_BIASED) == 0;
}

/* The summary shows these itself. */
static void report_shortfalls(const struct view_context *context)
{
    const struct profile *profile = context->profile;
    ARRAY_FOR_EACH(module, &profile->modules) {
        if (module->names_source)
            message_verbose("%s: %s", module->path, module->names_source);
    }
    const struct view *view = context->settings->view;
    if (view == &summary_view || view == &modules_view || view->flags & VIEW_LIVE)
        return;
    CLEANUP(shortfalls_deinit) shortfall_list shortfalls = {0};
    shortfalls_find(&shortfalls, profile);
    ARRAY_FOR_EACH(shortfall, &shortfalls) {
        if (shortfall->misleads && !(view == &hang_view && is_about_shares(shortfall)))
            message_warning("%s", shortfall->text);
        else
            message_verbose("%s", shortfall->text);
    }
}

static struct error *run_view(struct view_context *context, struct profile *profile,
                              struct profile *base)
{
    const struct view *view = context->settings->view;
    if (context->settings->diff_base) {
        TRY(load_base(context, base));
        context->base = base;
    }
    if (view->begin)
        TRY(view->begin(context));
    TRY(load_inputs(context, profile));
    if (base->count && profile->count && strcmp(base->event, profile->event) != 0)
        return error_create("samples of %s cannot be compared with samples of %s", profile->event,
                            base->event);
    if (view == &hang_view) {
        /* Nothing stands above the verdict. */
        TRY(view->render(context));
        if (fflush(context->out) != 0)
            return error_from_errno(errno, "cannot write the output");
        report_shortfalls(context);
        return NULL;
    }
    report_shortfalls(context);
    if (view->flags & VIEW_NEEDS_SAMPLES && !profile->count)
        return explain_no_samples(context);
    return view->render(context);
}

static bool is_same_file(const char *input, const struct stat *output)
{
    struct stat status;
    int result = strcmp(input, "-") == 0 ? fstat(STDIN_FILENO, &status) : stat(input, &status);
    return result == 0 && status.st_dev == output->st_dev && status.st_ino == output->st_ino;
}

static struct error *check_output_is_no_input(const struct report_settings *settings)
{
    struct stat output;
    if (!settings->output || stat(settings->output, &output) < 0 || !S_ISREG(output.st_mode))
        return NULL;
    bool clashes = settings->diff_base && is_same_file(settings->diff_base, &output);
    ARRAY_FOR_EACH(input, &settings->inputs)
        clashes |= is_same_file(*input, &output);
    return clashes ? error_usage("-o %s would replace an input", settings->output) : NULL;
}

static struct error *look_at_terminal(struct view_context *context)
{
    const struct view *view = context->settings->view;
    if (!isatty(fileno(context->out)))
        return NULL;
    if (view->flags & VIEW_BINARY)
        return error_usage("%s is not for a terminal: name a file with -o", view->name);
    struct winsize size = {0};
    ioctl(fileno(context->out), TIOCGWINSZ, &size);
    context->width = size.ws_col ? size.ws_col : 80;
    const char *no_color = getenv("NO_COLOR"), *terminal = getenv("TERM");
    context->color = !(no_color && no_color[0]) && !(terminal && strcmp(terminal, "dumb") == 0);
    return NULL;
}

static struct error *report(const struct report_settings *settings, int *exit_status)
{
    const struct view *view = settings->view;
    CLEANUP(destination_deinit) struct destination destination = DESTINATION_INIT;
    TRY(check_output_is_no_input(settings));
    TRY(destination_open(&destination, view->flags & VIEW_DIRECTORY ? NULL : settings->output,
                         view->flags & VIEW_RECORDING ? 0600 : 0666));
    DESTROY(resolver)
    struct resolver *resolver = resolver_create(&(struct resolver_settings){
        .debug_directories = settings->debug_directories.items,
        .debug_directory_count = settings->debug_directories.count,
        .sysroot = settings->sysroot,
        .store = settings->store,
        .no_debuginfod = settings->no_debuginfod,
    });
    CLEANUP(profile_deinit) struct profile profile = {0};
    CLEANUP(profile_deinit) struct profile base = {0};
    CLEANUP_FREE void *state = mem_zalloc(1, view->state_size + 1);
    struct view_context context = {.settings = settings,
                                   .profile = &profile,
                                   .resolver = resolver,
                                   .out = destination.out,
                                   .state = state};
    TRY(look_at_terminal(&context));
    struct error *error = run_view(&context, &profile, &base);
    if (view->deinit)
        view->deinit(state);
    message_status_clear();
    *exit_status = context.exit_status;
    return error ? error : destination_commit(&destination);
}

int main(int argc, char **argv)
{
    CLEANUP(report_settings_deinit) struct report_settings settings;
    struct error *error = report_settings_parse(&settings, argc, argv);
    int exit_status = EXIT_SUCCESS;
    if (!error)
        error = report(&settings, &exit_status);
    return error ? error_report(error) : exit_status;
}
