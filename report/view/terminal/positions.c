#include "report/analysis/positions.h"

#include "base/clock.h"
#include "report/view/trace_print.h"

#include <inttypes.h>

enum { NAME_WIDTH = 36 };

struct positions_state {
    struct positions positions;
    uint32_t recording;
    uint64_t *counts; /* one row */
    struct buffer name;
    struct json json;
    uint64_t traces, events;
};

static const char *event_name(struct positions_state *state, const struct position_event *event)
{
    state->name.length = 0;
    buffer_append_string(&state->name, event->is_exit ? "syscall_exit_" : "syscall_entry_");
    buffer_append_string(&state->name, event->syscall);
    return buffer_string(&state->name);
}

static bool in_thread(const struct positions *positions, const struct position_cell *cell,
                      uint32_t thread)
{
    return cell && cell < positions->cells.items + positions->cells.count && cell->thread == thread;
}

static void print_rows(const struct view_context *context, const struct position_cell **cell,
                       uint32_t thread, uint64_t events)
{
    struct positions_state *state = context->state;
    const struct positions *positions = &state->positions;
    FILE *out = context->out;
    int width = snprintf(NULL, 0, "%" PRIu64, events / positions->window + positions->window);
    fprintf(out, "%s  %-*s", view_style(context, STYLE_DIM), NAME_WIDTH, "event");
    for (uint32_t i = 0; i < positions->window; i++)
        fprintf(out, " %*u", width, i);
    fprintf(out, " %*s%s\n", width + 3, "sum", view_style(context, STYLE_PLAIN));
    while (in_thread(positions, *cell, thread)) {
        fputs("  ", out);
        unsigned used = print_clipped(out, event_name(state, &(*cell)->event), 0);
        fprintf(out, "%*s", used < NAME_WIDTH ? (int)(NAME_WIDTH - used) : 0, "");
        uint64_t sum = positions_take_row(positions, cell, state->counts);
        for (uint32_t i = 0; i < positions->window; i++)
            fprintf(out, " %*" PRIu64, width, state->counts[i]);
        fprintf(out, " %*" PRIu64 "\n", width + 3, sum);
    }
}

static void print_trace(const struct view_context *context,
                        const struct profile_recording *recording)
{
    struct positions_state *state = context->state;
    struct positions *positions = &state->positions;
    FILE *out = context->out;
    fprintf(out, "%s%sTrace ", state->traces ? "\n" : "", view_style(context, STYLE_BOLD));
    print_text(out, trace_name(recording));
    fprintf(out, "%s\n", view_style(context, STYLE_PLAIN));
    const struct position_cell *cell = positions->cells.items;
    for (uint32_t i = 0; i < positions->threads.count; i++) {
        const struct position_thread *thread = &positions->threads.items[i];
        const struct lifetime *lifetime = &positions->lifetimes.all.items[i];
        fputs("\nThread ", out);
        print_lifetime(out, lifetime);
        fprintf(out, ": leader %d, parent ", lifetime->pid);
        if (lifetime->parent)
            fprintf(out, "%d", lifetime->parent);
        else
            fputs("unknown", out);
        fprintf(out, ", begin %s, end %s, last event ", trace_time(recording, thread->begin).text,
                trace_time(recording, thread->end).text);
        print_text(out, event_name(state, &thread->last));
        fputc('\n', out);
        print_rows(context, &cell, i, thread->events);
    }
    fprintf(out, "\nTotal: %" PRIu64 " event%s in %zu thread%s%s\n", positions->events,
            plural(positions->events), positions->threads.count, plural(positions->threads.count),
            positions->events ? "" : " (no syscalls)");
    positions_sum_threads(positions);
    cell = positions->cells.items;
    if (positions->threads.count > 1)
        print_rows(context, &cell, 0, positions->events);
}

static void json_rows(struct positions_state *state, const struct position_cell **cell,
                      uint32_t thread)
{
    struct json *json = &state->json;
    json_begin_array(json, "events");
    while (in_thread(&state->positions, *cell, thread)) {
        json_newline(json);
        json_begin_object(json, NULL);
        json_string(json, "name", event_name(state, &(*cell)->event));
        uint64_t sum = positions_take_row(&state->positions, cell, state->counts);
        json_begin_array(json, "positions");
        for (uint32_t i = 0; i < state->positions.window; i++)
            json_unsigned(json, NULL, state->counts[i]);
        json_end_array(json);
        json_unsigned(json, "sum", sum);
        json_end_object(json);
    }
    json_end_array(json);
}

