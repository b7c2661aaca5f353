/* The tracer as the session's engine. */
#include "sampler/engine/trace/tracepoints/engine.h"
#include "base/text.h"
#include "sampler/engine/trace/sample_probe.h"
#include "sampler/engine/trace/syscall_probe.h"
#include "sampler/engine/trace/trace.h"

/* How often the ring buffers of uprobes, and of a sampler beside us, are emptied. */
static const int64_t ring_interval = 5 * NS_PER_MS;

static struct tracer *tracer_of(struct engine *engine)
{
    return (struct tracer *)engine;
}

static void request(struct engine *engine, const struct capture_request *request)
{
    struct tracer *tracer = tracer_of(engine);
    if (tracer->sampler && !request->may_interrupt)
        tracer->sampler->ops->request(tracer->sampler, request);
    else if (request->may_interrupt || !SINK(tracer->host.sink, retry_without_perf, request->tid))
        sample_probe_request(tracer, request);
}

static void forget_thread(struct engine *engine, pid_t tid)
{
    struct engine *sampler = tracer_of(engine)->sampler;
    if (sampler && sampler->ops->forget_thread)
        sampler->ops->forget_thread(sampler, tid);
}

static int32_t current_syscall(struct engine *engine, pid_t tid)
{
    const struct tracee *tracee = tracer_find(tracer_of(engine), tid);
    return tracee && tracee->call.phase != PHASE_OUTSIDE ? tracee->call.number : NO_SYSCALL;
}

/* Each piece of work that is not over schedules itself again. */
static void run_due_work(struct tracer *tracer, int64_t now)
{
    tracer->next_due = INT64_MAX;
    tracer_expire_early_stops(tracer, now);
    for (struct tracee *tracee = tracer->tracees; tracee; tracee = tracee->hh.next) {
        if (tracee->spared)
            tracer_attend_spared(tracer, tracee, now);
        syscall_probe_attend(tracer, tracee, now);
        sample_probe_attend(tracer, tracee, now);
    }
    if (tracer->sampler)
        tracer_fail(tracer, tracer->sampler->ops->serve(tracer->sampler, 0));
    if ((tracer->functions && function_tracer_poll(tracer->functions)) || tracer->sampler)
        tracer_schedule(tracer, now + ring_interval);
}

static struct error *serve(struct engine *engine, int64_t deadline)
{
    struct tracer *tracer = tracer_of(engine);
    bool had_tracees = tracer->tracees != NULL, ended;
    tracer->queue.woken = false;
    for (int64_t now = clock_monotonic();;) {
        if (now >= tracer->next_due)
            run_due_work(tracer, now);
        tracer_handle_stops(tracer, deadline < tracer->next_due ? deadline : tracer->next_due);
        ended = had_tracees && !tracer->tracees;
        if (tracer->functions)
            tracer_fail(tracer, function_tracer_check(tracer->functions, ended));
        now = clock_monotonic();
        if (now >= deadline || tracer->queue.woken || tracer->failure || ended)
            break;
    }
    if (ended && tracer->sampler)
        run_due_work(tracer, clock_monotonic());
    return TAKE(tracer->failure);
}

static void destroy(struct engine *engine)
{
    struct tracer *tracer = tracer_of(engine);
    struct engine *sampler = TAKE(tracer->sampler); /* threads still exit while we detach */
    if (sampler)
        sampler->ops->destroy(sampler);
    tracer_detach(tracer);
    if (tracer->functions)
        function_tracer_destroy(tracer->functions);
    trace_writer_deinit(&tracer->writer);
    stop_queue_deinit(&tracer->queue);
    ARRAY_DEINIT(&tracer->early_stops);
    error_destroy(tracer->failure);
    free(tracer);
}

static const struct engine_ops with_rounds = {.request = request,
                                              .serve = serve,
                                              .forget_thread = forget_thread,
                                              .current_syscall = current_syscall,
                                              .destroy = destroy,
                                              .stays_attached = true};
static const struct engine_ops without_rounds = {
    .serve = serve, .destroy = destroy, .replaces_rounds = true, .stays_attached = true};

static struct error *accept_record(void *context, const struct record *record)
{
    trace_writer_post(context, record);
    return NULL;
}

static struct error *start(struct tracer *tracer, engine_constructor *create_sampler)
{
    const struct settings *settings = tracer->host.settings;
    TRY(trace_writer_init(&tracer->writer, &tracer->host));
    if (settings->trace.functions.count)
        TRY(function_tracer_create(&tracer->host,
                                   (struct record_sink){accept_record, &tracer->writer},
                                   &tracer->functions));
    DESTROY(error)
    struct error *refusal = create_sampler ? create_sampler(&tracer->host, &tracer->sampler) : NULL;
    if (refusal && !settings->sampling.prefers_perf)
        return TAKE(refusal);
    if (tracer->sampler && tracer->sampler->ops->replaces_rounds)
        tracer->engine.ops = &without_rounds;
    TRY(tracer_attach(tracer));
    return tracer->functions ? function_tracer_check(tracer->functions, false) : NULL;
}

struct error *trace_engine_create_beside(const struct engine_host *host,
                                         engine_constructor *create_sampler, struct engine **engine)
{
    if (host->trace_program)
        return tracepoint_engine_create(host, engine);
    struct tracer *tracer = mem_zalloc(1, sizeof *tracer);
    tracer->engine.ops = &with_rounds;
    tracer->host = *host;
    struct error *error = start(tracer, create_sampler);
    if (error)
        destroy(&tracer->engine);
    else
        *engine = &tracer->engine;
    return error;
}

struct error *trace_check_settings(const struct trace_settings *settings)
{
    DESTROY(syscall_table) struct syscall_table *table = NULL;
    ARRAY_FOR_EACH(pattern, &settings->functions)
        if (!**pattern || text_ends_with(*pattern, ":"))
            return error_usage("--func: '%s' names no function", *pattern);
    return syscall_table_create(settings->syscall_list, &table);
}
