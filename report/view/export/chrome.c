/* Trace Event Format. Events are written as they are read; names follow at the end of each
 * recording, when they are final. */
#include "base/clock.h"
#include "report/analysis/syscall_stats.h"
#include "report/view/trace_print.h"

/* Added to a thread's id for the track of its samples. No real id is so large. */
#define SAMPLE_TRACK INT64_C(1000000000)

/* A function that the latest samples of a thread have all been in. */
struct open_frame {
    const char *name;
    bool is_syscall;
    int64_t start;
};

struct thread_tracks {
    bool has_events, has_samples;
    ARRAY(struct open_frame) frames; /* outermost first */
    int64_t end;
};

struct chrome_state {
    struct json json;
    uint32_t recording;
    struct lifetimes lifetimes;
    ARRAY(struct thread_tracks) threads; /* indexed like the lifetimes */
    struct buffer text;
    struct interner ids, numbers; /* a host and an id; the numbers that stand for them */
};

static struct json *output(struct view_context *context)
{
    struct json *json = &((struct chrome_state *)context->state)->json;
    if (!json->out) {
        json->out = context->out;
        json_begin_object(json, NULL);
        json_begin_array(json, "traceEvents");
    }
    return json;
}

/* A viewer knows tracks by their ids alone. One that another host has used is moved past all. */
static pid_t track_id(struct view_context *context, const struct lifetime *thread, pid_t id)
{
    enum { PAST_ALL_IDS = 1 << 22 };
    struct chrome_state *state = context->state;
    const uint32_t key[] = {thread->host, (uint32_t)id};
    bool added;
    uint32_t index = intern(&state->ids, key, sizeof key, &added);
    for (pid_t next = PAST_ALL_IDS + (pid_t)index; added && state->numbers.entries.count == index;
         id = next++)
        intern(&state->numbers, &id, sizeof id, NULL);
    return *(const pid_t *)state->numbers.entries.items[index].bytes;
}

static void begin_event(struct json *json, const char *phase, const char *name, pid_t pid,
                        int64_t tid)
{
    json_newline(json);
    json_begin_object(json, NULL);
    json_string(json, "name", name);
    json_string(json, "ph", phase);
    json_integer(json, "pid", pid);
    json_integer(json, "tid", tid);
}

/* A negative duration makes an instant. */
static void put_time(struct json *json, const char *category, int64_t time, int64_t duration)
{
    json_string(json, "cat", category);
    json_time(json, "ts", time, NS_PER_US);
    if (duration < 0)
        json_string(json, "s", "t");
    else
        json_time(json, "dur", duration, NS_PER_US);
}

static void put_mark(struct json *json, const char *key, bool set)
{
    if (set)
        json_bool(json, key, true);
}

static void end_event(struct json *json)
{
    json_end_object(json);
    json_end_object(json);
}

static const char *joined(struct chrome_state *state, const char *first, const char *second)
{
    state->text.length = 0;
    buffer_append_string(&state->text, first);
    buffer_append_string(&state->text, second ? second : "");
    return buffer_string(&state->text);
}

static uint32_t use_thread(struct view_context *context, uint32_t thread)
{
    struct chrome_state *state = context->state;
    uint32_t index = lifetimes_use(&state->lifetimes, context->profile, thread);
    ARRAY_EXTEND_TO(&state->threads, state->lifetimes.all.count);
    return index;
}

static struct json *begin_thread_event(struct view_context *context, uint32_t thread,
                                       const char *phase, const char *name)
{
    struct chrome_state *state = context->state;
    uint32_t index = use_thread(context, thread);
    const struct lifetime *lifetime = &state->lifetimes.all.items[index];
    state->threads.items[index].has_events = true;
    begin_event(output(context), phase, name, track_id(context, lifetime, lifetime->pid),
                track_id(context, lifetime, lifetime->tid));
    return &state->json;
}

static void put_stack(struct view_context *context, uint32_t stack)
{
    struct chrome_state *state = context->state;
    json_begin_array(&state->json, "stack");
    for (uint32_t i = 0; i < context->profile->stacks.items[stack].frame_count; i++) {
        state->text.length = 0;
        frame_label(context->profile, profile_stack_frame(context->profile, stack, i),
                    &state->text);
        json_string(&state->json, NULL, buffer_string(&state->text));
    }
    json_end_array(&state->json);
}

