#include "sampler/inspect/runtime/runtime.h"

#include "base/hash.h"
#include "format/writer.h"
#include "sampler/inspect/runtime/names.h"
#include "sampler/target/space/code.h"

static const struct runtime_ops *const runtimes[] = {&python_runtime, &go_runtime, &jvm_runtime};

struct described_thread {
    pid_t tid;
    uint64_t written; /* a hash of its last record */
    UT_hash_handle hh;
};

struct runtime {
    struct runtime_host host;
    const struct runtime_ops *ops;
    void *state; /* NULL until one is found */
    uint64_t last_region;
    char *version, *problem;
    bool described;
    struct described_thread *threads;
    struct frame_array frames, with_kernel;
    struct buffer text;
};

static struct runtime *runtime_of(const struct runtime_host *host)
{
    return (struct runtime *)host;
}

struct runtime *runtime_create(const struct runtime_host *host)
{
    struct runtime *runtime = mem_zalloc(1, sizeof *runtime);
    runtime->host = *host;
    return runtime;
}

void runtime_destroy(struct runtime *runtime)
{
    if (!runtime)
        return;
    if (runtime->state)
        runtime->ops->close(runtime->state);
    HASH_DESTROY_ALL(runtime->threads, free);
    ARRAY_DEINIT(&runtime->frames);
    ARRAY_DEINIT(&runtime->with_kernel);
    buffer_deinit(&runtime->text);
    free(runtime->version);
    free(runtime->problem);
    free(runtime);
}

static void send_record(const struct runtime *runtime, const struct record *record)
{
    runtime->host.sink.accept(runtime->host.sink.context, record);
}

static void send_description(struct runtime *runtime)
{
    if (runtime->described)
        return;
    runtime->described = true;
    const struct runtime_record description = {runtime->host.target->pid, runtime->ops->language,
                                               runtime->version, runtime->problem};
    send_record(runtime, &(struct record){RECORD_RUNTIME, .runtime = description});
}

static bool replace_text(char **kept, const char *text)
{
    if (*kept && text ? strcmp(*kept, text) == 0 : *kept == text)
        return false;
    free(*kept);
    *kept = text ? mem_strdup(text) : NULL;
    return true;
}

void runtime_describe(const struct runtime_host *host, const char *version, const char *problem)
{
    struct runtime *runtime = runtime_of(host);
    if (replace_text(&runtime->version, version))
        runtime->described = false;
    if (replace_text(&runtime->problem, problem))
        runtime->described = false;
}

struct stack_frame runtime_frame(const struct runtime_host *host,
                                 const struct runtime_frame_record *description)
{
    struct runtime_frame_record frame = *description;
    frame.language = runtime_of(host)->ops->language;
    return (struct stack_frame){runtime_names_find(host->names, &frame), FRAME_RUNTIME};
}

void runtime_announce_stack(const struct runtime_host *host, const struct call_stack *stack)
{
    for (size_t i = 0; i < stack->frame_count; i++) {
        const struct stack_frame *frame = &stack->frames[i];
        if (frame->flags & FRAME_RUNTIME) {
            runtime_names_send(host->names, (uint32_t)frame->address);
            continue;
        }
        struct region *region = space_find_code(host->space, frame->address, false).present;
        if (region)
            space_use_region(host->space, region);
    }
}

bool runtime_thread_is_unmoved(const struct runtime_host *host, const struct snapshot *snapshot)
{
    struct run_mark mark;
    return host->target->is_one_instant ||
           (snapshot->blocked && target_read_run_mark(host->target, snapshot->tid, &mark) &&
            run_mark_unchanged(&snapshot->mark, &mark));
}

static bool try_region(void *context, const struct region *region)
{
    struct runtime *runtime = context;
    for (size_t i = 0; i < COUNT_OF(runtimes) && !runtime->state; i++) {
        runtime->ops = runtimes[i];
        runtime->state = runtime->ops->open(&runtime->host, region);
    }
    return runtime->state;
}

bool runtime_detect(struct runtime *runtime, int64_t time)
{
    if (!runtime->state) {
        space_begin_sample(runtime->host.space, time);
        space_visit_new_modules(runtime->host.space, &runtime->last_region, try_region, runtime);
    }
    return runtime->state;
}

