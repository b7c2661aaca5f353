#include "base/clock.h"
#include "base/message.h"
#include "report/analysis/durations.h"
#include "report/text/json.h"
#include "report/view/view.h"

struct finished_call {
    uint32_t recording;
    size_t arrival;
    int64_t end, duration;
    const char *function;
};

/* The calls are kept, since different threads' records need not come in order of time. */
struct perun_state {
    ARRAY(struct finished_call) calls;
    struct interner names;
};

static struct error *take_record(struct view_context *context, const struct record *record,
                                 const struct record_place *place)
{
    struct perun_state *state = context->state;
    const struct call_record *call = &record->call;
    if (record->kind != RECORD_CALL || call->end == CALL_UNFINISHED)
        return NULL;
    int64_t duration = call->duration > 0 ? call->duration : 0;
    ARRAY_PUSH(&state->calls, (struct finished_call){place->recording, state->calls.count,
                                                     time_sum(call->time, duration), duration,
                                                     intern_string(&state->names, call->function)});
    return NULL;
}

static int compare_returns(const void *left_pointer, const void *right_pointer)
{
    const struct finished_call *left = left_pointer, *right = right_pointer;
    if (left->recording != right->recording)
        return COMPARE(left->recording, right->recording);
    return left->end != right->end ? COMPARE(left->end, right->end)
                                   : COMPARE(left->arrival, right->arrival);
}

static struct error *render(struct view_context *context)
{
    struct perun_state *state = context->state;
    if (!state->calls.count)
        message_warning("no finished function calls; record them with psample --func PATTERN");
    ARRAY_SORT(&state->calls, compare_returns);
    struct json json = {.out = context->out};
    json_begin_array(&json, NULL);
    ARRAY_FOR_EACH(call, &state->calls) {
        json_newline(&json);
        json_begin_object(&json, NULL);
        json_integer(&json, "amount", time_sum(call->duration, NS_PER_US / 2) / NS_PER_US);
        json_string(&json, "uid", call->function);
        json_string(&json, "type", "mixed");
        json_string(&json, "subtype", "time delta");
        json_integer(&json, "sequence", call - state->calls.items);
        json_end_object(&json);
    }
    json_end_array(&json);
    return NULL;
}

static void deinit(void *pointer)
{
    struct perun_state *state = pointer;
    ARRAY_DEINIT(&state->calls);
    interner_deinit(&state->names);
}

const struct view perun_view = {
    .name = "perun",
    .help = "traced function calls as a list of resources for Perun",
    .suffixes = {".perun.json"},
    .flags = VIEW_FORGETS_THREADS,
    .state_size = sizeof(struct perun_state),
    .record = take_record,
    .render = render,
    .deinit = deinit,
};
