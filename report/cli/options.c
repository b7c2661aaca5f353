#include "report/cli/options.h"

#include "base/clock.h"
#include "base/message.h"
#include "base/number.h"
#include "base/options.h"
#include "base/text.h"
#include "report/cli/views.h"
#include "report/common/host_list.h"

enum option_id {
    OPTION_FORMAT,
    OPTION_OUTPUT,
    OPTION_JSON,
    OPTION_DIFF,
    OPTION_CHECK,
    OPTION_EXPECT_HOSTS,
    OPTION_EXPECT_RANKS,
    OPTION_NATIVE,
    OPTION_LONG,
    OPTION_THREAD_NAMES,
    OPTION_MODULES,
    OPTION_SYMBOLIZE,
    OPTION_HOST,
    OPTION_PID,
    OPTION_TID,
    OPTION_THREAD,
    OPTION_STATE,
    OPTION_FROM,
    OPTION_TO,
    OPTION_FOCUS,
    OPTION_IGNORE,
    OPTION_CONTEXT,
    OPTION_INCLUSIVE,
    OPTION_NO_SOURCE,
    OPTION_MODULE,
    OPTION_SOURCE_MAP,
    OPTION_DEBUG_DIR,
    OPTION_SYSROOT,
    OPTION_STORE,
    OPTION_NO_DEBUGINFOD,
    OPTION_EXEC,
    OPTION_SKIP,
    OPTION_MAX_TRACES,
    OPTION_WINDOW,
    OPTION_QUIET,
    OPTION_VERBOSE,
};

static const struct option_spec specs[] = {
    {.help = "Output"},
    {"format", 0, "NAME", "one of the formats below (summary)", OPTION_FORMAT},
    {"output", 'o', "PATH", "write there; a telling suffix picks the format", OPTION_OUTPUT},
    {"json", 0, NULL, "print JSON", OPTION_JSON},
    {"diff", 0, "BASE", "compare with an earlier recording", OPTION_DIFF},
    {"check", 0, NULL, "with --format hang, exit with 3 if it is a hang", OPTION_CHECK},
    {"expect-hosts", 0, "LIST", "in hang, name any of node[01-16],... or @FILE that is missing",
     OPTION_EXPECT_HOSTS},
    {"expect-ranks", 0, "N", "in hang, name any of ranks 0 to N-1 that is missing",
     OPTION_EXPECT_RANKS},
    {"native", 0, NULL, "an interpreter's own frames in place of the language's", OPTION_NATIVE},
    {"long", 0, NULL, "longer tables in summary, locks and stalls (repeatable)", OPTION_LONG},
    {"thread-names", 0, NULL, "in folded, start each stack with its thread's name",
     OPTION_THREAD_NAMES},
    {"modules", 0, NULL, "the same as --format modules", OPTION_MODULES},
    {"symbolize", 0, NULL, "the same as --format symbolize", OPTION_SYMBOLIZE},
    {.help = "Filters"},
    {"host", 0, "GLOB", "only hosts with such a name (repeatable)", OPTION_HOST},
    {"pid", 0, "N[,N]", "only these processes", OPTION_PID},
    {"tid", 0, "N[,N]", "only these threads", OPTION_TID},
    {"thread", 0, "GLOB", "only threads with such a name (repeatable)", OPTION_THREAD},
    {"state", 0, "STATE", "running, blocked, cpu (on one) or runnable (waiting for one)",
     OPTION_STATE},
    {"from", 0, "T", "from this time: 1.5 or 2m after the start, or Unix", OPTION_FROM},
    {"to", 0, "T", "up to this time", OPTION_TO},
    {"focus", 0, "RE", "only stacks with a function that matches", OPTION_FOCUS},
    {"ignore", 0, "RE", "no stacks with a function that matches", OPTION_IGNORE},
    {.help = "Annotated source"},
    {"context", 'w', "LINES", "only this many lines or instructions around hits", OPTION_CONTEXT},
    {"inclusive", 0, NULL, "credit call sites too", OPTION_INCLUSIVE},
    {"no-source", 0, NULL, "put no source text in any format", OPTION_NO_SOURCE},
    {"module", 0, "GLOB", "only this binary or build-id (repeatable)", OPTION_MODULE},
    {"source-map", 0, "OLD=NEW", "look for sources under NEW (repeatable)", OPTION_SOURCE_MAP},
    {.help = "Finding binaries"},
    {"debug-dir", 0, "DIR", "also look here for debug files (repeatable)", OPTION_DEBUG_DIR},
    {"sysroot", 0, "DIR", "a copy of the recorded machine's files", OPTION_SYSROOT},
    {"store", 0, "DIR", "the build-id store that psample filled", OPTION_STORE},
    {"no-debuginfod", 0, NULL, "download nothing", OPTION_NO_DEBUGINFOD},
    {.help = "Traces"},
    {"exec", 0, "NAME", "only the processes from an exec of NAME on", OPTION_EXEC},
    {"skip", 0, "N", "leave out the first N traces of a folder", OPTION_SKIP},
    {"max-traces", 0, "N", "read at most N traces", OPTION_MAX_TRACES},
    {"window", 0, "N", "events in a window of positions (10)", OPTION_WINDOW},
    {.help = "Messages"},
    {"quiet", 'q', NULL, "only warnings and errors", OPTION_QUIET},
    {"verbose", 'v', NULL, "where names came from; every frame in hang", OPTION_VERBOSE},
};