bool runtime_still_waits(struct runtime *runtime, pid_t tid)
{
    return runtime->ops->still_waits(runtime->state, tid);
}

bool runtime_spares_blocked_threads(const struct runtime *runtime)
{
    return runtime && runtime->state && runtime->ops->spares_blocked_threads && !runtime->problem;
}

static void describe_thread(struct runtime *runtime, pid_t tid, const struct runtime_stack *stack)
{
    const struct record record = {RECORD_RUNTIME_THREAD,
                                  .runtime_thread = {runtime->host.target->pid, tid, stack->name,
                                                     stack->state, stack->internal}};
    struct described_thread *thread;
    HASH_FIND_INT(runtime->threads, &tid, thread);
    if (!thread) {
        thread = mem_zalloc(1, sizeof *thread);
        thread->tid = tid;
        HASH_ADD_INT(runtime->threads, tid, thread);
    }
    runtime->text.length = 0;
    record_write(&record, &runtime->text);
    uint64_t hash = hash_bytes(runtime->text.data, runtime->text.length);
    if (hash != thread->written)
        send_record(runtime, &record);
    thread->written = hash;
}

struct call_stack runtime_weave(struct runtime *runtime, const struct snapshot *snapshot,
                                const struct call_stack *stack, const struct registers *registers,
                                struct runtime_remarks *remarks)
{
    size_t in_kernel = snapshot->kernel_frame_count;
    struct runtime_sample sample = {snapshot, *stack, registers};
    if (in_kernel) {
        sample.native.frames += in_kernel;
        sample.native.frame_count -= in_kernel;
    }
    struct runtime_stack woven = {.frames = runtime->frames};
    woven.frames.count = 0;
    if (runtime->ops->read_stack)
        runtime->ops->read_stack(runtime->state, &sample, &woven);
    runtime->frames = woven.frames;
    woven.hints.internal = woven.internal;
    *remarks = (struct runtime_remarks){woven.hints, woven.heap_plan, woven.first_heap_plan,
                                        woven.retries_wait};
    send_description(runtime);
    if (woven.describes_thread)
        describe_thread(runtime, snapshot->tid, &woven);
    if (!woven.frames.count)
        return *stack;

    struct call_stack result = {woven.frames.items, woven.frames.count, woven.end};
    size_t most = 2 * runtime->host.settings->sampling.max_frames;
    if (result.frame_count > most)
        result = (struct call_stack){result.frames, most, STACK_END_MAX_FRAMES};
    runtime_announce_stack(&runtime->host, &result);
    if (!in_kernel)
        return result;
    runtime->with_kernel.count = 0;
    for (size_t i = 0; i < in_kernel + result.frame_count; i++)
        ARRAY_PUSH(&runtime->with_kernel,
                   i < in_kernel ? stack->frames[i] : result.frames[i - in_kernel]);
    return (struct call_stack){runtime->with_kernel.items, runtime->with_kernel.count, result.end};
}

void runtime_explain_wait(struct runtime *runtime, const struct inquiry *inquiry)
{
    if (runtime && runtime->state && runtime->ops->explain_wait)
        runtime->ops->explain_wait(runtime->state, inquiry);
}

struct runtime_watch runtime_tick(struct runtime *runtime, int64_t now, bool last)
{
    struct runtime_watch watch = {0};
    if (!runtime || !runtime->state)
        return watch;
    if (runtime->ops->tick)
        watch = runtime->ops->tick(runtime->state, now, last);
    send_description(runtime);
    return watch;
}

void runtime_thread_gone(struct runtime *runtime, pid_t tid)
{
    struct described_thread *thread = NULL;
    if (runtime && runtime->state && runtime->ops->thread_gone)
        runtime->ops->thread_gone(runtime->state, tid);
    if (runtime)
        HASH_FIND_INT(runtime->threads, &tid, thread);
    if (thread) {
        HASH_DEL(runtime->threads, thread);
        free(thread);
    }
}

void runtime_forget_sent(struct runtime *runtime)
{
    if (!runtime)
        return;
    runtime->described = false;
    HASH_DESTROY_ALL(runtime->threads, free);
}
