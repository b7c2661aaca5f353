/* The Firefox Profiler's processed format, in a version that it upgrades as it loads. Its other
 * format has no weights. Tables are stored by column, and each thread has its own. */
#include "base/clock.h"
#include "report/analysis/thread_spans.h"
#include "report/text/caption.h"
#include "report/text/contention.h"
#include "report/text/json.h"
#include "report/view/view.h"

enum { GECKO_VERSION = 24, PROCESSED_VERSION = 46 };
/* A held sample is repeated so that any range shows it, but the page must stay able to load. */
enum { REPEATS_LIMIT = 1000000, NONE = -1 };
enum category { CATEGORY_OTHER, CATEGORY_RUNNING, CATEGORY_KERNEL, CATEGORY_BLOCKED };

typedef ARRAY(int64_t) column;

/* A row is the key that it was interned by. */
struct thread_tables {
    struct interner strings, resources, functions, frames, stacks, activities;
    column activity_stacks, sample_stacks, times, weights, cpu_times;
};

struct resource_row {
    int64_t library, name;
};

struct function_row {
    int64_t name, resource, file, line;
};

struct frame_row {
    int64_t function, line, category;
};

struct stack_row {
    int64_t prefix, frame, category;
};

static void thread_tables_deinit(struct thread_tables *tables)
{
    struct interner *interners[] = {&tables->strings, &tables->resources, &tables->functions,
                                    &tables->frames,  &tables->stacks,    &tables->activities};
    for (size_t i = 0; i < COUNT_OF(interners); i++)
        interner_deinit(interners[i]);
    column *columns[] = {&tables->activity_stacks, &tables->sample_stacks, &tables->times,
                         &tables->weights, &tables->cpu_times};
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        ARRAY_DEINIT(columns[i]);
}

static int64_t add_string(struct thread_tables *tables, const char *text)
{
    return text ? (int64_t)intern(&tables->strings, text, strlen(text), NULL) : NONE;
}

static int64_t add_function(struct thread_tables *tables, const struct profile *profile,
                            const struct profile_function *function)
{
    const struct resource_row resource = {
        function->module, add_string(tables, profile->modules.items[function->module].name)};
    const struct function_row row = {
        .name = add_string(tables, function->name),
        .resource = intern(&tables->resources, &resource, sizeof resource, NULL),
        .file = add_string(tables, function->file),
        .line = function->line ? (int64_t)function->line : NONE,
    };
    return intern(&tables->functions, &row, sizeof row, NULL);
}

static int64_t add_stack(struct thread_tables *tables, const struct profile *profile,
                         const struct profile_activity *activity)
{
    const uint32_t key[] = {activity->stack, activity_is_running(activity)};
    uint32_t id = intern(&tables->activities, key, sizeof key, NULL);
    if (id < tables->activity_stacks.count)
        return tables->activity_stacks.items[id];
    int64_t stack = NONE;
    for (uint32_t depth = profile->stacks.items[activity->stack].frame_count; depth-- > 0;) {
        const struct profile_frame *frame = profile_stack_frame(profile, activity->stack, depth);
        enum category category = depth == 0 && !activity_is_running(activity) ? CATEGORY_BLOCKED
                                 : profile_module_of(profile, frame)->kind == MODULE_KERNEL
                                     ? CATEGORY_KERNEL
                                     : CATEGORY_RUNNING;
        const struct frame_row frame_row = {
            add_function(tables, profile, profile_function_of(profile, frame)),
            frame->line ? (int64_t)frame->line : NONE, category};
        const struct stack_row row = {
            stack, intern(&tables->frames, &frame_row, sizeof frame_row, NULL), category};
        stack = intern(&tables->stacks, &row, sizeof row, NULL);
    }
    ARRAY_PUSH(&tables->activity_stacks, stack);
    return stack;
}