static struct error *choose_view(struct report_settings *settings, const char *name)
{
    const struct view *view = view_by_name(name);
    if (!view) {
        CLEANUP_FREE char *names = view_names(0);
        return error_usage("'%s' is not one of %s", name, names);
    }
    if (settings->view && settings->view != view)
        return error_usage("the format is already %s", settings->view->name);
    settings->view = view;
    return NULL;
}

static struct error *parse_ids(const char *argument, id_array *ids)
{
    for (const char *cursor = argument;; cursor++) {
        uint64_t id;
        if (!scan_unsigned(&cursor, &id) || id > INT32_MAX || (*cursor && *cursor != ','))
            return error_usage("'%s' is not an id, or ids with commas between", argument);
        ARRAY_PUSH(ids, (pid_t)id);
        if (!*cursor)
            return NULL;
    }
}

static struct error *parse_time_bound(const char *argument, struct time_bound *bound)
{
    /* No recording lasts three years, and none was made before 1973. */
    const int64_t earliest_unix_time = 100000000 * NS_PER_SECOND;
    *bound = (struct time_bound){.given = true};
    if (parse_seconds(argument, &bound->time)) {
        bound->absolute = bound->time >= earliest_unix_time;
        return NULL;
    }
    DESTROY(error) struct error *error = option_duration(argument, &bound->time);
    if (!error || strcmp(argument, "0s") == 0 || strcmp(argument, "0ms") == 0)
        return NULL;
    return error_usage("'%s' is neither a time from the start (1.5, 200ms, 5m) nor a Unix time",
                       argument);
}

static void pattern_destroy(regex_t *pattern)
{
    if (pattern)
        regfree(pattern);
    free(pattern);
}

static struct error *parse_pattern(const char *argument, regex_t **pattern)
{
    if (*pattern)
        return error_usage("give it once, with the patterns joined by |");
    CLEANUP_FREE regex_t *compiled = mem_alloc(sizeof *compiled);
    int failure = regcomp(compiled, argument, REG_EXTENDED | REG_NOSUB);
    if (failure) {
        char cause[128];
        regerror(failure, compiled, cause, sizeof cause);
        return error_usage("'%s' is not a regular expression: %s", argument, cause);
    }
    *pattern = TAKE(compiled);
    return NULL;
}

static struct error *parse_state(const char *argument, enum state_filter *state)
{
    static const char *const choices[] = {"running", "blocked", "cpu", "runnable"};
    size_t index;
    TRY(option_choice(argument, choices, COUNT_OF(choices), &index));
    *state = (enum state_filter)(STATE_RUNNING + index);
    return NULL;
}

static struct error *parse_source_map(const char *argument, struct report_settings *settings)
{
    const char *equals = strchr(argument, '=');
    if (!equals)
        return error_usage("'%s' is not OLD=NEW", argument);
    ARRAY_PUSH(&settings->source_maps,
               (struct source_map){mem_strndup(argument, (size_t)(equals - argument)), equals + 1});
    return NULL;
}