static void write_syscall(struct view_context *context, const struct syscall_record *syscall,
                          const struct record_place *place)
{
    bool lone = syscall_is_lone_return(syscall);
    struct json *json = begin_thread_event(context, place->thread, lone ? "i" : "X",
                                           lone ? joined(context->state, "Return: ", syscall->name)
                                                : syscall->name);
    put_time(json, "syscall", syscall->time, lone || syscall->duration > 0 ? syscall->duration : 0);
    json_begin_object(json, "args");
    json_string(json, "args", syscall->arguments ? syscall->arguments : "");
    json_string(json, "retval", syscall->result ? syscall->result : "?");
    put_mark(json, "unfinished", syscall->unfinished);
    put_mark(json, "under_way", syscall->under_way);
    if (place->stack != PROFILE_NONE)
        put_stack(context, place->stack);
    end_event(json);
}

static void write_signal(struct view_context *context, const struct signal_record *signal,
                         uint32_t thread)
{
    struct json *json =
        begin_thread_event(context, thread, "i", joined(context->state, "Signal: ", signal->name));
    put_time(json, "signal", signal->time, -1);
    json_begin_object(json, "args");
    json_string(json, "details", signal->details ? signal->details : "");
    end_event(json);
}

static void write_call(struct view_context *context, const struct call_record *call,
                       uint32_t thread)
{
    struct json *json = begin_thread_event(context, thread, "X", call->function);
    put_time(json, "function", call->time, call->duration > 0 ? call->duration : 0);
    json_begin_object(json, "args");
    json_integer(json, "depth", call->depth);
    put_mark(json, "unwound", call->end == CALL_UNWOUND);
    put_mark(json, "unfinished", call->end == CALL_UNFINISHED);
    end_event(json);
}

static void close_frames(struct view_context *context, uint32_t index, size_t kept)
{
    struct chrome_state *state = context->state;
    struct thread_tracks *thread = &state->threads.items[index];
    const struct lifetime *lifetime = &state->lifetimes.all.items[index];
    /* Outermost first: of two events with the same times, viewers put the later inside. */
    for (size_t i = kept; i < thread->frames.count; i++) {
        const struct open_frame *frame = &thread->frames.items[i];
        begin_event(output(context), "X",
                    frame->is_syscall ? joined(state, "[syscall] ", frame->name) : frame->name,
                    track_id(context, lifetime, lifetime->pid),
                    SAMPLE_TRACK + track_id(context, lifetime, lifetime->tid));
        put_time(&state->json, "sample", frame->start, thread->end - frame->start);
        json_end_object(&state->json);
    }
    thread->frames.count = kept;
}

/* Depth 0 is the outermost, and the syscall comes after the innermost. */
static struct open_frame frame_at(const struct profile *profile,
                                  const struct profile_activity *activity, size_t depth)
{
    uint32_t count = profile->stacks.items[activity->stack].frame_count;
    if (depth == count)
        return (struct open_frame){activity->syscall, true, 0};
    const struct profile_frame *frame =
        profile_stack_frame(profile, activity->stack, count - 1 - (uint32_t)depth);
    return (struct open_frame){profile_function_of(profile, frame)->name, false, 0};
}

static struct error *take_span(struct view_context *context, const struct profile_span *span)
{
    struct chrome_state *state = context->state;
    const struct profile *profile = context->profile;
    if (span->start < 0 || span->end < span->start)
        return NULL;
    uint32_t index = use_thread(context, span->activity.thread);
    struct thread_tracks *thread = &state->threads.items[index];
    size_t count =
        profile->stacks.items[span->activity.stack].frame_count + !!span->activity.syscall;
    int64_t interval = (span->end - span->start) / (int64_t)(span->count ? span->count : 1);
    bool follows = thread->has_samples && span->start - thread->end <= interval / 2;
    size_t kept = 0;
    for (; follows && kept < count && kept < thread->frames.count; kept++) {
        struct open_frame frame = frame_at(profile, &span->activity, kept);
        if (frame.name != thread->frames.items[kept].name ||
            frame.is_syscall != thread->frames.items[kept].is_syscall)
            break;
    }
    close_frames(context, index, kept);
    int64_t start = span->start > thread->end ? span->start : thread->end;
    for (size_t depth = kept; depth < count; depth++) {
        ARRAY_PUSH(&thread->frames, frame_at(profile, &span->activity, depth));
        thread->frames.items[depth].start = start;
    }
    thread->end = span->end > start ? span->end : start;
    thread->has_samples = true;
    return NULL;
}

