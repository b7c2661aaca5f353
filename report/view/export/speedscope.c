/* speedscope's file format: a sampled profile for each thread, in order of time. */
#include "base/version.h"
#include "report/analysis/thread_spans.h"
#include "report/text/caption.h"
#include "report/text/json.h"
#include "report/view/view.h"

static void write_frames(struct json *json, const struct profile *profile)
{
    json_begin_object(json, "shared");
    json_begin_array(json, "frames");
    ARRAY_FOR_EACH(function, &profile->functions) {
        json_newline(json);
        json_begin_object(json, NULL);
        json_string(json, "name", function->name);
        if (function->file)
            json_string(json, "file", function->file);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_thread(struct json *json, const struct profile *profile, uint32_t index,
                         const struct thread_spans *spans)
{
    const struct profile_thread *thread = &profile->threads.items[index];
    const struct profile_process *process = profile_process_of(profile, index);
    CLEANUP(buffer_deinit) struct buffer name = {0};
    if (*process->name)
        buffer_printf(&name, "%s %d: %s %d", process->name, process->pid, thread->name,
                      thread->tid);
    else
        buffer_printf(&name, "thread %d", thread->tid);
    append_whereabouts(&name, profile, process);
    json_newline(json);
    json_begin_object(json, NULL);
    json_string(json, "type", "sampled");
    json_string(json, "name", buffer_string(&name));
    json_string(json, "unit", "none");
    json_integer(json, "startValue", 0);
    json_unsigned(json, "endValue", thread->running + thread->blocked);

    CLEANUP_ARRAY ARRAY(uint64_t) weights = {0};
    uint32_t last_stack = PROFILE_NONE;
    json_begin_array(json, "samples");
    for (size_t i = spans->first[index]; i < spans->first[index + 1]; i++) {
        uint32_t stack = spans->spans[i]->activity.stack;
        if (stack != last_stack || !weights.count) {
            json_begin_array(json, NULL);
            for (uint32_t depth = profile->stacks.items[stack].frame_count; depth-- > 0;)
                json_unsigned(json, NULL, profile_stack_frame(profile, stack, depth)->function);
            json_end_array(json);
            ARRAY_PUSH(&weights, 0);
        }
        weights.items[weights.count - 1] += spans->spans[i]->count;
        last_stack = stack;
    }
    json_end_array(json);
    json_begin_array(json, "weights");
    ARRAY_FOR_EACH(weight, &weights)
        json_unsigned(json, NULL, *weight);
    json_end_array(json);
    json_end_object(json);
}

static struct error *render_speedscope(struct view_context *context)
{
    const struct profile *profile = context->profile;
    CLEANUP(thread_spans_deinit) struct thread_spans spans;
    thread_spans_init(&spans, profile);
    CLEANUP_FREE char *title = caption_title(profile);
    struct json json = {.out = context->out, .compact = true};
    json_begin_object(&json, NULL);
    json_string(&json, "$schema", "https://www.speedscope.app/file-format-schema.json");
    json_string(&json, "exporter", "psample@" PSAMPLE_VERSION);
    json_string(&json, "name", title);
    write_frames(&json, profile);

    uint64_t written = 0, busiest = 0, most_running = 0;
    json_begin_array(&json, "profiles");
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        if (spans.first[i] == spans.first[i + 1])
            continue;
        if (profile->threads.items[i].running > most_running) {
            most_running = profile->threads.items[i].running;
            busiest = written;
        }
        write_thread(&json, profile, i, &spans);
        written++;
    }
    json_end_array(&json);
    json_unsigned(&json, "activeProfileIndex", busiest);
    json_end_object(&json);
    return NULL;
}

const struct view speedscope_view = {
    .name = "speedscope",
    .help = "JSON for speedscope, with each thread in order of time",
    .suffixes = {".speedscope.json"},
    .flags = VIEW_NEEDS_SAMPLES | VIEW_TIMELINE,
    .render = render_speedscope,
};
