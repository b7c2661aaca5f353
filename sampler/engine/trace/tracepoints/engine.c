#include "sampler/engine/trace/tracepoints/engine.h"

#include "base/clock.h"
#include "sampler/engine/perf/engines.h"
#include "sampler/engine/trace/tracepoints/follower.h"

#include <inttypes.h>
#include <sys/param.h>

#define SAMPLER_INTERVAL (5 * NS_PER_MS)
#define CENSUS_INTERVAL (500 * NS_PER_MS)
/* With this much waiting to be written, events wait in the ring. */
enum { BACKLOG_LIMIT = 48 << 20 };

struct tracepoint_engine {
    struct engine engine;
    struct follower follower;
    struct trace_program *program;
    struct engine *sampler;
    struct trace_losses noted;
    int64_t next_census;
};

static struct tracepoint_engine *engine_of(struct engine *engine)
{
    return (struct tracepoint_engine *)engine;
}

static void dispatch(struct follower *follower, struct heard_thread *thread,
                     const struct event *event, const struct copies *copies)
{
    switch ((enum event_kind)event->kind) {
    case EVENT_ENTRY:
        follower_enter(follower, thread, event, copies);
        break;
    case EVENT_RETURN:
        follower_return(follower, thread, event, copies);
        break;
    case EVENT_MAPPING:
        follower_post_mappings(follower, event->pid, event->time, copies);
        break;
    case EVENT_SIGNAL:
        follower_signal(follower, thread, event);
        break;
    case EVENT_SPAWN:
        follower_spawn(follower, thread, event, copies);
        break;
    case EVENT_EXEC:
        follower_exec(follower, thread, event, copies);
        break;
    case EVENT_EXIT:
        follower_exit(follower, thread, event);
        break;
    case EVENT_PIECES:
        break;
    }
}

/* Its birth, or its exec, was lost. */
static struct heard_thread *adopt(struct follower *follower, const struct event *event)
{
    struct heard_process *process = follower_find_process(follower, event->pid);
    return follower_add(follower, process ? process : follower_add_process(follower, event->pid),
                        event->tid);
}

static void handle_event(void *context, const struct event *event, size_t size)
{
    struct follower *follower = context;
    struct heard_thread *thread = follower_find(follower, event->tid);
    struct copies copies = {(const char *)(event + 1), size - sizeof *event, PIECE_MEMORY, NULL};
    if (!thread && event->kind == EVENT_SIGNAL)
        return;
    if (!thread)
        thread = adopt(follower, event);
    if (event->kind != EVENT_PIECES && !event->earlier_parts) {
        dispatch(follower, thread, event, &copies);
        return;
    }
    if (!event->earlier_parts)
        thread->parts.length = 0;
    buffer_append(&thread->parts, copies.pieces, copies.size);
    if (event->kind == EVENT_PIECES)
        return;
    CLEANUP(buffer_deinit) struct buffer whole = thread->parts;
    thread->parts = (struct buffer){0};
    dispatch(follower, thread, event,
             &(struct copies){whole.data, whole.length, PIECE_MEMORY, NULL});
}

static void note_loss(struct pipeline *pipeline, const char *topic, uint64_t count, uint64_t noted,
                      const char *text)
{
    if (count > noted)
        pipeline_post_note(pipeline, topic, 0, count - noted, !noted, "%s", text);
}

static void note_losses(struct tracepoint_engine *engine)
{
    struct pipeline *pipeline = engine->follower.host.pipeline;
    struct trace_losses losses = trace_program_losses(engine->program);
    note_loss(pipeline, NOTE_LOST_CALLS, losses.calls, engine->noted.calls,
              "syscalls were lost, as they came faster than they could be written, so counts are "
              "too low; list fewer, or use --slower-than or --failed");
    note_loss(pipeline, NOTE_LOST_EVENTS, losses.others, engine->noted.others,
              "signals, forks, execs or exits were lost");
    note_loss(pipeline, NOTE_SKIPPED_EVENTS, losses.skipped_runs, engine->noted.skipped_runs,
              "the kernel passed over events on a processor where it had preempted the tracing, "
              "so counts may be too low; --engine ptrace misses none");
    engine->follower.doubts_lives = losses.others || losses.skipped_runs;
    engine->noted = losses;
}

