#include "report/model/builder_parts.h"

#include "format/reader.h"
#include "report/model/limits.h"

struct builder *builder_create(struct profile *profile, const struct builder_options *options)
{
    struct builder *builder = mem_zalloc(1, sizeof *builder);
    builder->profile = profile;
    builder->options = *options;
    builder->catalog.profile = profile;
    builder->binaries.catalog = &builder->catalog;
    builder->binaries.resolver = options->resolver;
    builder->code.binaries = &builder->binaries;
    builder->filter = (struct filter){.rules = options->filters, .profile = profile};
    profile->event = builder_string(builder, "wall");
    return builder;
}

void builder_destroy(struct builder *builder)
{
    if (builder->recording.open)
        tasks_end_recording(builder);
    ARRAY_DEINIT(&builder->processes);
    ARRAY_DEINIT(&builder->threads);
    bucket_table_deinit(&builder->buckets);
    interner_deinit(&builder->note_topics);
    filter_deinit(&builder->filter);
    code_shared_deinit(&builder->code);
    binaries_deinit(&builder->binaries);
    catalog_release(&builder->catalog);
    free(builder);
}

static struct error *end_recording(struct builder *builder)
{
    struct recording_state *state = &builder->recording;
    if (!state->open)
        return NULL;
    TRY(samples_end_recording(builder));
    tasks_end_recording(builder);
    state->open = false;

    struct profile *profile = builder->profile;
    const struct profile_recording *recording = builder_recording(builder);
    int64_t begin = recording->begin > state->from ? recording->begin : state->from;
    int64_t end = recording->end < state->to ? recording->end : state->to;
    if (state->has_window && begin <= end) {
        profile->begin = profile->end && profile->begin < begin ? profile->begin : begin;
        profile->end = profile->end > end ? profile->end : end;
    }
    return NULL;
}

static void forget_threads(struct builder *builder)
{
    struct profile *profile = builder->profile;
    ARRAY_FOR_EACH(thread, &profile->threads)
        free(thread->wait);
    profile->threads.count = profile->processes.count = 0;
    builder->threads.count = builder->processes.count = 0;
    profile->buckets.count = 0;
    profile->data_names.count = 0;
    bucket_table_deinit(&builder->buckets);
    interner_deinit(&profile->data_keys);
}

static struct error *begin_recording(struct builder *builder, struct header_record header)
{
    TRY(end_recording(builder));
    struct profile *profile = builder->profile;
    if (profile->recordings.count >= THREAD_LIMIT)
        return error_create("more than %d recordings", THREAD_LIMIT);
    if (builder->options.forgets_threads)
        forget_threads(builder);
    const char **strings[] = {&header.tool,     &header.host,  &header.kernel, &header.engine,
                              &header.unwinder, &header.event, &header.source};
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        *strings[i] = builder_string(builder, *strings[i]);
    ARRAY_PUSH(&profile->recordings,
               (struct profile_recording){
                   .path = builder->path, .header = header, .from = INT64_MIN, .to = INT64_MAX});
    profile->machine_wide |= header.machine_wide;
    builder->recording = (struct recording_state){
        .open = true,
        .first_process = profile->processes.count,
        .first_thread = profile->threads.count,
        .from = INT64_MIN,
        .to = INT64_MAX,
    };
    return NULL;
}

void builder_preview_mapping(struct builder *builder, const struct mapping_record *mapping)
{
    binaries_offer_path(&builder->binaries, mapping);
}

struct error *builder_begin_input(struct builder *builder, const char *path)
{
    builder->path = builder_string(builder, path);
    return end_recording(builder);
}

static int64_t saturated_sum(int64_t time, int64_t length)
{
    int64_t sum;
    return __builtin_add_overflow(time, length, &sum) ? INT64_MAX : sum;
}

static int64_t bound_time(struct time_bound bound, int64_t origin, int64_t otherwise)
{
    if (!bound.given)
        return otherwise;
    return bound.absolute ? bound.time : saturated_sum(origin, bound.time);
}

/* The first time in a recording is the origin of --from and --to. */
static void see_time(struct builder *builder, int64_t time, int64_t duration)
{
    struct recording_state *state = &builder->recording;
    struct profile_recording *recording = builder_recording(builder);
    int64_t end = duration > 0 ? saturated_sum(time, duration) : time;
    if (!state->has_window) {
        state->has_window = true;
        state->from = bound_time(builder->options.filters->from, time, INT64_MIN);
        state->to = bound_time(builder->options.filters->to, time, INT64_MAX);
        recording->from = state->from;
        recording->to = state->to;
        recording->begin = time;
    }
    recording->begin = time < recording->begin ? time : recording->begin;
    recording->end = end > recording->end ? end : recording->end;
}

static void add_note(struct builder *builder, const char *topic, uint64_t count, const char *text)
{
    struct profile *profile = builder->profile;
    topic = builder_string(builder, topic ? topic : "note");
    bool added;
    uint32_t id = intern(&builder->note_topics, &topic, sizeof topic, &added);
    if (added)
        ARRAY_PUSH(&profile->notes, (struct profile_note){.topic = topic});
    struct profile_note *note = &profile->notes.items[id];
    if (!note->text)
        note->text = builder_string(builder, text);
    if (__builtin_add_overflow(note->count, count, &note->count))
        note->count = UINT64_MAX;
}