static void add_span(struct thread_tables *tables, const struct profile *profile,
                     const struct profile_span *span)
{
    int64_t stack = add_stack(tables, profile, &span->activity);
    uint64_t step =
        profile->unit == UNIT_NANOSECONDS ? profile->count / REPEATS_LIMIT + 1 : span->count;
    double each = (double)(span->end - span->start) / (double)span->count;
    double on_cpu = share_of(span->on_cpu, span->count) * share_of(profile->amount, profile->count);
    for (uint64_t done = 0; done < span->count; done += step) {
        uint64_t weight = span->count - done < step ? span->count - done : step;
        ARRAY_PUSH(&tables->sample_stacks, stack);
        ARRAY_PUSH(&tables->times, span->start - profile->begin + (int64_t)(each * (double)done));
        ARRAY_PUSH(&tables->weights, (int64_t)weight);
        ARRAY_PUSH(&tables->cpu_times, (int64_t)(on_cpu * (double)weight / NS_PER_US));
    }
}

static void write_value(struct json *json, int64_t value)
{
    if (value == NONE)
        json_null(json, NULL);
    else
        json_integer(json, NULL, value);
}

static void write_column(struct json *json, const char *key, const column *values)
{
    json_begin_array(json, key);
    ARRAY_FOR_EACH(value, values)
        write_value(json, *value);
    json_end_array(json);
}

static void write_field(struct json *json, const char *key, const struct interner *rows,
                        size_t offset)
{
    json_begin_array(json, key);
    ARRAY_FOR_EACH(row, &rows->entries)
        write_value(json, *(const int64_t *)((const char *)row->bytes + offset));
    json_end_array(json);
}

enum filler { FILL_NULL, FILL_FALSE, FILL_ZERO, FILL_ONE, FILL_MINUS_ONE };

static void write_filled(struct json *json, const char *key, size_t count, enum filler filler)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < count; i++) {
        if (filler == FILL_NULL)
            json_null(json, NULL);
        else if (filler == FILL_FALSE)
            json_bool(json, NULL, false);
        else
            json_integer(json, NULL, filler == FILL_MINUS_ONE ? -1 : filler == FILL_ONE);
    }
    json_end_array(json);
}

static size_t begin_table(struct json *json, const char *key, size_t length)
{
    json_newline(json);
    json_begin_object(json, key);
    json_unsigned(json, "length", length);
    return length;
}

static void write_code_tables(struct json *json, const struct thread_tables *tables)
{
    size_t count = begin_table(json, "resourceTable", tables->resources.entries.count);
    write_field(json, "lib", &tables->resources, offsetof(struct resource_row, library));
    write_field(json, "name", &tables->resources, offsetof(struct resource_row, name));
    write_filled(json, "host", count, FILL_NULL);
    write_filled(json, "type", count, FILL_ONE); /* a library */
    json_end_object(json);

    count = begin_table(json, "funcTable", tables->functions.entries.count);
    write_field(json, "name", &tables->functions, offsetof(struct function_row, name));
    write_field(json, "resource", &tables->functions, offsetof(struct function_row, resource));
    write_field(json, "fileName", &tables->functions, offsetof(struct function_row, file));
    write_field(json, "lineNumber", &tables->functions, offsetof(struct function_row, line));
    write_filled(json, "columnNumber", count, FILL_NULL);
    write_filled(json, "isJS", count, FILL_FALSE);
    write_filled(json, "relevantForJS", count, FILL_FALSE);
    json_end_object(json);

    count = begin_table(json, "frameTable", tables->frames.entries.count);
    write_field(json, "func", &tables->frames, offsetof(struct frame_row, function));
    write_field(json, "line", &tables->frames, offsetof(struct frame_row, line));
    write_field(json, "category", &tables->frames, offsetof(struct frame_row, category));
    write_filled(json, "address", count, FILL_MINUS_ONE);
    write_filled(json, "subcategory", count, FILL_ZERO);
    write_filled(json, "inlineDepth", count, FILL_ZERO);
    static const char *const unused[] = {"nativeSymbol", "innerWindowID", "implementation",
                                         "column"};
    for (size_t i = 0; i < COUNT_OF(unused); i++)
        write_filled(json, unused[i], count, FILL_NULL);
    json_end_object(json);

    count = begin_table(json, "stackTable", tables->stacks.entries.count);
    write_field(json, "prefix", &tables->stacks, offsetof(struct stack_row, prefix));
    write_field(json, "frame", &tables->stacks, offsetof(struct stack_row, frame));
    write_field(json, "category", &tables->stacks, offsetof(struct stack_row, category));
    write_filled(json, "subcategory", count, FILL_ZERO);
    json_end_object(json);

    begin_table(json, "nativeSymbols", 0);
    static const char *const symbol_columns[] = {"address", "functionSize", "libIndex", "name"};
    for (size_t i = 0; i < COUNT_OF(symbol_columns); i++)
        write_filled(json, symbol_columns[i], 0, FILL_NULL);
    json_end_object(json);
}