static struct error *serve(struct engine *base, int64_t deadline)
{
    struct tracepoint_engine *engine = engine_of(base);
    struct follower *follower = &engine->follower;
    bool had_threads = follower->threads != NULL, is_woken = false;
    for (int64_t next_sampling = 0;;) {
        bool is_held_up = pipeline_backlog(follower->host.pipeline) > BACKLOG_LIMIT;
        bool is_drained =
            !is_held_up && trace_program_read(engine->program, handle_event, follower);
        follower_post_endings(follower, ENDINGS_DUE);
        int64_t now = clock_monotonic();
        if (now >= engine->next_census) {
            engine->next_census = now + CENSUS_INTERVAL;
            note_losses(engine);
            if (is_drained)
                follower_take_census(follower);
        }
        bool ends = is_woken || now >= deadline || (had_threads && !follower->threads);
        if (ends || now >= next_sampling) {
            TRY(engine->sampler->ops->serve(engine->sampler, 0));
            next_sampling = now + SAMPLER_INTERVAL;
        }
        if (ends)
            return NULL;
        if (is_drained || is_held_up)
            is_woken = !perf_engine_sleep(&follower->host,
                                          is_held_up ? -1 : trace_program_fd(engine->program),
                                          MIN(deadline, next_sampling));
    }
}

static void request(struct engine *base, const struct capture_request *request)
{
    struct engine *sampler = engine_of(base)->sampler;
    sampler->ops->request(sampler, request);
}

static void forget_thread(struct engine *base, pid_t tid)
{
    struct engine *sampler = engine_of(base)->sampler;
    if (sampler && sampler->ops->forget_thread)
        sampler->ops->forget_thread(sampler, tid);
}

static bool has_targets(const struct engine *base)
{
    return ((const struct tracepoint_engine *)base)->follower.threads != NULL;
}

static void destroy(struct engine *base)
{
    struct tracepoint_engine *engine = engine_of(base);
    int64_t end = trace_program_detach(engine->program);
    while (!trace_program_read(engine->program, handle_event, &engine->follower))
        continue;
    follower_write_unfinished(&engine->follower, end);
    note_losses(engine);
    if (engine->noted.calls) {
        CLEANUP_FREE char *text = mem_format("syscalls lost in all: %" PRIu64, engine->noted.calls);
        pipeline_post_warning(engine->follower.host.pipeline, text);
    }
    struct engine *sampler = TAKE(engine->sampler);
    if (sampler)
        sampler->ops->destroy(sampler);
    follower_deinit(&engine->follower);
    free(engine);
}

static const struct engine_ops with_rounds = {.request = request,
                                              .serve = serve,
                                              .forget_thread = forget_thread,
                                              .has_targets = has_targets,
                                              .destroy = destroy,
                                              .stays_attached = true};
static const struct engine_ops without_rounds = {
    .serve = serve, .destroy = destroy, .replaces_rounds = true, .stays_attached = true};

static struct error *start(struct tracepoint_engine *engine)
{
    struct follower *follower = &engine->follower;
    TRY(trace_writer_init(&follower->writer, &follower->host));
    TRY(perf_engine_create(&follower->host, &engine->sampler));
    follower->announces = !engine->sampler->ops->replaces_rounds;
    engine->engine.ops = follower->announces ? &with_rounds : &without_rounds;
    return follower_attach(follower);
}

struct error *tracepoint_engine_create(const struct engine_host *host, struct engine **created)
{
    struct tracepoint_engine *engine = mem_zalloc(1, sizeof *engine);
    engine->follower.host = *host;
    engine->program = host->trace_program;
    struct error *error = start(engine);
    if (error)
        destroy(&engine->engine);
    else
        *created = &engine->engine;
    return error;
}
