#include "report/view/terminal/summary_json.h"

#include "base/clock.h"
#include "report/text/changes.h"
#include "report/text/json.h"
#include "report/view/view.h"

enum { STACKS_SHOWN = 50 };

static void begin_item(struct json *json)
{
    json_newline(json);
    json_begin_object(json, NULL);
}

static void begin_list(struct json *json, const char *key)
{
    json_newline(json);
    json_begin_array(json, key);
}

static void print_recordings(struct json *json, const struct profile *profile)
{
    begin_list(json, "recordings");
    ARRAY_FOR_EACH(recording, &profile->recordings) {
        const struct header_record *header = &recording->header;
        begin_item(json);
        json_string(json, "path", recording->path);
        json_string(json, "tool", header->tool);
        json_string(json, "host", header->host);
        json_string(json, "kernel", header->kernel);
        json_string(json, "engine", header->engine);
        json_time(json, "begin", recording->begin, NS_PER_SECOND);
        json_time(json, "end", recording->end, NS_PER_SECOND);
        json_time(json, "interval", header->interval, NS_PER_SECOND);
        json_unsigned(json, "period", header->period);
        json_unsigned(json, "rounds", recording->rounds);
        json_bool(json, "finished", recording->finished);
        json_end_object(json);
    }
    json_end_array(json);
}

static void print_split(struct json *json, uint64_t running, uint64_t blocked, uint64_t on_cpu)
{
    json_unsigned(json, "samples", running + blocked);
    json_unsigned(json, "running", running);
    json_unsigned(json, "blocked", blocked);
    json_unsigned(json, "on_cpu", on_cpu);
}

static void print_tasks(struct json *json, const struct profile *profile,
                        const struct summary *summary)
{
    begin_list(json, "processes");
    ARRAY_FOR_EACH(group, &summary->process_groups) {
        begin_item(json);
        json_string(json, "name", profile_process_of(profile, group->first_thread)->name);
        json_unsigned(json, "processes", group->processes);
        json_unsigned(json, "threads", group->threads);
        print_split(json, group->running, group->blocked, group->on_cpu);
        json_end_object(json);
    }
    json_end_array(json);
    begin_list(json, "threads");
    ARRAY_FOR_EACH(thread, &profile->threads) {
        if (!summary_shows_thread(profile, thread))
            continue;
        begin_item(json);
        if (profile_names_hosts(profile))
            json_host(json, profile, &profile->processes.items[thread->process]);
        json_integer(json, "pid", profile->processes.items[thread->process].pid);
        json_integer(json, "tid", thread->tid);
        json_string(json, "name", thread->name);
        print_split(json, thread->running, thread->blocked, thread->on_cpu);
        json_end_object(json);
    }
    json_end_array(json);
}

static void print_function(struct json *json, const struct profile *profile,
                           const struct function_cost *cost)
{
    const struct profile_function *function = &profile->functions.items[cost->function];
    const struct profile_module *module = &profile->modules.items[function->module];
    begin_item(json);
    json_string(json, "function", function->name);
    json_string(json, "module", module->kind == MODULE_MARKER ? NULL : module->name);
    json_string(json, "file", function->file);
    json_unsigned(json, "self", cost->self);
    json_unsigned(json, "total", cost->total);
    json_unsigned(json, "self_running", cost->self_running);
    json_unsigned(json, "total_running", cost->total_running);
    json_unsigned(json, "self_on_cpu", cost->self_on_cpu);
    json_unsigned(json, "total_on_cpu", cost->total_on_cpu);
    json_end_object(json);
}

static void print_code(struct json *json, const struct profile *profile,
                       const struct summary *summary)
{
    begin_list(json, "functions");
    ARRAY_FOR_EACH(cost, &summary->by_self)
        print_function(json, profile, cost);
    ARRAY_FOR_EACH(cost, &summary->by_total) {
        if (!cost->self)
            print_function(json, profile, cost);
    }
    json_end_array(json);
    begin_list(json, "stacks");
    for (size_t i = 0; i < summary->stacks.count && i < STACKS_SHOWN; i++) {
        const struct hot_stack *stack = &summary->stacks.items[i];
        begin_item(json);
        json_unsigned(json, "samples", stack->count);
        json_unsigned(json, "on_cpu", stack->on_cpu);
        json_string(json, "state", activity_is_running(&stack->activity) ? "running" : "blocked");
        json_string(json, "syscall", stack->activity.syscall);
        json_string(json, "end", stack_end_name(profile->stacks.items[stack->activity.stack].end));
        json_stack(json, "frames", profile, stack->activity.stack);
        json_end_object(json);
    }
    json_end_array(json);
}

void summary_print_json(const struct view_context *context, const struct summary *summary,
                        const struct hang *hang)
{
    static const char *const units[] = {
        [UNIT_SAMPLES] = "samples", [UNIT_NANOSECONDS] = "nanoseconds", [UNIT_EVENTS] = "events"};
    const struct profile *profile = context->profile;
    struct json json = {.out = context->out};
    json_begin_object(&json, NULL);
    print_split(&json, summary->running, summary->blocked, summary->on_cpu);
    json_unsigned(&json, "whole_stacks", summary->whole);
    json_unsigned(&json, "guessed_stacks", summary->guessed);
    json_unsigned(&json, "user", summary->user);
    json_unsigned(&json, "kernel", summary->kernel);
    json_unsigned(&json, "unknown", summary->unknown);
    json_newline(&json);
    json_string(&json, "event", profile->event);
    json_unsigned(&json, "amount", profile->amount);
    json_string(&json, "unit", units[profile->unit]);
    json_time(&json, "duration", summary->duration, NS_PER_SECOND);
    json_unsigned(&json, "syscalls", profile->syscalls);
    json_unsigned(&json, "signals", profile->signals);
    json_unsigned(&json, "calls", profile->calls);
    json_string(&json, "hang", hang ? verdict_name(hang->verdict) : NULL);
    json_string(&json, "hang_certainty", hang ? certainty_name(hang->certainty) : NULL);
    print_recordings(&json, profile);
    print_tasks(&json, profile, summary);
    print_code(&json, profile, summary);
    begin_list(&json, "incomplete");
    ARRAY_FOR_EACH(shortfall, &summary->shortfalls) {
        begin_item(&json);
        json_string(&json, "topic", shortfall->topic);
        json_unsigned(&json, "count", shortfall->count);
        json_string(&json, "text", shortfall->text);
        json_string(&json, "advice", shortfall->advice);
        json_end_object(&json);
    }
    json_end_array(&json);
    if (context->base) {
        json_newline(&json);
        json_begin_object(&json, "diff");
        json_changes(&json, profile, context->base, false);
        json_end_object(&json);
    }
    json_end_object(&json);
}