/* A mistyped place would look like one that lacks the files. */
static struct error *check_readable(const char *path)
{
    return access(path, R_OK) == 0 ? NULL : error_from_errno(errno, "%s", path);
}

static struct error *parse_count(const char *argument, int64_t minimum, uint64_t *count)
{
    int64_t value;
    TRY(option_integer(argument, minimum, INT32_MAX, &value));
    *count = (uint64_t)value;
    return NULL;
}

static struct error *parse_positive(const char *argument, int64_t maximum, uint32_t *number)
{
    int64_t value;
    TRY(option_integer(argument, 1, maximum, &value));
    *number = (uint32_t)value;
    return NULL;
}

static struct error *apply_filter(struct report_filters *filters, int id, const char *argument)
{
    switch (id) {
    case OPTION_HOST:
        ARRAY_PUSH(&filters->host_globs, argument);
        return NULL;
    case OPTION_PID:
        return parse_ids(argument, &filters->pids);
    case OPTION_TID:
        return parse_ids(argument, &filters->tids);
    case OPTION_STATE:
        return parse_state(argument, &filters->state);
    case OPTION_FROM:
        return parse_time_bound(argument, &filters->from);
    case OPTION_TO:
        return parse_time_bound(argument, &filters->to);
    case OPTION_FOCUS:
        return parse_pattern(argument, &filters->focus);
    case OPTION_IGNORE:
        return parse_pattern(argument, &filters->ignore);
    default:
        ARRAY_PUSH(&filters->thread_globs, argument);
        return NULL;
    }
}

static struct error *apply(void *context, int id, const char *argument)
{
    struct report_settings *settings = context;
    switch (id) {
    case OPTION_FORMAT:
        return choose_view(settings, argument);
    case OPTION_MODULES:
        return choose_view(settings, "modules");
    case OPTION_SYMBOLIZE:
        return choose_view(settings, "symbolize");
    case OPTION_CONTEXT:
        return option_integer(argument, 0, INT32_MAX, &settings->context_lines);
    case OPTION_SOURCE_MAP:
        return parse_source_map(argument, settings);
    case OPTION_SKIP:
        return parse_count(argument, 0, &settings->skip_traces);
    case OPTION_MAX_TRACES:
        return parse_count(argument, 1, &settings->max_traces);
    case OPTION_WINDOW:
        return parse_positive(argument, 10000, &settings->window);
    case OPTION_EXPECT_HOSTS:
        return host_list_parse(argument, &settings->expected.hosts);
    case OPTION_EXPECT_RANKS:
        return parse_positive(argument, INT32_MAX, &settings->expected.ranks);
    case OPTION_OUTPUT:
        settings->output = strcmp(argument, "-") == 0 ? NULL : argument;
        break;
    case OPTION_JSON:
        settings->json = true;
        break;
    case OPTION_CHECK:
        settings->check = true;
        break;
    case OPTION_LONG:
        settings->longer++;
        break;
    case OPTION_THREAD_NAMES:
        settings->thread_names = true;
        break;
    case OPTION_NATIVE:
        settings->native = true;
        break;
    case OPTION_DIFF:
        settings->diff_base = argument;
        break;
    case OPTION_INCLUSIVE:
        settings->inclusive = true;
        break;
    case OPTION_NO_SOURCE:
        settings->no_source = true;
        break;
    case OPTION_MODULE:
        ARRAY_PUSH(&settings->modules, argument);
        break;
    case OPTION_DEBUG_DIR:
        ARRAY_PUSH(&settings->debug_directories, argument);
        return check_readable(argument);
    case OPTION_SYSROOT:
        settings->sysroot = argument;
        return check_readable(argument);
    case OPTION_STORE:
        settings->store = argument;
        break;
    case OPTION_NO_DEBUGINFOD:
        settings->no_debuginfod = true;
        break;
    case OPTION_EXEC:
        settings->exec_name = argument;
        break;
    case OPTION_QUIET:
        message_set_verbosity(VERBOSITY_QUIET);
        break;
    case OPTION_VERBOSE:
        message_set_verbosity(VERBOSITY_VERBOSE);
        break;
    default:
        return apply_filter(&settings->filters, id, argument);
    }
    return NULL;
}

