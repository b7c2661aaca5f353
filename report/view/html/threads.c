/* Each thread's samples and traced calls, in order of time. */
#include "base/clock.h"
#include "report/analysis/hang_stack.h"
#include "report/analysis/thread_spans.h"
#include "report/view/html/page.h"

enum { COLUMNS = 1000 };  /* about as many as the timeline has pixels */
enum { LANE_LIMIT = 24 }; /* deeper calls share the last lane */

struct page_state {
    const char *syscall;
    int32_t letter, is_lock;
};

/* Equal samples that follow each other. Times are microseconds into the profile. */
struct run {
    int64_t start, end;
    uint64_t count;
    uint32_t stack, state;
};

struct thread_writer {
    struct json *json;
    const struct profile *profile;
    struct page_stacks *stacks;
    struct interner states, texts, activities, tasks;
    ARRAY(uint32_t) activity_states;
};

static int64_t elapsed(const struct profile *profile, int64_t time)
{
    return time > profile->begin ? time - profile->begin : 0;
}

static uint32_t find_state(struct thread_writer *writer, const struct profile_span *span)
{
    const struct profile_activity *activity = &span->activity;
    bool is_recorded_lock = span->lock != PROFILE_NONE || wait_kind_is_lock(span->kind);
    uintptr_t key[] = {activity->stack, (uintptr_t)activity->syscall, (uintptr_t)activity->state,
                       is_recorded_lock};
    uint32_t index = intern(&writer->activities, key, sizeof key, NULL);
    if (index == writer->activity_states.count) {
        struct page_state state = {.letter = (unsigned char)activity->state};
        if (!activity_is_running(activity)) {
            struct wait_record wait = {0};
            hang_refine_wait(writer->profile, activity, &wait);
            state.syscall = activity->syscall;
            state.is_lock = is_recorded_lock || wait_kind_is_lock(wait.kind);
        }
        ARRAY_PUSH(&writer->activity_states, intern(&writer->states, &state, sizeof state, NULL));
    }
    return writer->activity_states.items[index];
}

static struct run run_of(struct thread_writer *writer, const struct profile_span *span)
{
    struct run run = {
        .start = elapsed(writer->profile, span->start) / NS_PER_US,
        .end = elapsed(writer->profile, span->end) / NS_PER_US,
        .count = span->count,
        .stack = page_stack_index(writer->stacks, writer->profile, &span->activity),
        .state = find_state(writer, span),
    };
    /* An event takes no time, but has to be seen. */
    if (run.end <= run.start)
        run.end =
            run.start + 1 + elapsed(writer->profile, writer->profile->end) / NS_PER_US / COLUMNS;
    return run;
}

/* Rounds come late now and then, which leaves gaps that mean nothing. A gap between events, or one
 * that a filter made, is real. */
static bool follows(const struct profile *profile, const struct run *run, const struct run *next)
{
    double interval = (double)(run->end - run->start) / (double)run->count;
    double slack = profile_is_wall_clock(profile) && !profile->filtered_out ? 4 : 0.5;
    return (double)(next->start - run->end) <= interval * slack;
}

static void write_runs(struct thread_writer *writer, const struct profile_span *const *spans,
                       size_t count)
{
    CLEANUP_ARRAY ARRAY(struct run) runs = {0};
    for (size_t i = 0; i < count; i++) {
        struct run next = run_of(writer, spans[i]);
        struct run *last = runs.count ? &runs.items[runs.count - 1] : NULL;
        /* Samples that bear one time are put side by side: a thread does one thing at once. */
        if (last && (spans[i]->start <= spans[i - 1]->start || next.start <= last->start)) {
            int64_t length = next.end - next.start;
            next.start = last->end;
            if (__builtin_add_overflow(next.start, length, &next.end))
                next.end = INT64_MAX;
        }
        bool joined = last && follows(writer->profile, last, &next);
        if (joined && last->stack == next.stack && last->state == next.state) {
            last->end = next.end;
            last->count += next.count;
            continue;
        }
        if (joined)
            last->end = next.start;
        ARRAY_PUSH(&runs, next);
    }
    json_begin_array(writer->json, "runs");
    ARRAY_FOR_EACH(run, &runs) {
        json_integer(writer->json, NULL, run->start - (run == runs.items ? 0 : run[-1].start));
        json_integer(writer->json, NULL, run->end - run->start);
        json_unsigned(writer->json, NULL, run->count);
        json_unsigned(writer->json, NULL, run->stack);
        json_unsigned(writer->json, NULL, run->state);
    }
    json_end_array(writer->json);
}