static void write_times(struct json *json, const char *key, const column *times)
{
    json_begin_array(json, key);
    ARRAY_FOR_EACH(time, times)
        json_time(json, NULL, *time, NS_PER_MS);
    json_end_array(json);
}

static void write_stalls(struct json *json, struct thread_tables *tables,
                         const struct profile *profile, const struct stalls *stalls,
                         uint32_t thread)
{
    CLEANUP_ARRAY column names = {0};
    CLEANUP_ARRAY column starts = {0};
    CLEANUP_ARRAY column ends = {0};
    ARRAY_FOR_EACH(stall, &stalls->list) {
        if (stall->activity.thread != thread || stall->may_be_idle)
            continue;
        CLEANUP(buffer_deinit) struct buffer name = {0};
        buffer_append_string(&name, "Stall: ");
        stall_describe(stall, &name);
        ARRAY_PUSH(&names, add_string(tables, buffer_string(&name)));
        ARRAY_PUSH(&starts, stall->start - profile->begin);
        ARRAY_PUSH(&ends, stall->end - profile->begin);
    }
    size_t count = begin_table(json, "markers", names.count);
    write_column(json, "name", &names);
    write_times(json, "startTime", &starts);
    write_times(json, "endTime", &ends);
    write_filled(json, "phase", count, FILL_ONE); /* an interval */
    write_filled(json, "category", count, FILL_ZERO);
    write_filled(json, "data", count, FILL_NULL);
    json_end_object(json);
}

static void write_thread(struct json *json, const struct profile *profile, uint32_t index,
                         const struct thread_spans *spans, const struct stalls *stalls)
{
    const struct profile_thread *thread = &profile->threads.items[index];
    const struct profile_process *process = profile_process_of(profile, index);
    CLEANUP(thread_tables_deinit) struct thread_tables tables = {0};
    for (size_t i = spans->first[index]; i < spans->first[index + 1]; i++)
        add_span(&tables, profile, spans->spans[i]);
    /* The profiler knows tracks by their ids alone, which may be text. */
    const char *host = profile_host_label(profile, process);
    CLEANUP_FREE char *pid =
        host ? mem_format("%s:%d", host, process->pid) : mem_format("%d", process->pid);
    CLEANUP_FREE char *tid = host ? mem_format("%s:%d", host, thread->tid) : NULL;
    CLEANUP_FREE char *numbered = mem_format("thread %d", thread->tid);
    json_newline(json);
    json_begin_object(json, NULL);
    json_string(json, "name", thread->name[0] ? thread->name : numbered);
    json_string(json, "processName", process->name);
    json_string(json, "processType", "default");
    json_string(json, "pid", pid);
    if (tid)
        json_string(json, "tid", tid);
    else
        json_integer(json, "tid", thread->tid);
    json_bool(json, "isMainThread", thread->tid == process->pid);
    json_integer(json, "processStartupTime", 0);
    json_null(json, "processShutdownTime");
    json_time(json, "registerTime", spans->spans[spans->first[index]]->start - profile->begin,
              NS_PER_MS);
    json_null(json, "unregisterTime");
    write_filled(json, "pausedRanges", 0, FILL_NULL);

    begin_table(json, "samples", tables.times.count);
    write_column(json, "stack", &tables.sample_stacks);
    write_times(json, "time", &tables.times);
    write_column(json, "weight", &tables.weights);
    json_string(json, "weightType", "samples");
    if (profile->unit == UNIT_NANOSECONDS)
        write_column(json, "threadCPUDelta", &tables.cpu_times);
    json_end_object(json);
    write_stalls(json, &tables, profile, stalls, index);
    write_code_tables(json, &tables);
    json_begin_array(json, "stringArray");
    ARRAY_FOR_EACH(string, &tables.strings.entries)
        json_string(json, NULL, string->bytes);
    json_end_array(json);
    json_end_object(json);
}