static struct error *add_code_record(struct builder *builder, const struct record *record,
                                     pid_t pid, struct record_place *place)
{
    if (record->kind == RECORD_CODE_NAME && pid == 0)
        return code_space_name(NULL, &builder->code, &record->code_name);
    TRY(tasks_process(builder, pid, &place->process));
    struct code_space *space = &builder->processes.items[place->process].space;
    if (record->kind == RECORD_MAPPING)
        return code_space_map(space, &builder->code, &record->mapping,
                              builder->profile->processes.items[place->process].machine);
    if (record->kind == RECORD_UNMAP)
        return code_space_unmap(space, &record->unmap);
    return code_space_name(space, &builder->code, &record->code_name);
}

static struct error *add_syscall_stack(struct builder *builder,
                                       const struct syscall_stack_record *record,
                                       struct record_place *place)
{
    TRY(tasks_thread(builder, record->pid, record->tid, 0, place));
    place->stack = code_space_stack(&builder->processes.items[place->process].space, &builder->code,
                                    &record->stack);
    builder->threads.items[place->thread].syscall_stack = place->stack;
    return NULL;
}

static struct error *add_syscall_frame(struct builder *builder,
                                       const struct syscall_frame_record *record,
                                       struct record_place *place)
{
    TRY(tasks_thread(builder, record->pid, record->tid, 0, place));
    stack_entries *entries = &builder->threads.items[place->thread].named_frames;
    if (entries->count >= STACK_FRAME_LIMIT)
        return error_create("more than %d frames in a stack", STACK_FRAME_LIMIT);
    struct catalog *catalog = &builder->catalog;
    uint32_t module = record->module
                          ? catalog_module(catalog, MODULE_FILE, record->module, "", 0, 0)
                          : catalog_module(catalog, MODULE_UNKNOWN, "[unknown]", "", 0, 0);
    const struct named_frame frame = {.function = builder_string(builder, record->function),
                                      .function_address = record->offset};
    /* An offset is not an ELF address, so it must not pass for a resolved location. */
    uint64_t variant = (uintptr_t)frame.function | 2;
    ARRAY_PUSH(entries,
               (struct stack_entry){
                   catalog_location(catalog, module, record->offset, variant, &frame, 1), 0});
    return NULL;
}

static uint32_t take_syscall_stack(struct builder *builder, uint32_t index)
{
    struct thread_state *thread = &builder->threads.items[index];
    uint32_t stack = thread->named_frames.count
                         ? catalog_stack(&builder->catalog, &thread->named_frames, STACK_WHOLE)
                         : thread->syscall_stack;
    thread->named_frames.count = 0;
    thread->syscall_stack = PROFILE_NONE;
    return stack;
}

/* What syscalls, signals and calls have in common. */
struct traced_event {
    int64_t time, duration;
    pid_t pid, tid;
    const char *name;
    uint64_t *counter; /* may be NULL */
};

static struct error *add_traced_event(struct builder *builder, enum record_kind kind,
                                      struct traced_event event, struct record_place *place,
                                      bool *passes)
{
    see_time(builder, event.time, event.duration);
    /* The stack belongs to the thread as it was at entry, before any exec. */
    uint32_t entered = tasks_find_thread(builder, event.tid);
    if (kind == RECORD_SYSCALL && entered != PROFILE_NONE)
        place->stack = take_syscall_stack(builder, entered);
    TRY(tasks_thread(builder, event.pid, event.tid, event.time, place));
    int64_t end = event.duration > 0 ? saturated_sum(event.time, event.duration) : event.time;
    *passes = builder->threads.items[place->thread].passes && end >= builder->recording.from &&
              event.time <= builder->recording.to &&
              filter_passes_names(&builder->filter, place->stack, event.name);
    if (event.counter)
        *event.counter += *passes;
    return NULL;
}

/* Such as a child's return from clone, which is no call of its own. */
static bool is_lone_return(const struct syscall_record *syscall)
{
    return syscall->under_way && !syscall->unfinished && syscall->duration < 0;
}

static struct error *add_trace_record(struct builder *builder, const struct record *record,
                                      struct record_place *place, bool *passes)
{
    struct profile *profile = builder->profile;
    const struct syscall_record *syscall = &record->syscall;
    const struct signal_record *signal = &record->signal;
    const struct call_record *call = &record->call;
    struct traced_event event;
    switch (record->kind) {
    case RECORD_SYSCALL:
        event = (struct traced_event){
            syscall->time, syscall->duration, syscall->pid,
            syscall->tid,  syscall->name,     is_lone_return(syscall) ? NULL : &profile->syscalls};
        break;
    case RECORD_SIGNAL:
        event = (struct traced_event){signal->time,     0, signal->pid, signal->tid, signal->name,
                                      &profile->signals};
        break;
    case RECORD_CALL:
        event = (struct traced_event){call->time, call->duration, call->pid,
                                      call->tid,  call->function, &profile->calls};
        break;
    case RECORD_SYSCALL_STACK:
        return add_syscall_stack(builder, &record->syscall_stack, place);
    case RECORD_SYSCALL_FRAME:
        return add_syscall_frame(builder, &record->syscall_frame, place);
    case RECORD_SPAWN:
        return tasks_add_spawn(builder, &record->spawn, place);
    case RECORD_EXEC:
        return tasks_process(builder, record->exec.pid, &place->process);
    case RECORD_PROBE_COST:
        builder_recording(builder)->probe_cost = (struct probe_cost_record){
            builder_string(builder, record->probe_cost.engine), record->probe_cost.cost};
        return NULL;
    default:
        return NULL;
    }
    return add_traced_event(builder, record->kind, event, place, passes);
}