/* A span's lane is the number of calls that are open around it. */
static void write_spans(struct thread_writer *writer, const struct page_span *spans, size_t count)
{
    const struct page_span *open[LANE_LIMIT];
    size_t lane = 0;
    int64_t last_start = writer->profile->begin;
    json_begin_array(writer->json, "spans");
    for (size_t i = 0; i < count; i++) {
        const struct page_span *span = &spans[i];
        while (lane && (open[lane - 1]->depth >= span->depth ||
                        span->start - open[lane - 1]->start >= open[lane - 1]->duration))
            lane--;
        const char *detail = span->name + strlen(span->name) + 1;
        json_integer(writer->json, NULL, span->start - last_start);
        json_integer(writer->json, NULL, span->duration);
        json_unsigned(writer->json, NULL, lane);
        json_unsigned(writer->json, NULL, span->kind);
        json_unsigned(writer->json, NULL,
                      intern(&writer->texts, span->name, strlen(span->name), NULL));
        json_unsigned(writer->json, NULL, intern(&writer->texts, detail, strlen(detail), NULL));
        last_start = span->start;
        if (span->kind == PAGE_SPAN_CALL && lane + 1 < LANE_LIMIT)
            open[lane++] = span;
    }
    json_end_array(writer->json);
}

static void write_state(struct json *json, const struct page_state *state)
{
    const char *name = "blocked", *activity = "waiting";
    if (state->letter == 'R') {
        name = activity = "running";
    } else if (state->letter == 'D') {
        name = "uninterruptible";
        activity = "disk";
    } else if (state->letter == 'T' || state->letter == 't') {
        name = activity = "stopped";
    } else if (state->is_lock) {
        name = "waiting for a lock";
        activity = "lock";
    }
    CLEANUP_FREE char *text = state->syscall ? mem_format("%s in %s", name, state->syscall) : NULL;
    json_begin_object(json, NULL);
    page_write_text(json, "name", text ?: name);
    json_string(json, "activity", activity);
    page_write_text(json, "syscall", state->syscall ?: "");
    json_end_object(json);
}

static void write_tables(struct thread_writer *writer)
{
    json_begin_array(writer->json, "states");
    ARRAY_FOR_EACH(state, &writer->states.entries)
        write_state(writer->json, state->bytes);
    json_end_array(writer->json);
    json_begin_array(writer->json, "texts");
    ARRAY_FOR_EACH(text, &writer->texts.entries)
        page_write_text(writer->json, NULL, text->bytes);
    json_end_array(writer->json);
}

uint32_t *page_write_threads(struct json *json, const struct profile *profile,
                             struct page_stacks *stacks, const struct page_trace *trace)
{
    CLEANUP(thread_spans_deinit) struct thread_spans samples;
    thread_spans_init(&samples, profile);
    struct thread_writer writer = {.json = json, .profile = profile, .stacks = stacks};
    uint32_t *indexes = mem_zalloc(profile->threads.count, sizeof *indexes), written = 0;
    size_t traced_end = 0;
    json_begin_array(json, "threads");
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        size_t traced = traced_end, sample_count = samples.first[i + 1] - samples.first[i];
        while (traced_end < trace->spans.count && trace->spans.items[traced_end].thread == i)
            traced_end++;
        indexes[i] = sample_count || traced_end > traced ? written++ : PROFILE_NONE;
        if (indexes[i] == PROFILE_NONE)
            continue;
        json_newline(json);
        json_begin_object(json, NULL);
        const struct task_key task = profile_task_key(profile, i);
        json_unsigned(json, "task", intern(&writer.tasks, &task, sizeof task, NULL));
        json_integer(json, "pid", profile_process_of(profile, i)->pid);
        json_integer(json, "tid", profile->threads.items[i].tid);
        page_write_text(json, "name", profile->threads.items[i].name);
        page_write_text(json, "process", profile_process_of(profile, i)->name);
        if (profile_names_hosts(profile))
            page_write_text(json, "host",
                            profile_host_label(profile, profile_process_of(profile, i)));
        write_runs(&writer, samples.spans + samples.first[i], sample_count);
        write_spans(&writer, traced_end > traced ? &trace->spans.items[traced] : NULL,
                    traced_end - traced);
        json_end_object(json);
    }
    json_end_array(json);
    write_tables(&writer);
    interner_deinit(&writer.states);
    interner_deinit(&writer.texts);
    interner_deinit(&writer.activities);
    interner_deinit(&writer.tasks);
    ARRAY_DEINIT(&writer.activity_states);
    return indexes;
}
