/* The choice of engine, and what concerns the whole recording. */
#include "base/message.h"
#include "sampler/engine/trace/function/cost.h"
#include "sampler/engine/trace/function/internal.h"
#include "sampler/engine/trace/function/no_match.h"

#include <inttypes.h>

void function_tracer_fail(struct function_tracer *tracer, struct error *error)
{
    if (tracer->failure || tracer->has_failed)
        error_destroy(error);
    else
        tracer->failure = error;
}

void function_tracer_post_cost(struct function_tracer *tracer, int64_t cost)
{
    struct probe_cost_record record = {tracer->uses_uprobes ? "perf" : "ptrace", cost};
    tracer->cost_measured = true;
    if (cost)
        pipeline_post_record(tracer->host.pipeline,
                             &(struct record){RECORD_PROBE_COST, .probe_cost = record});
}

static struct error *choose_engine(struct function_tracer *tracer)
{
    enum engine_choice choice = tracer->host.settings->sampling.engine;
    if (choice != ENGINE_PTRACE) {
        DESTROY(error) struct error *refusal = uprobe_events_init(&tracer->uprobes);
        tracer->uses_uprobes = !refusal;
        if (!refusal || choice == ENGINE_PERF)
            return TAKE(refusal);
        message_verbose("%s", refusal->message);
    }
    if (!ARCH_HAS_BREAKPOINTS)
        return error_create("on aarch64, --func works only through uprobes, which need root; "
                            "--engine ptrace sets breakpoints, and is for x86");
    if (!tracer->host.launched)
        message_warning(
            "using breakpoints: kill -9 of psample (pid %d) still restores the code, but "
            "kill -9 of its worker (pid %d) would crash the target",
            getppid(), getpid());
    tracer->breakpoint = &arch_preferred_breakpoint;
    int64_t cost = probe_cost_of_breakpoints(tracer->breakpoint);
    if (!cost) {
        tracer->breakpoint = &arch_plain_breakpoint;
        cost = probe_cost_of_breakpoints(tracer->breakpoint);
    }
    function_tracer_post_cost(tracer, cost);
    return NULL;
}

struct error *function_tracer_create(const struct engine_host *host, struct record_sink sink,
                                     struct function_tracer **out)
{
    CLEANUP_FREE struct function_tracer *tracer = mem_zalloc(1, sizeof *tracer);
    tracer->host = *host;
    tracer->sink = sink;
    TRY(choose_engine(tracer));
    catalog_init(&tracer->catalog, &host->settings->trace);
    *out = TAKE(tracer);
    return NULL;
}

static void note_obstacles(const struct function_tracer *tracer)
{
    const struct traced_function *first = NULL;
    uint64_t count = 0;
    ARRAY_FOR_EACH(file, &tracer->catalog.files)
        ARRAY_FOR_EACH(function, &(*file)->functions)
            if (function->obstacle && count++ == 0)
                first = function;
    if (first)
        pipeline_post_note(
            tracer->host.pipeline, "not-traced", 0, count, true,
            "%" PRIu64 " of the matching functions could not be traced (see --list-funcs): %s %s",
            count, first->name, first->obstacle);
}

static void post_notes(const struct function_tracer *tracer)
{
    struct pipeline *pipeline = tracer->host.pipeline;
    if (tracer->lost_hits)
        pipeline_post_note(pipeline, "lost-calls", 0, tracer->lost_hits, true,
                           "%" PRIu64 " function entries and returns came too fast and were lost; "
                           "the calls around each gap are marked unfinished",
                           tracer->lost_hits);
    if (tracer->blind_ends)
        pipeline_post_note(pipeline, "tail-jump", 0, tracer->blind_ends, false,
                           "%" PRIu64 " calls, the first of %s, end at a tail jump that could not "
                           "be followed, so their time leaves out the function that they jump to",
                           tracer->blind_ends, tracer->blind_function);
    if (!tracer->has_failed)
        note_obstacles(tracer);
}

void function_tracer_destroy(struct function_tracer *tracer)
{
    post_notes(tracer);
    DESTROY(error) struct error *unreported = function_tracer_check(tracer, true);
    if (unreported)
        message_warning("%s", unreported->message);
    if (tracer->uses_uprobes)
        uprobe_events_deinit(&tracer->uprobes);
    catalog_deinit(&tracer->catalog);
    free(tracer);
}

bool function_tracer_poll(struct function_tracer *tracer)
{
    if (!tracer->uses_uprobes)
        return false;
    for (struct probed_space *space = tracer->spaces; space; space = space->next) {
        for (struct probed_thread *thread = space->threads; thread; thread = thread->next)
            probed_thread_drain(thread);
        probed_space_refresh(space);
    }
    return true;
}

/* A running program has loaded what it needs, so there a name is a mistake, unless its library is
 * named too. */
static bool may_match_later(const struct function_tracer *tracer,
                            const struct function_pattern *pattern)
{
    if (pattern->obstacle || (pattern->module && pattern->module_seen))
        return false;
    if (tracer->host.launched || tracer->host.settings->targets.follow_children)
        return catalog_may_grow(&tracer->catalog) && (tracer->host.launched || pattern->module);
    return pattern->module != NULL;
}

static struct error *check_patterns(struct function_tracer *tracer, bool targets_ended)
{
    bool has_started = tracer->libraries_loaded || !tracer->host.launched;
    if (!tracer->catalog.files.count || !(targets_ended || has_started) ||
        (tracer->waits_for_match && !targets_ended))
        return NULL;
    ARRAY_FOR_EACH(pattern, &tracer->catalog.patterns) {
        if (pattern->matched)
            continue;
        if (targets_ended || !may_match_later(tracer, pattern))
            return no_match_explain(&tracer->catalog, pattern);
        message_info("nothing matches '%s' yet; waiting for code that is loaded later",
                     pattern->text);
        tracer->waits_for_match = true;
    }
    return NULL;
}

void function_tracer_libraries_loaded(struct function_tracer *tracer)
{
    if (tracer->libraries_loaded || !tracer->host.launched)
        return;
    tracer->libraries_loaded = true;
    struct error *mistake = check_patterns(tracer, false);
    /* None of the command's own code has run, and with a mistaken name none should. */
    if (mistake)
        kill(tracer->host.pids[0], SIGKILL);
    function_tracer_fail(tracer, mistake);
}

struct error *function_tracer_check(struct function_tracer *tracer, bool targets_ended)
{
    if (!tracer->failure && !tracer->has_failed)
        tracer->failure = check_patterns(tracer, targets_ended);
    tracer->has_failed |= tracer->failure != NULL;
    return TAKE(tracer->failure);
}

void function_tracer_withdraw(struct function_tracer *tracer)
{
    tracer->withdrawn = true;
    for (struct probed_space *space = tracer->spaces; space; space = space->next)
        if (!tracer->uses_uprobes)
            breakpoints_remove(&space->breakpoints, &space->loaded);
}