static struct error *add_wake(struct builder *builder, pid_t tid, struct record_place *place)
{
    place->thread = tasks_find_thread(builder, tid);
    if (place->thread == PROFILE_NONE)
        return NULL;
    place->process = builder->profile->threads.items[place->thread].process;
    return samples_interrupt(builder, place->thread, builder->recording.round_time);
}

static struct error *add_record(struct builder *builder, const struct record *record,
                                struct reader *lazy_reader, struct record_place *place,
                                bool *passes)
{
    switch (record->kind) {
    case RECORD_HEADER:
        if (record->header.time)
            see_time(builder, record->header.time, 0);
        return NULL;
    case RECORD_SAMPLE:
        see_time(builder, record->sample.time, 0);
        TRY(samples_add(builder, &record->sample, lazy_reader, place, passes));
        *passes &= builder->options.sample_records;
        return NULL;
    case RECORD_ROUND:
        see_time(builder, record->round.time, 0);
        return samples_add_round(builder, &record->round);
    case RECORD_WAKE:
        return add_wake(builder, record->wake.tid, place);
    case RECORD_PROCESS:
        return tasks_add_process(builder, &record->process, place);
    case RECORD_THREAD:
        return tasks_add_thread(builder, &record->thread, place);
    case RECORD_EXIT:
        return tasks_add_exit(builder, &record->exit, place);
    case RECORD_MAPPING:
        return add_code_record(builder, record, record->mapping.pid, place);
    case RECORD_UNMAP:
        return add_code_record(builder, record, record->unmap.pid, place);
    case RECORD_CODE_NAME:
        return add_code_record(builder, record, record->code_name.pid, place);
    case RECORD_IMAGE:
        binaries_add_image(&builder->binaries, &record->image);
        return NULL;
    case RECORD_SYMBOL:
        return binaries_add_symbol(&builder->binaries, &record->symbol);
    case RECORD_SYMBOL_SOURCE:
        binaries_add_source(&builder->binaries, &record->symbol_source);
        return NULL;
    case RECORD_NOTE:
        add_note(builder, record->note.topic, record->note.count, record->note.text);
        return NULL;
    case RECORD_TOTALS:
        if (record->totals.time)
            see_time(builder, record->totals.time, 0);
        builder_recording(builder)->finished = true;
        builder_recording(builder)->totals = record->totals;
        return NULL;
    case RECORD_WAIT:
    case RECORD_DEADLOCK:
    case RECORD_SPIN:
    case RECORD_DATA_NAME:
        *passes = !builder->recording.past_window;
        return *passes ? waits_add(builder, record, place) : NULL;
    default:
        return add_trace_record(builder, record, place, passes);
    }
}

struct error *builder_add(struct builder *builder, const struct record *record,
                          struct reader *lazy_reader)
{
    if (record->kind == RECORD_HEADER)
        TRY(begin_recording(builder, record->header));
    else if (!builder->recording.open)
        TRY(begin_recording(builder, (struct header_record){0}));
    struct record_place place = {(uint32_t)builder->profile->recordings.count - 1, PROFILE_NONE,
                                 PROFILE_NONE, PROFILE_NONE};
    bool passes = true;
    TRY(add_record(builder, record, lazy_reader, &place, &passes));
    if (!passes || !builder->options.record)
        return NULL;
    return builder->options.record(builder->options.context, record, &place);
}

/* Those of samples outside the window that were not held into it. */
static void drop_empty_buckets(struct profile *profile)
{
    size_t kept = 0;
    ARRAY_FOR_EACH(bucket, &profile->buckets) {
        if (bucket->count)
            profile->buckets.items[kept++] = *bucket;
    }
    profile->buckets.count = kept;
}

struct error *builder_finish(struct builder *builder)
{
    struct profile *profile = builder->profile;
    TRY(end_recording(builder));
    drop_empty_buckets(profile);
    binaries_finish(&builder->binaries);
    if (builder->units_differ)
        add_note(builder, "mixed-rates", 0,
                 "The recordings were made at different rates, so the faster ones weigh more.");
    if (profile->unit == UNIT_SAMPLES) {
        profile->amount = profile->count;
        ARRAY_FOR_EACH(bucket, &profile->buckets)
            bucket->amount = bucket->count;
    }
    return NULL;
}