static struct error *choose_default_view(struct report_settings *settings)
{
    const struct view *view = settings->output ? view_by_suffix(settings->output) : NULL;
    bool contradicts_json = view && settings->json && !(view->flags & VIEW_JSON);
    settings->view = view && !contradicts_json ? view : &summary_view;
    if (view && view->flags & VIEW_RECORDING)
        return error_usage("-o %s: -o names the report to write. To read that recording leave out "
                           "-o; to write one add --symbolize",
                           settings->output);
    return NULL;
}

static struct error *check_view_accepts(const struct view *view, unsigned flag, const char *option)
{
    if (view->flags & flag)
        return NULL;
    CLEANUP_FREE char *names = view_names(flag);
    return error_usage("%s does not work with %s, only with %s", option, view->name, names);
}

static struct error *check_settings(const struct report_settings *settings)
{
    const struct report_filters *filters = &settings->filters;
    if (settings->json)
        TRY(check_view_accepts(settings->view, VIEW_JSON, "--json"));
    if (settings->check && settings->view != &hang_view)
        return error_usage("--check works only with --format hang");
    if ((settings->expected.hosts.entries.count || settings->expected.ranks) &&
        settings->view != &hang_view)
        return error_usage("--expect-hosts and --expect-ranks work only with --format hang");
    if (settings->thread_names && settings->view != &folded_view)
        return error_usage("--thread-names works only with --format folded");
    if (settings->diff_base)
        TRY(check_view_accepts(settings->view, VIEW_DIFF, "--diff"));
    if (settings->view->flags & VIEW_RECORDING && report_filters_any(filters))
        return error_usage("--symbolize copies the whole recording: filter when you read the copy");
    if (filters->from.given && filters->to.given &&
        filters->from.absolute == filters->to.absolute && filters->from.time > filters->to.time)
        return error_usage("--from is later than --to");
    return NULL;
}

static void print_formats(void)
{
    view_print_list(stdout);
}

struct error *report_settings_parse(struct report_settings *settings, int argc, char **argv)
{
    static const struct command_line command_line = {
        .usage =
            "Usage: psample-report [OPTION...] [FILE...]\n"
            "Says where the time goes and who waits for whom. FILE is a recording (psample.smp;\n"
            "- is stdin) or a folder of them, an strace log, a folder of LTTng traces, folded\n"
            "stacks, the text of perf script or a pprof profile. Several files add up.\n",
        .specs = specs,
        .spec_count = COUNT_OF(specs),
        .apply = apply,
        .print_more_help = print_formats,
    };
    *settings =
        (struct report_settings){.context_lines = -1, .max_traces = UINT64_MAX, .window = 10};
    int first_operand;
    TRY(options_parse(&command_line, argc, argv, settings, &first_operand));
    for (int i = first_operand; i < argc; i++)
        ARRAY_PUSH(&settings->inputs, mem_strdup(argv[i]));
    if (!settings->inputs.count)
        ARRAY_PUSH(&settings->inputs, mem_strdup("psample.smp"));
    if (!settings->view)
        TRY(choose_default_view(settings));
    if (settings->output && text_ends_with(settings->output, ".json") &&
        settings->view->flags & VIEW_JSON)
        settings->json = true;
    return check_settings(settings);
}

void report_settings_deinit(struct report_settings *settings)
{
    ARRAY_FOR_EACH(input, &settings->inputs)
        free(*input);
    ARRAY_FOR_EACH(map, &settings->source_maps)
        free((char *)map->old_prefix);
    ARRAY_DEINIT(&settings->inputs);
    ARRAY_DEINIT(&settings->source_maps);
    ARRAY_DEINIT(&settings->modules);
    ARRAY_DEINIT(&settings->debug_directories);
    ARRAY_DEINIT(&settings->filters.pids);
    ARRAY_DEINIT(&settings->filters.tids);
    ARRAY_DEINIT(&settings->filters.thread_globs);
    ARRAY_DEINIT(&settings->filters.host_globs);
    interner_deinit(&settings->expected.hosts);
    pattern_destroy(settings->filters.focus);
    pattern_destroy(settings->filters.ignore);
}