static void json_thread(struct positions_state *state, const struct position_cell **cell,
                        uint32_t index)
{
    struct json *json = &state->json;
    const struct position_thread *thread = &state->positions.threads.items[index];
    const struct lifetime *lifetime = &state->positions.lifetimes.all.items[index];
    json_newline(json);
    json_begin_object(json, NULL);
    json_integer(json, "tid", lifetime->tid);
    json_string(json, "name", lifetime->name);
    json_integer(json, "leader", lifetime->pid);
    if (lifetime->parent)
        json_integer(json, "parent", lifetime->parent);
    else
        json_null(json, "parent");
    json_time(json, "begin", thread->begin, NS_PER_SECOND);
    json_time(json, "end", thread->end, NS_PER_SECOND);
    json_string(json, "last_event", event_name(state, &thread->last));
    json_unsigned(json, "total", thread->events);
    json_rows(state, cell, index);
    json_end_object(json);
}

static void json_trace(struct positions_state *state, const struct profile_recording *recording)
{
    struct json *json = &state->json;
    json_newline(json);
    json_begin_object(json, NULL);
    json_string(json, "trace", trace_name(recording));
    json_unsigned(json, "total", state->positions.events);
    json_begin_array(json, "threads");
    const struct position_cell *cell = state->positions.cells.items;
    for (uint32_t i = 0; i < state->positions.threads.count; i++)
        json_thread(state, &cell, i);
    json_end_array(json);
    positions_sum_threads(&state->positions);
    cell = state->positions.cells.items;
    json_rows(state, &cell, 0);
    json_end_object(json);
}

static void start_output(struct view_context *context)
{
    struct positions_state *state = context->state;
    if (!context->settings->json || state->json.out)
        return;
    state->json.out = context->out;
    json_begin_object(&state->json, NULL);
    json_unsigned(&state->json, "window", state->positions.window);
    json_begin_array(&state->json, "traces");
}

static void write_trace(struct view_context *context)
{
    struct positions_state *state = context->state;
    if (state->recording == PROFILE_NONE)
        return;
    const struct profile_recording *recording =
        &context->profile->recordings.items[state->recording];
    positions_sort(&state->positions);
    start_output(context);
    if (context->settings->json)
        json_trace(state, recording);
    else
        print_trace(context, recording);
    state->traces++;
    state->events += state->positions.events;
    positions_deinit(&state->positions);
}

static struct error *begin(struct view_context *context)
{
    struct positions_state *state = context->state;
    state->recording = PROFILE_NONE;
    state->positions.window = context->settings->window;
    state->counts = mem_zalloc(state->positions.window, sizeof *state->counts);
    return NULL;
}

static struct error *take_record(struct view_context *context, const struct record *record,
                                 const struct record_place *place)
{
    struct positions_state *state = context->state;
    if (place->recording != state->recording)
        write_trace(context);
    state->recording = place->recording;
    lifetimes_observe(&state->positions.lifetimes, context->profile, record, place->thread);
    if (record->kind == RECORD_SYSCALL)
        positions_add(&state->positions, context->profile, &record->syscall, place->thread);
    return NULL;
}

static struct error *render(struct view_context *context)
{
    struct positions_state *state = context->state;
    write_trace(context);
    start_output(context);
    if (context->settings->json) {
        json_end_array(&state->json);
        json_unsigned(&state->json, "total", state->events);
        json_end_object(&state->json);
    } else if (state->traces != 1) {
        fprintf(context->out, "\nAll %" PRIu64 " traces: %" PRIu64 " events\n", state->traces,
                state->events);
    }
    return NULL;
}

static void deinit(void *pointer)
{
    struct positions_state *state = pointer;
    positions_deinit(&state->positions);
    buffer_deinit(&state->name);
    free(state->counts);
}

const struct view positions_view = {
    .name = "positions",
    .help = "each thread's syscall events, counted by their place in windows of --window",
    .flags = VIEW_JSON | VIEW_FORGETS_THREADS,
    .state_size = sizeof(struct positions_state),
    .begin = begin,
    .record = take_record,
    .render = render,
    .deinit = deinit,
};