static void write_meta(struct json *json, const struct profile *profile)
{
    static const struct {
        const char *name, *color;
    } categories[] = {[CATEGORY_OTHER] = {"Other", "grey"},
                      [CATEGORY_RUNNING] = {"Running", "yellow"},
                      [CATEGORY_KERNEL] = {"Kernel", "orange"},
                      [CATEGORY_BLOCKED] = {"Blocked", "lightblue"}};
    const struct header_record *header = &profile->recordings.items[0].header;
    CLEANUP_FREE char *title = caption_title(profile);
    json_begin_object(json, "meta");
    json_integer(json, "version", GECKO_VERSION);
    json_integer(json, "preprocessedProfileVersion", PROCESSED_VERSION);
    json_string(json, "product", title);
    json_integer(json, "processType", 0);
    json_time(json, "interval", header->interval > 0 ? header->interval : NS_PER_MS, NS_PER_MS);
    json_time(json, "startTime", profile->begin, NS_PER_MS);
    json_bool(json, "symbolicated", true);
    json_bool(json, "usesOnlyOneStackType", true);
    json_bool(json, "sourceCodeIsNotOnSearchfox", true);
    json_begin_object(json, "sampleUnits");
    json_string(json, "time", "ms");
    json_string(json, "eventDelay", "ms");
    json_string(json, "threadCPUDelta", "\u00b5s");
    json_end_object(json);
    write_filled(json, "markerSchema", 0, FILL_NULL);
    json_begin_array(json, "categories");
    for (size_t i = 0; i < COUNT_OF(categories); i++) {
        json_begin_object(json, NULL);
        json_string(json, "name", categories[i].name);
        json_string(json, "color", categories[i].color);
        json_begin_array(json, "subcategories");
        json_string(json, NULL, "Other");
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_libraries(struct json *json, const struct profile *profile)
{
    json_begin_array(json, "libs");
    ARRAY_FOR_EACH(module, &profile->modules) {
        json_newline(json);
        json_begin_object(json, NULL);
        json_string(json, "name", module->name);
        json_string(json, "path", module->path);
        json_string(json, "debugName", module->name);
        json_string(json, "debugPath", module->path);
        json_string(json, "breakpadId", "");
        json_string(json, "codeId", module->build_id[0] ? module->build_id : NULL);
        json_null(json, "arch");
        json_end_object(json);
    }
    json_end_array(json);
}

static struct error *render(struct view_context *context)
{
    const struct profile *profile = context->profile;
    CLEANUP(thread_spans_deinit) struct thread_spans spans;
    thread_spans_init(&spans, profile);
    CLEANUP(stalls_deinit) struct stalls stalls;
    stalls_init(&stalls, profile);
    struct json json = {.out = context->out, .compact = true};
    json_begin_object(&json, NULL);
    write_meta(&json, profile);
    write_libraries(&json, profile);
    write_filled(&json, "pages", 0, FILL_NULL);
    json_begin_array(&json, "threads");
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        if (spans.first[i] != spans.first[i + 1])
            write_thread(&json, profile, i, &spans, &stalls);
    }
    json_end_array(&json);
    json_end_object(&json);
    return NULL;
}

const struct view firefox_view = {
    .name = "firefox",
    .help = "JSON for the Firefox Profiler",
    .suffixes = {".firefox.json"},
    .flags = VIEW_NEEDS_SAMPLES | VIEW_TIMELINE,
    .render = render,
};