static void write_name(struct view_context *context, const char *kind, pid_t pid, int64_t tid,
                       const char *name)
{
    struct json *json = output(context);
    begin_event(json, "M", kind, pid, tid);
    json_begin_object(json, "args");
    json_string(json, "name", name);
    end_event(json);
}

static void forget_threads(struct chrome_state *state)
{
    ARRAY_FOR_EACH(thread, &state->threads)
        ARRAY_DEINIT(&thread->frames);
    ARRAY_DEINIT(&state->threads);
    lifetimes_deinit(&state->lifetimes);
}

static void write_names(struct view_context *context, uint32_t index, bool names_process)
{
    struct chrome_state *state = context->state;
    const struct lifetime *thread = &state->lifetimes.all.items[index];
    const char *name = *thread->name ? thread->name : "thread";
    pid_t pid = track_id(context, thread, thread->pid),
          tid = track_id(context, thread, thread->tid);
    CLEANUP(buffer_deinit) struct buffer process = {0};
    buffer_append_string(&process, *thread->process_name ? thread->process_name : "process");
    if (profile_names_hosts(context->profile))
        buffer_printf(&process, " %d on %s", thread->pid,
                      context->profile->hosts.items[thread->host].label);
    if (names_process)
        write_name(context, "process_name", pid, pid, buffer_string(&process));
    if (state->threads.items[index].has_events)
        write_name(context, "thread_name", pid, tid, name);
    if (state->threads.items[index].has_samples)
        write_name(context, "thread_name", pid, SAMPLE_TRACK + tid,
                   joined(state, name, " (samples)"));
}

static void end_recording(struct view_context *context)
{
    struct chrome_state *state = context->state;
    CLEANUP(interner_deinit) struct interner pids = {0};
    ARRAY_EXTEND_TO(&state->threads, state->lifetimes.all.count);
    for (uint32_t i = 0; i < state->threads.count; i++) {
        const struct lifetime *thread = &state->lifetimes.all.items[i];
        bool first_of_process;
        intern(&pids, &thread->pid, sizeof thread->pid, &first_of_process);
        close_frames(context, i, 0);
        write_names(context, i, first_of_process || thread->tid == thread->pid);
    }
    forget_threads(state);
}

static struct error *take_record(struct view_context *context, const struct record *record,
                                 const struct record_place *place)
{
    struct chrome_state *state = context->state;
    /* Only after its header is it known whether the next is of another host. */
    if (record->kind == RECORD_HEADER)
        return NULL;
    if (place->recording != state->recording)
        end_recording(context);
    state->recording = place->recording;
    lifetimes_observe(&state->lifetimes, context->profile, record, place->thread);
    if (record->kind == RECORD_SYSCALL)
        write_syscall(context, &record->syscall, place);
    else if (record->kind == RECORD_SIGNAL)
        write_signal(context, &record->signal, place->thread);
    else if (record->kind == RECORD_CALL)
        write_call(context, &record->call, place->thread);
    return NULL;
}

static struct error *render(struct view_context *context)
{
    end_recording(context);
    struct json *json = output(context);
    json_end_array(json);
    json_string(json, "displayTimeUnit", "ms");
    json_end_object(json);
    return NULL;
}

static void deinit(void *pointer)
{
    struct chrome_state *state = pointer;
    forget_threads(state);
    interner_deinit(&state->ids);
    interner_deinit(&state->numbers);
    buffer_deinit(&state->text);
}

const struct view chrome_view = {
    .name = "chrome",
    .help = "a timeline for Perfetto and chrome://tracing",
    .suffixes = {".trace.json", ".chrome.json"},
    .flags = VIEW_FORGETS_THREADS,
    .state_size = sizeof(struct chrome_state),
    .record = take_record,
    .span = take_span,
    .render = render,
    .deinit = deinit,
};
